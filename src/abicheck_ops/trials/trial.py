"""The Trial: one package on one build, with a verdict and any hazards for each library."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.abi.layouts import Change
from abicheck_ops.abi.names import lacks_only_the_driver
from abicheck_ops.abi.spelling import Reason
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.imports.fate import Stop
from abicheck_ops.imports.forecast import Forecast
from abicheck_ops.loader.outcome import Outcome, Unresolved
from abicheck_ops.packages.claim import NO_CLAIM, Claim
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.packages.release_copies import without_this_release
from abicheck_ops.result import Severity, Verdict


class RealLoad(NamedTuple):
    """What the real loader did with one library, under `--verify`."""

    verdict: Verdict
    message: str
    crashed: bool = False


class Role(Enum):
    """What a package does with a library, which says what is lost if it cannot load."""

    IMPORT = auto()  # its import loads it, and fails
    GUTTED = auto()  # it was deleted together with the package's `__init__.py`
    OPERATOR = auto()  # its import catches the failure, but goes on to use one of its operators
    PLUGIN = auto()  # the framework's own import loads it
    CONDITIONAL = auto()  # its import loads it, and fails, if a test comes out one way
    NOT_FOLLOWED = auto()  # its import may load it in code that abicheck could not follow
    LAZY = auto()  # its import opens it with RTLD_LAZY, which puts the failure off
    GUARDED = auto()  # its import catches the failure
    LATER = auto()  # a module names it, but the import does not get there
    UNKNOWN = auto()  # it has no Python to tell
    GPU_DRIVER = auto()  # the library lacks only the driver
    FRAMEWORK_EXTRA = auto()  # it is the framework's own, and the import does not load it
    ALTERNATIVE = auto()  # another build of the library is used instead
    OTHER_RELEASE = auto()  # it is for another release, and the import works with none for this
    DEPENDENCY = auto()  # it loads when another of the package's libraries needs it
    LEFTOVER = auto()  # nothing names it


class Impact(NamedTuple):
    severity: Severity
    role: Role
    module: str = ""  # that imports or names the library
    operator: str = ""
    reason: str = ""  # the test that it depends on, or why the import was not followed
    blames_machine: bool = False  # it lacks only what is no part of the framework, such as FFmpeg
    depends_on_machine: bool = False  # it does so as a pin, whose machine is not known


class Cause(NamedTuple):
    """Why one symbol is missing."""

    reason: Reason
    host_has: str | None = None  # the host's nearest export
    also: tuple[Reason, ...] = ()  # further differences from `host_has`
    where: tuple[str, ...] = ()  # the library, or the sibling builds, that export the symbol


class Load(NamedTuple):
    """What happens when one library is opened after the framework's import."""

    library: PackageLibrary
    outcome: Outcome
    mismatches: Sequence[_core.VtableMismatch] = ()  # it loads, but these can crash it
    lacks_only_a_helper: bool = False  # whether it would load, were another library opened first
    impact: Impact | None = None  # of its failure; see severity.py
    causes: Sequence[tuple[Unresolved, Cause]] = ()  # of its missing symbols; see causes.py
    real: RealLoad | None = None
    changes: Sequence[Change] = ()  # to the types that it uses, since the release that it is for

    @property
    def harmful_changes(self) -> list[Change]:
        return [change for change in self.changes if change.is_harmful]

    @property
    def may_crash(self) -> bool:
        """Whether its virtual tables or the layouts of its types disagree with the host's."""
        return bool(self.mismatches or self.harmful_changes)

    @property
    def imports_cxx(self) -> bool:
        """Whether it imports any C++ symbol, and so does not keep to a stable C API."""
        return any(name.startswith("_Z") for name in self.library.imports)

    @property
    def fails(self) -> bool:
        return self.outcome.verdict == "fails"

    @property
    def really_fails(self) -> bool:
        """Whether it fails for want of more than the GPU driver, which arrives at run time."""
        return self.fails and not lacks_only_the_driver(self.outcome)

    @property
    def will_be_used(self) -> bool:
        """Whether it loads on a machine that has what it needs, and is not a copy left unused."""
        if self.impact is None:
            return not self.fails
        return self.impact.role is Role.GPU_DRIVER or self.impact.depends_on_machine

    @property
    def severity(self) -> Severity:
        return self.impact.severity if self.impact else "note"

    @property
    def breaks_package(self) -> bool:
        return self.severity == "error"

    @property
    def is_for_another_build(self) -> bool:
        """Whether it breaks the package in a way that the machine does not explain."""
        return self.breaks_package and self.impact is not None and not self.impact.blames_machine


class Survey(NamedTuple):
    """How a package fares on every catalogued build of its framework."""

    loads_with: Mapping[str, Sequence[Build]]  # by the path of each op library
    loading: Sequence[Build]  # those on which no failure breaks the package
    fitting: Sequence[Build]  # of those, where its virtual tables and its metadata agree too
    catalogued: Sequence[Build]


