"""The shell lines that carry a plan out, in order. Rebuilds come last, on the final framework."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from abicheck_ops.advice.installer import Installer
from abicheck_ops.advice.remedy import Action
from abicheck_ops.advice.supply import is_public
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.packages.claim import name_and_range
from abicheck_ops.packages.requirements import allows, applicable
from abicheck_ops.plans.bounds import joined, spelled
from abicheck_ops.plans.plan import Move, Solution
from abicheck_ops.plans.situation import Origin, Situation

# A new framework does not put these right.
_STILL_NEEDED = (Action.DROP_FROM_VARIABLE, Action.RESTORE_REQUIRED)


def commands_for(
    situation: Situation, solutions: Sequence[Solution], catalog: Catalog
) -> Iterator[str]:
    installer = situation.installer
    if installer is None:
        return
    # NumPy, for one, is shared, so every command carries every framework's bounds.
    bounds = list(dict.fromkeys(bound for solution in solutions for bound in solution.bounds))
    for solution in solutions:
        yield from _Steps(situation, solution, bounds, installer, catalog).lines()
    for choice in (choice for solution in solutions for choice in solution.choices):
        if choice.move is Move.REBUILD and choice.member.rebuild:
            yield choice.member.rebuild


class _Steps:
    def __init__(
        self,
        situation: Situation,
        solution: Solution,
        bounds: Sequence[str],
        installer: Installer,
        catalog: Catalog,
    ) -> None:
        self._situation = situation
        self._solution = solution
        self._bounds = bounds
        self._installer = installer
        self._catalog = catalog
        self._is_from_pypi = solution.group.origin is Origin.PYPI
        self._installs_framework = solution.moves_framework and self._is_from_pypi
        choices = (choice for choice in solution.choices if not choice.is_from_elsewhere)
        self._releases = [choice.release for choice in choices if choice.release]
        system = situation.architecture, situation.python
        self._needs = joined(*(applicable(tuple(it.requires), *system) for it in self._releases))

    def lines(self) -> Iterator[str]:
        solution, group = self._solution, self._solution.group
        mends = [
            it for it in group.mends if not solution.moves_framework or it.action in _STILL_NEEDED
        ]
        mends += (
            it
            for choice in solution.choices
            if choice.move is Move.KEEP
            for it in choice.member.mends
        )
        yield from dict.fromkeys(mend.command for mend in mends if mend.command)
        removed = [choice.member.name for choice in solution.choices if choice.move is Move.REMOVE]
        removed = [name for name in removed if name in self._situation.versions]
        removed += self._splitting()
        if self._installs_framework:
            removed += (*self._other_owners(), *self._rival_gpu_libraries())
        if removed:
            yield self._installer.uninstall(*removed)
        yield from self._installing()

    def _installing(self) -> Iterator[str]:
        solution, installer, build = self._solution, self._installer, self._solution.build
        pins = [f"{release.name}=={release.version}" for release in self._releases]
        pins += filter(None, [self._situation.wheel])
        of_conda = [name for name in solution.displaced if name in self._situation.from_conda]
        rest = [it for it in self._bounds if name_and_range(it)[0] not in of_conda]
        followers = [name for name in solution.followers if is_public(name, self._catalog)]
        rest = [it for it in rest if is_public(name_and_range(it)[0], self._catalog)] + followers
        missing, rival = self._missing(), self._rival()
        if self._is_from_pypi and rival is None and (pins or self._installs_framework):
            yield installer.install(build.pin, *pins, *rest)
        elif self._is_from_pypi and rival and (missing or followers):
            # Those may require the rival too, and must be chosen for this very release.
            yield installer.install(f"{rival}=={build.version}", *pins, *rest)
            yield installer.uninstall(rival)
            yield installer.reinstall(build.pin)
        else:
            # A pin that is met installs nothing, and keeps a dependency from moving the framework.
            has_pin = self._installs_framework or (missing and not solution.moves_framework)
            has_pin = has_pin and is_public(build.name, self._catalog)
            mended = [mend.details.get("name") for mend in solution.group.mends]
            has_bounds = any(name not in (*mended, *of_conda) for name in solution.displaced)
            if has_pin or missing or (has_bounds and rest):
                yield installer.install(*([build.pin] if has_pin else []), *missing, *rest)
            if pins:
                yield installer.install_alone(*pins)

    def _missing(self) -> list[str]:
        """What the new releases require and the environment lacks, apart from the framework."""
        installed, framework = self._situation.versions, self._solution.build.framework
        return [
            spelled(name, versions)
            for name, versions in self._needs.items()
            if not framework.distributions.fullmatch(name)
            and all(release.name != name for release in self._releases)
            and not (name in installed and allows(versions, installed[name]))
        ]

    def _splitting(self) -> list[str]:
        """The old releases that may own files of a new dependency, which was split off them.

        pip installs the dependency first, and then deletes those files with the old release.
        """
        installed = self._situation.versions
        system = self._situation.architecture, self._situation.python
        return [
            choice.member.name
            for choice in self._solution.choices
            if choice.release in self._releases and choice.release and choice.member.bundles()
            if not set(applicable(tuple(choice.release.requires), *system)).issubset(installed)
        ]

    def _rival(self) -> str | None:
        """A requirement on `tensorflow` would write that over `tensorflow-cpu`, and keep both."""
        build = self._solution.build
        required = {*self._needs, *([build.framework.module] if self._solution.followers else [])}
        return next(
            (it for it in build.framework.catalogued if it in required - {build.name}), None
        )

    def _other_owners(self) -> list[str]:
        """An installer replaces a distribution only with one of the same name."""
        current = self._solution.group.current
        owners = list(dict.fromkeys(owner.name for owner in current.owners)) if current else []
        return [] if owners == [self._solution.build.name] else owners

    def _rival_gpu_libraries(self) -> list[str]:
        """nvidia-nccl-cu12 and nvidia-nccl-cu13 own the same files, so both must go first."""
        build, installed = self._solution.build, self._situation.versions
        parts = self._catalog.releases_beside(build).published[build].includes
        names = []
        for wanted in (part.partition("==")[0] for part in parts):
            if family := re.fullmatch(r"(nvidia-.+-cu)\d+", wanted):
                present = [name for name in installed if re.fullmatch(rf"{family[1]}\d+", name)]
                names += present if present != [wanted] else []
        return names
