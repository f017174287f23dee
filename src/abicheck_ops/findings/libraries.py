"""Needed libraries that are not found, and symbol versions that the found ones lack."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.abi.names import is_driver_library, is_gpu_library, project_of
from abicheck_ops.abi.spelling import Reason
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.findings.finding import Context, Finding, Need, Remedy, Rule, Wording
from abicheck_ops.findings.loads import CannotLoad, OfLoads, by_impact, file_line
from abicheck_ops.findings.symbols import MissingSymbols, missing_gpu_libraries, other_cuda
from abicheck_ops.findings.system_packages import likely_debian_package, system_packages_for
from abicheck_ops.imports.fate import Stop
from abicheck_ops.loader.process import LOADED_FIRST, LOADED_GLOBALLY, NotFound
from abicheck_ops.loader.search import CACHE, Loaded
from abicheck_ops.phrases import count, series
from abicheck_ops.trials.severity import must_load
from abicheck_ops.trials.trial import Impact, Load, Role, Trial

MISSING_LIBRARY = Rule(
    "missing-library",
    "A needed library is not found",
    "The finding says where the loader looks. It is a note when the library is optional, "
    "belongs to the GPU driver, or is opened first by the package itself. A library that the "
    "import opens, and that the package's wheel left out, counts too.",
    "Install the library, or add its folder to `LD_LIBRARY_PATH` or to the op's RUNPATH.",
)
SYMBOL_VERSION = Rule(
    "symbol-version",
    "A needed symbol version is not there",
    "The op needs a version such as `GLIBCXX_3.4.32`, and the copy of the library that "
    "wins does not define it. A copy that the framework has already loaded beats a newer "
    "one on the op's RUNPATH. A manylinux wheel may need only what its tag allows.",
    "Update the copy that the finding names, or build the op with an older toolchain.",
)

RETAG = Remedy("build it in the manylinux image of its tag, or let `auditwheel repair` retag it")
USE_RECENT_SYSTEM = Remedy("run it on a system whose libc and libstdc++ have those versions")


class _Absent(NamedTuple):
    """The libraries that one library needs and the loader does not find."""

    load: Load
    needs: Sequence[NotFound]


class MissingLibraries(CannotLoad):
    rules = (MISSING_LIBRARY,)

    def __init__(self, trial: Trial, absent: Sequence[_Absent]) -> None:
        super().__init__(trial, [entry.load for entry in absent])
        self._absent = absent
        self._needs: list[NotFound] = []
        for entry in absent:
            self._needs += entry.needs
        self.failed_loads = [load.outcome for load in self.loads]
        names = [need.name for need in self._needs]
        self._framework_library = next(filter(trial.framework.is_own_library, names), None)
        self._other_cuda = other_cuda(trial, self.loads)
        projects = set(map(project_of, names))
        self._project = projects.pop() if len(projects) == 1 else None  # such as FFmpeg
        # A warning leaves the package fit for every release, so a search would change one in vain.
        if self.is_fatal and (self._framework_library or self._other_cuda):
            self.need = Need.OTHER_RELEASE

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        reported: set[str] = set()  # the libraries that have an error for their symbols already
        for finding in found:
            if isinstance(finding, MissingSymbols) and finding.is_fatal:
                reported.update(library.file.path for library in finding.libraries)
        # A deleted library of the package's own is reported as `damaged`.
        deleted = {load.library.name for load in trial.loads if load.library.file.is_deleted}
        lacking = []
        for load in trial.loads:
            needs: Sequence[NotFound] = load.outcome.plan.not_found
            needs = [need for need in needs if need.name not in deleted]
            if load.library.file.path in reported or missing_gpu_libraries(load, trial):
                # The absence of these follows from the finding on symbols.
                needs = [need for need in needs if not is_gpu_library(need.name)]
            lacking.append(_Absent(load, needs))
        all_ops_lack_one = all(needs for load, needs in lacking if load.library.links_framework)
        weighed = []
        for load, needs in lacking:
            if not needs:
                continue
            if all(is_driver_library(need.name) for need in needs):
                load = load._replace(impact=Impact("note", Role.GPU_DRIVER))
            elif load.library.file.path in reported:
                # A second error is due only if it would still be broken with its symbols fixed.
                stays_broken = all_ops_lack_one or must_load(load.library, trial.package)
                load = load if stays_broken else load._replace(impact=Impact("note", Role.UNKNOWN))
            weighed.append(_Absent(load, needs))
        for group in by_impact(weighed, lambda entry: entry.load):
            yield cls(trial, group)

    def wording(self) -> Wording:
        lines = []
        for load, needs in self._absent:
            names = []
            for need in needs:
                is_direct = need.needed_by is load.outcome.plan.scope[0]
                names.append(need.name if is_direct else f"{need.name} (for {need.needed_by.name})")
            lines.append(file_line(load, f"needs {series(names)}"))
        explanation, loss = [], self.consequence
        if self._other_cuda:
            explanation = [self._other_cuda]
        elif self._framework_library:
            explanation = [self._other_framework(self._framework_library)]
        elif self._project:
            loss = " ".join(filter(None, (self._needs_project(), loss)))
        else:
            explanation = list(self._where_the_loader_looks())
        return Wording(self.headline, list(dict.fromkeys(lines)), explanation, consequence=loss)

    def _other_framework(self, library: str) -> str:
        title, build = self.trial.framework.title, self.trial.build
        major = re.search(r"\.so\.(\d+)", library)
        if major and major[1] != build.version.partition(".")[0]:
            return f"It was built for {title} {major[1]}; this is {build}."
        return f"It was built for a {title} that has {library}; {build} does not load one."

    def _needs_project(self) -> str:
        if self.impact and self.impact.role is Role.ALTERNATIVE:
            return ""
        if self.trial.package.source.wheel:  # What is installed is not known.
            return f"It needs {self._project}."
        versions = {entry.needs[0].name.rpartition(".so")[2] for entry in self._absent}
        if len(versions) > 1:
            return (
                f"It needs any one of several versions of {self._project}, and none is installed."
            )
        return f"It needs {self._project}, in a version that is not installed."

    def _where_the_loader_looks(self) -> Iterator[str]:
        short_path = self.trial.package.short_path
        ordinary = [need for need in self._needs if not is_driver_library(need.name)]
        if len(ordinary) < len(self._needs):
            yield "The GPU driver's libraries arrive at run time, on a machine with a GPU."
        if not ordinary:
            return
        name, _, search = ordinary[0]
        places = []
        for how, folders in search.looked:
            places.append(f"{how} ({series(map(short_path, folders), 4)})" if folders else how)
        if places:
            yield f"For {name}, the loader looks in: {'; '.join(places)}."
        if all(how != CACHE for how, _ in search.looked) and "/" not in name:
            yield f"The wheel's manylinux tag does not promise {name}."
        for path, refusal in search.passed_over[:2]:
            yield f"It passes over {short_path(path)}: {refusal.reason}."

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        if self._framework_library or self._other_cuda:
            return super().remedies(catalog)
        if self._project:
            text = (
                f"install {self._project}'s shared libraries "
                f"({self._project.lower()}, in Debian, Ubuntu and conda-forge), "
                "or put the folder that has them on LD_LIBRARY_PATH"
            )
            return [Remedy(text)]
        needs = [need for need in self._needs if not is_driver_library(need.name)]
        remedies = _supply([need.name for need in needs], self.trial, catalog, needs)
        if catalog.is_public(self.package_name) and self.trial.package.source.wheel is None:
            return remedies
        ship = "if the package is yours, ship the library in it, with a RUNPATH from $ORIGIN"
        return [*remedies, Remedy(ship)]


class _NeededVersion(NamedTuple):
    load: Load
    library: str
    version: str
    provider: Loaded | None = None  # the copy of that library that wins, and lacks the version
    tag: tuple[int, int] | None = None  # the wheel's manylinux tag, if that forbids the version
    symbol: str | None = None  # with no provider, the symbol that is there only at another version

    def __str__(self) -> str:
        if self.symbol:
            problem = f"needs {self.symbol} at {self.version}; it is there at another"
        else:
            problem = f"needs {self.version} of {self.library}"
        return file_line(self.load, problem)


class MissingVersions(CannotLoad):
    rules = (SYMBOL_VERSION,)

    def __init__(self, trial: Trial, needs: Sequence[_NeededVersion]) -> None:
        super().__init__(trial, [need.load for need in needs])
        self._needs = needs
        self._outdated: dict[str, _NeededVersion] = {}  # the first need that each library fails
        for need in needs:
            if need.provider:
                self._outdated.setdefault(need.library, need)
        self.failed_loads = [load.outcome for load in self.loads]

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        needs = []
        for load in trial.loads:
            for unmet in load.outcome.unmet_versions:
                needs.append(
                    _NeededVersion(load, unmet.library, unmet.version, unmet.provider, unmet.tag)
                )
            for symbol, cause in load.causes:
                if cause.reason is Reason.SYMBOL_VERSION and cause.host_has and symbol.version:
                    library, version = symbol.version.library, symbol.version.version
                    needs.append(_NeededVersion(load, library, version, symbol=symbol.name))
        for group in by_impact(needs, lambda need: need.load):
            yield cls(trial, group)

    def wording(self) -> Wording:
        lines = list(dict.fromkeys(map(str, self._needs)))
        winners = [self._winning_copy(need) for need in self._outdated.values()]
        return Wording(self.headline, lines, winners, consequence=self.consequence)

    def _winning_copy(self, need: _NeededVersion) -> str:
        if need.tag:
            tag = f"manylinux_{need.tag[0]}_{need.tag[1]}"
            return f"Its tag, {tag}, lets it be installed on machines that lack {need.version}."
        provider = need.provider
        assert provider is not None
        how = f"found through {provider.how}"
        if provider not in need.load.outcome.plan.added:
            how = "which is already loaded"
        limit = f"it does not define {need.version}"
        if newest := newest_of_family(need.version, provider.module.defined_versions):
            limit = f"it goes up to {newest}"
        path = self.trial.package.short_path(provider.path)
        return f"The copy that wins is {path}, {how}; {limit}."

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        if any(need.tag for need in self._needs):
            # Whoever checks a wheel is likely its maker, and whoever pins it is not.
            return [USE_RECENT_SYSTEM if self.trial.package.is_recorded else RETAG]
        if all(map(self.trial.framework.is_own_library, self._outdated)):
            return super().remedies(catalog)
        libraries = series(self._outdated)
        return [
            Remedy(f"update that copy of {libraries}, or put a newer one first on its path"),
            Remedy("rebuild it with the toolchain of the machine that it will run on"),
        ]


class OpensAbsent(OfLoads):
    """The import opens a library that is not there."""

    rules = (MISSING_LIBRARY,)

    def __init__(self, trial: Trial, stop: Stop) -> None:
        super().__init__(trial, (), "error" if stop.is_sure else "warning")
        self._stop = stop
        first = stop.absent[0]
        self._is_left_out = not first.is_searched and first.path.startswith(f"{trial.package.top}/")
        self.blames_machine = not self._is_left_out

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        if trial.stop and not trial.is_refused:
            yield cls(trial, trial.stop)

    def wording(self) -> Wording:
        lines = []
        for step in self._stop.absent:
            problem = "the loader does not find it" if step.is_searched else "there is no such file"
            verb = "looks for" if step.only_looks else "opens"
            lines.append(f"{step.path}: {step.module} {verb} it, and {problem}")
        state = "it does not ship" if self._is_left_out else "is missing"
        headline = f"{self.trial.package} needs a library that {state}"
        return Wording(headline, list(dict.fromkeys(lines)), consequence=loss_from(self._stop))

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        if self._is_left_out:
            return [Remedy("install a build that has the file, or add it to the wheel")]
        names = [step.path.rpartition("/")[2] for step in self._stop.absent]
        return _supply(names, self.trial, catalog)


class LoadedFirst(OfLoads):
    """Libraries that load only if their package opens others first."""

    rules = (MISSING_LIBRARY,)

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        helped = []
        for load in trial.loads:
            if _helpers_of(load) and not load.fails and not load.library.is_vendored:
                helped.append(load)
        if helped:
            yield cls(trial, helped, "note")

    def wording(self) -> Wording:
        libraries = count(len(self.loads), "library")
        return Wording(
            f"{libraries} of {self.trial.package} can load only after another",
            [file_line(load, f"needs {series(_helpers_of(load))}") for load in self.loads],
            ["The loader would not find it by itself, but the package may load it first."],
        )


def loss_from(stop: Stop) -> str:
    if stop.reason:
        return f"`import {stop.entry}` fails {stop.reason}."
    return f"`import {stop.entry}` will fail."


def _supply(
    libraries: Sequence[str], trial: Trial, catalog: Catalog, needs: Sequence[NotFound] = ()
) -> list[Remedy]:
    named = system_packages_for(libraries, trial.package.files.environment, catalog, needs)
    others = [name for name in libraries if name not in catalog.system_libraries]
    if not others:
        return named
    what = series(others)
    if likely := series(filter(None, map(likely_debian_package, others))):
        what += f" (probably {likely} in Debian and Ubuntu)"
    return [Remedy(f"install {what}, or put the folder that has it on LD_LIBRARY_PATH"), *named]


def _helpers_of(load: Load) -> list[str]:
    added = load.outcome.plan.added[1:]
    return [library.name for library in added if library.how in (LOADED_FIRST, LOADED_GLOBALLY)]


def newest_of_family(version: str, defined: Sequence[str]) -> str | None:
    """Returns the newest defined version with the same prefix, such as GLIBCXX_3.4.30."""
    family = version.rstrip("0123456789.")
    pattern = re.compile(rf"{re.escape(family)}\d{{1,9}}(\.\d{{1,9}})*")

    def numbers(name: str) -> list[int]:
        return list(map(int, name.removeprefix(family).split(".")))

    return max(filter(pattern.fullmatch, defined), key=numbers, default=None)