class OwnRelease(NamedTuple):
    """The minor release that a package was built for, or all that it may have been."""

    minors: Sequence[str]
    is_from_catalog: bool = False  # whether that is judged by what it loads into, and its date


class Trial(NamedTuple):
    package: OpPackage
    build: Build
    imported: Imported
    loads: Sequence[Load]
    # These two take many more trials, so they are run only when asked for.
    find_survey: Callable[[], Survey | None] | None = None
    find_oldest: Callable[[], Build | None] | None = None
    own_release: OwnRelease | None = None  # if it is not the host's, and layouts were compared
    forecast: Forecast | None = None  # of its import; there is none if nothing is in doubt

    @property
    def framework(self) -> Framework:
        return self.build.framework

    @property
    def survey(self) -> Survey | None:
        """How it fares on every catalogued build, or None unless another release could help."""
        return self.find_survey() if self.find_survey else None

    @property
    def oldest(self) -> Build | None:
        """The oldest catalogued build that it loads into, if it keeps to a stable ABI."""
        return self.find_oldest() if self.find_oldest else None

    @property
    def rests_on_stand_in(self) -> bool:
        """Whether PyPI's libraries took the place of the package's own, or of the framework's."""
        return bool(self.package.stand_in or self.build.stand_in)

    @property
    def has_ops(self) -> bool:
        return any(load.library.op_of for load in self.loads)

    @property
    def is_broken(self) -> bool:
        is_stopped = self.stop is not None and self.stop.is_sure
        return is_stopped or any(load.breaks_package for load in self.loads)

    @property
    def stop(self) -> Stop | None:
        """Why its import ends, even if all its libraries load."""
        return self.forecast.stop if self.forecast else None

    @property
    def is_refused(self) -> bool:
        """Whether its own Python will not accept this build."""
        return self.stop is not None and self.stop.is_sure and bool(self.stop.facts)

    @property
    def may_stop(self) -> bool:
        """Whether its import ends only under a test that files cannot settle."""
        return self.stop is not None and not self.stop.is_sure

    @property
    def copies_without_this_release(self) -> dict[str, str]:
        """The copies of each library that has none for this release, used or not."""
        return without_this_release(self.package.files.libraries, self.build.version)

    @property
    def copies_for_other_releases(self) -> dict[str, str]:
        """The libraries that its import picks one of by the release, if none is for this one.

        Each comes with the release that it names. It is empty if the import works with none.
        """
        copies = self.copies_without_this_release
        if self.is_refused:
            return copies
        forecast = self.forecast
        if copies and forecast and forecast.picks_among(copies):
            settles_for_another = any(map(forecast.opens, copies))
            if not (settles_for_another or self.needs_a_copy):
                return {}
        usage = self.package.usage
        return {path: release for path, release in copies.items() if usage.module_naming(path)}

    @property
    def needs_a_copy(self) -> bool:
        """Whether it has libraries only for other releases, and no way to do without is seen."""
        forecast = self.forecast
        copies = self.copies_without_this_release
        if not copies or forecast is None or not forecast.picks_among(copies):
            return False
        return forecast.may_refuse or not forecast.is_seen_to_open(copies)

    @property
    def is_broken_by_build(self) -> bool:
        """Whether the build breaks it, and not the machine, which no choice of versions fixes."""
        return self.is_refused or any(load.is_for_another_build for load in self.loads)

    @property
    def fits(self) -> bool:
        return self.suits_build and not self.is_broken

    @property
    def suits_build(self) -> bool:
        """Whether it loads, and neither its virtual tables, its layouts nor its metadata object."""
        has_mismatches = any(load.may_crash for load in self.loads)
        is_unsafe = self.is_for_another_release and not self.uses_only_the_c_api
        return not (self.is_broken_by_build or has_mismatches or is_unsafe)

    @property
    def imports(self) -> list[str]:
        """The framework's symbols that its libraries import."""
        names: list[str] = []
        for load in self.loads:
            names += load.library.imports
        return names

    @property
    def uses_only_the_c_api(self) -> bool:
        return bool(self.imports) and not any(load.imports_cxx for load in self.loads)

    @property
    def claim(self) -> Claim:
        return self.package.claim(self.framework) if self.has_ops else NO_CLAIM

    @property
    def is_for_another_release(self) -> bool:
        """Whether the package says that it was built for another minor release."""
        return not self.claim.admits(self.build.version)

    @property
    def loading_across_releases(self) -> list[Load]:
        """The libraries that load, and use C++ classes of a release that they were not built for.

        An op that uses only the framework's stable C API is safe on any release.
        """
        if not self.is_for_another_release:
            return []
        return [load for load in self.loads if load.will_be_used and load.imports_cxx]

    @property
    def another_release_may_help(self) -> bool:
        if self.is_refused or self.loading_across_releases:
            return True
        for load in self.loads:
            if not load.library.op_of:
                continue
            if load.may_crash or (load.breaks_package and not load.outcome.refused):
                return True
        return False
