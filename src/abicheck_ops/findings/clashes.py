"""Distributions that install the same native files. framework.py has the framework's own case."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.supply import Supply
from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.installers import installer_for
from abicheck_ops.findings.finding import Context, Finding, Remedy, Rule, Wording
from abicheck_ops.findings.loads import BROKEN_FRAMEWORK
from abicheck_ops.phrases import series

FILE_CLASH = Rule(
    "file-clash",
    "Two distributions own the same native files",
    "A warning. OpenCV, ONNX Runtime and CuPy each come under several names that install into one "
    "folder, and the later overwrites the earlier. Uninstalling one then deletes files of the "
    "other, which is `damaged`.",
    "Uninstall them all, then install one.",
)
_MOST_CHOICES = 3


class FileClash(Finding):
    rules = (FILE_CLASH,)

    def __init__(
        self, rivals: Sequence[Distribution], shared: Sequence[str], environment: Environment
    ) -> None:
        self._shared = shared
        self._environment = environment
        self._writers = []  # those whose files are all on disk
        if not environment.is_wheel:
            self._writers = [rival for rival in rivals if all(map(rival.is_unchanged, shared))]
        self._rivals = list(dict.fromkeys([*self._writers, *rivals]))
        super().__init__("warning", self._rivals[0].release)
        self.blamed_files = [(f"{rival.folder}/METADATA", str(rival.release)) for rival in rivals]

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        checked = {}  # the environment of each distribution
        for selection in (context.hosts.alone, *context.hosts.work.values()):
            for package in selection:
                if package.distribution and not context.named.were_asked_for:
                    checked[package.distribution] = package.files.environment
        # A clash that breaks the framework's import is part of that finding.
        blamed: set[str] = set()
        for finding in found:
            if finding.rule is BROKEN_FRAMEWORK:
                blamed.update(os.path.normpath(path) for path, _ in finding.blamed_files)
        for rivals, shared in _shared_files(checked).items():
            environments = [checked[rival] for rival in rivals if rival in checked]
            is_frameworks = any(context.catalog.framework_named(it.listed.name) for it in rivals)
            is_reported = any(f"{rivals[0].site}/{inside}" in blamed for inside in shared)
            if environments and not (is_frameworks or is_reported):
                yield cls(rivals, shared, environments[0])

    def wording(self) -> Wording:
        names = series(str(rival.release) for rival in self._rivals)
        if self._environment.is_wheel:
            headline, on_disk = f"{names} will be installed over one another", "Either may win."
        else:
            headline, on_disk = f"{names} are installed over one another", ""
        if len(self._writers) == 1:
            on_disk = f"The files on disk are those of {self._writers[0].release.name}."
        loss = f"{on_disk} Uninstalling just one would delete files of the other.".strip()
        lines = [f"{path}: each has it" for path in self._shared]
        return Wording(headline, lines, consequence=loss)

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        if self._environment.is_wheel:
            return [Remedy("keep only one of them, and look for what requires the other")]
        installer = installer_for(self._environment)
        supply = Supply(installer, None, catalog)
        remedies = []
        for kept in self._rivals[:_MOST_CHOICES]:
            others = [rival.release.name for rival in self._rivals if rival is not kept]
            command = supply.reinstall(kept)
            text = f"uninstall {series(others)}, and then reinstall {kept.release.name}"
            if command:
                command = f"{installer.uninstall(*others)} && {command}"
            remedies.append(Remedy(text, command))
        return remedies


def _shared_files(
    checked: dict[Distribution, Environment],
) -> dict[tuple[Distribution, ...], list[str]]:
    """Returns the libraries that each set of distributions shares, unless the files are alike."""
    owners: dict[tuple[str, str], dict[str, Distribution]] = {}  # by site and path, then by name
    for site, environment in {it.site: checked[it] for it in checked}.items():
        for distribution in environment.site(site).distributions:
            place = "" if environment.is_wheel else site  # Pinned wheels will share one site.
            for inside in distribution.libraries:
                owners.setdefault((place, inside), {})[distribution.listed.name] = distribution
    shared: dict[tuple[Distribution, ...], list[str]] = {}
    for (_, inside), by_name in owners.items():
        if len(by_name) < 2:
            continue
        digests = {rival.libraries[inside].digest for rival in by_name.values()}
        if len(digests) > 1 or not all(digests):
            shared.setdefault(tuple(by_name.values()), []).append(inside)
    return shared
