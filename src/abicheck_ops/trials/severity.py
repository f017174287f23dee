"""Decides how much each failure to load matters to the package's users.

A package is healthy when it imports, and its ops load and run. Healthy packages ship libraries that
cannot load: tensorflow-io has one for each FFmpeg, and test libraries that were never linked. So a
failure is weighed by what the package's Python does with the library. Without FFmpeg, torchcodec
0.2 gets an error, since its import raises; 0.17 a warning, since it imports but cannot decode
video; and tensorflow-io a note, since only one of its modules needs FFmpeg.

A *guard* is a `try` or a context manager that catches the load's exception, so that the import goes
on to its end. It is none if the import later uses one of the library's operators, as torchvision's
`register_fake("torchvision::nms")` does.
"""

from __future__ import annotations

import os
from functools import cache, cached_property

from abicheck_ops import _core
from abicheck_ops.abi import names as accelerators
from abicheck_ops.abi.extensions import is_extension_module
from abicheck_ops.abi.names import is_project_symbol, project_of
from abicheck_ops.files.manylinux import is_runtime
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.imports.fate import Fate, Sureness
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.packages.release_copies import for_other_releases, without_this_release
from abicheck_ops.result import Severity
from abicheck_ops.trials.trial import Impact, Load, Role, Trial

_Kind = _core.RefusalKind
_ERROR = Impact("error", Role.UNKNOWN)


def weigh_failures(trial: Trial) -> Trial:
    """Gives each failing load its `impact`, and each copy of a library that is left unused."""
    scales = _Scales(trial)
    loads = []
    for load in trial.loads:
        impact = scales.unused_copies.get(load.library.file.inside)
        if impact is None and load.fails:
            impact = scales.weigh(load)
        loads.append(load._replace(impact=impact))
    return trial._replace(loads=_share_with_dependencies(loads))


def depends_on_machine(load: Load, trial: Trial) -> bool:
    """Whether a pin lacks only what many machines have, such as FFmpeg or a newer libc."""
    return _machine_is_unknown(load, trial) and _blames_machine(load.outcome, trial)


def _machine_is_unknown(load: Load, trial: Trial) -> bool:
    is_by_tag = all(unmet.tag for unmet in load.outcome.unmet_versions)
    return trial.package.is_recorded and is_by_tag


def _blames_machine(outcome: Outcome, trial: Trial) -> bool:
    if outcome.refused or _lacks_the_framework(outcome, trial.framework):
        return False
    absent = [need.name for need in outcome.plan.not_found]
    may_have_its_symbols = not all(map(accelerators.is_driver_library, absent))
    cudas = set(map(accelerators.cuda_version_of, absent))
    has_same_cuda = cudas <= {None} or cudas <= {None, trial.build.cuda_version(trial.imported)}
    lacks_symbols = not all(map(accelerators.is_driver_symbol, outcome.unresolved))
    return has_same_cuda and (may_have_its_symbols or not lacks_symbols)


def _lacks_the_framework(outcome: Outcome, framework: Framework) -> bool:
    """Whether it lacks a framework library, or a symbol of the framework or the GPU runtime."""
    for need in outcome.plan.not_found:
        if framework.is_own_library(need.name):
            return True
    absent = {need.name.partition(".")[0] for need in outcome.plan.not_found}
    for symbol in outcome.unresolved:
        # An absent libx.so accounts for x::f(at::Tensor), though that takes a framework's type.
        if absent and f"lib{_core.outer_namespace(symbol.name)}" in absent:
            continue
        if framework.should_export(symbol.name) or accelerators.is_runtime_symbol(symbol.name):
            return True
    return False


def must_load(library: PackageLibrary, package: OpPackage) -> bool:
    """Whether a library is needed even though it may not link the framework."""
    if library.file.named or library.is_plugin:
        return True
    is_unlinked_op = library.op_of is not None and not library.links_framework
    return is_unlinked_op and package.usage.module_naming(library.file.inside) is not None


class _Scales:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._package = trial.package
        self._has_lost_its_python = cache(trial.package.files.has_lost_its_python)
        self._deleted = {load.library.name for load in trial.loads if load.library.file.is_deleted}
        self._working: set[str] = set()
        working = []  # with those that will load on a machine that has what they need
        for load in trial.loads:
            if not load.really_fails:
                self._working.add(load.library.file.inside)
                working.append(load.library)
            elif depends_on_machine(load, trial):
                working.append(load.library)
        self._has_working_op = any(library.links_framework for library in working)
        self._needed_by_working = {name for library in working for name in library.needed}
        unnamed = [load.library.file.inside for load in trial.loads if not load.library.file.named]
        self._for_other_releases = for_other_releases(unnamed, trial.build.version)
        self.unused_copies = self._find_unused_copies(unnamed)

    def _find_unused_copies(self, unnamed: list[str]) -> dict[str, Impact]:
        """Those of a package's libraries that are named for other releases of the framework."""
        trial, forecast = self._trial, self._trial.forecast
        roles = dict.fromkeys(self._for_other_releases, Role.ALTERNATIVE)
        lacking = without_this_release(self._package.files.libraries, trial.build.version)
        if forecast and (trial.is_refused or forecast.picks_among(lacking)):
            roles.update(dict.fromkeys(lacking.keys() & unnamed, Role.OTHER_RELEASE))
        if forecast:
            roles = {inside: role for inside, role in roles.items() if not forecast.opens(inside)}
        return {inside: Impact("note", role) for inside, role in roles.items()}

    def weigh(self, load: Load) -> Impact:
        impact = self._by_rules(load)
        if not _blames_machine(load.outcome, self._trial):
            return impact
        if impact.severity == "error" and _machine_is_unknown(load, self._trial):
            impact = impact._replace(severity="warning", depends_on_machine=True)
        return impact._replace(blames_machine=True)

    def _by_rules(self, load: Load) -> Impact:
        """The first rule that matches wins."""
        library, outcome = load.library, load.outcome
        refusals = {refused.refusal.kind for refused in outcome.refused}
        if not load.really_fails:
            return Impact("note", Role.GPU_DRIVER)
        if library.is_plugin or library.file.path in self._trial.imported.broken_plugins:
            return Impact("error", Role.PLUGIN)
        inside = library.file.inside
        if library.file.is_deleted and self._has_lost_its_python(inside.partition("/")[0]):
            return Impact("error", Role.GUTTED, inside.partition("/")[0])
        if self._package.is_plain:
            return self._weigh_plain(load)
        if library.file.named or _Kind.DAMAGED in refusals:
            return _ERROR
        if _Kind.NOT_ELF in refusals:
            return Impact("note", Role.LEFTOVER) if self._is_placeholder(library) else _ERROR
        if library.part_of:  # The framework's import does not load it, or that would have failed.
            return Impact("note", Role.FRAMEWORK_EXTRA)
        if self._package.files.is_superseded(inside):
            return Impact("note", Role.ALTERNATIVE)
        is_public = self._package.files.is_public_module(inside)
        if is_public and is_extension_module(library.name, library.opened):
            return Impact("error", Role.IMPORT, library.name.partition(".")[0])

        use = self._use_of(load)
        if use.role in (Role.IMPORT, Role.OPERATOR, Role.ALTERNATIVE):
            return use
        is_unsure = use.role in (Role.CONDITIONAL, Role.NOT_FOLLOWED)
        is_spare = library.file.inside in self._for_other_releases
        if is_unsure and (is_spare or load.lacks_only_a_helper):
            return use  # Its build is as it should be. Only what the import opens is in doubt.
        if library.file.is_deleted:
            is_unused = use.role in (Role.LEFTOVER, Role.UNKNOWN)
            return use if is_unused else use._replace(severity="error")
        if library.op_of is None:
            return _ERROR if self._is_unreadable_op(library, use) else use
        return self._weigh_op(load, use)

    def _weigh_plain(self, load: Load) -> Impact:
        """For a package with no op, of which only the import is judged."""
        library, files = load.library, self._package.files
        inside = library.file.inside
        if not files.environment.can_import(library.name):  # `wrong-python` speaks for it.
            return Impact("note", Role.ALTERNATIVE if files.is_superseded(inside) else Role.UNKNOWN)
        if library.file.is_deleted and files.has_twin(inside) and not library.is_vendored:
            return Impact("note", Role.ALTERNATIVE)
        use = self._use_of(load)
        if use.role is Role.IMPORT:
            return use
        is_damaged = any(it.refusal.kind == _Kind.DAMAGED for it in load.outcome.refused)
        if is_damaged and use.role is Role.GUARDED:
            reason = "if the damage crashes the loader, which no `except` can catch"
            return Impact("warning", Role.CONDITIONAL, use.module, reason=reason)
        has_working_namesake = any(it.endswith(f"/{library.name}") for it in self._working)
        if use.role is Role.NOT_FOLLOWED and has_working_namesake and not load.outcome.refused:
            return Impact("note", Role.ALTERNATIVE)  # as glfw has one for X11 and one for Wayland
        if files.is_public_module(inside) and _is_named_like_a_module(library):
            return Impact("error", Role.IMPORT, library.name.partition(".")[0])
        has_lost_a_file = load.outcome.refused or not self._deleted.isdisjoint(_absent(load))
        is_missed_later = use.role is Role.LATER and has_lost_a_file
        if is_missed_later and (fate := files.fate_for_dependants([inside])):
            return Impact("error", Role.IMPORT, fate.entry)
        return use._replace(severity="note") if use.role is Role.LAZY else use

    def _weigh_op(self, load: Load, use: Impact) -> Impact:
        """For an op library that the package can be imported without."""
        library, outcome = load.library, load.outcome
        error, warning = use._replace(severity="error"), use._replace(severity="warning")
        is_named = use.role in (Role.GUARDED, Role.LATER)
        if use.role is Role.DEPENDENCY:  # What needs it links all that it lacks, and so loads.
            return use
        if _lacks_the_framework(outcome, self._trial.framework):
            is_avoided = use.role in (Role.GUARDED, Role.CONDITIONAL)
            if library.links_framework or use.role is Role.CONDITIONAL:
                return warning if is_avoided and self._lacks_only_a_gpu(outcome) else error
        if use.role in (Role.CONDITIONAL, Role.LAZY):
            return use
        if use.role is Role.NOT_FOLLOWED:
            is_named = self._package.usage.module_naming(library.file.inside) is not None
        is_needed = library.name in self._needed_by_working
        if use.role is Role.LATER and is_needed and not outcome.plan.not_found:
            return Impact("note", Role.DEPENDENCY)
        if any(is_runtime(unmet.library) for unmet in outcome.unmet_versions):
            return error
        if is_named and not outcome.plan.not_found and not self._awaits_a_project(outcome):
            return error  # All its libraries are there, so it is a broken build.
        if use.role is Role.NOT_FOLLOWED:
            return use
        if is_named:
            return warning if self._is_main_job(load, use) else use
        if self._has_working_op:
            return use
        # With no op that works, only Python that has no way to load it makes it a leftover.
        if use.role is Role.UNKNOWN or self._package.usage.has_loader:
            return _ERROR
        return warning if library.links_framework else use

    def _use_of(self, load: Load) -> Impact:
        """What the package's Python does with a library. It is an error if the import dies."""
        library, usage, forecast = load.library, self._package.usage, self._trial.forecast
        inside = library.file.inside
        fate = forecast.fate(inside) if forecast else Fate(Sureness.NOT_LOADED)
        if fate.sureness is Sureness.FATAL:
            role = Role.OPERATOR if fate.operator else Role.IMPORT
            return Impact("error", role, fate.entry, fate.operator)
        if fate.sureness is Sureness.MAY_BE_FATAL:
            severity: Severity = "note" if _asks_for_what_it_needs(fate, load) else "warning"
            return Impact(severity, Role.CONDITIONAL, fate.entry, reason=fate.reason)
        if fate.sureness is Sureness.NOT_FOLLOWED:
            return Impact("warning", Role.NOT_FOLLOWED, fate.entry, reason=fate.reason)
        if fate.sureness is Sureness.LOADS:
            return Impact("warning", Role.LAZY, fate.entry)
        if not usage.has_code:
            return Impact("note", Role.UNKNOWN)
        if fate.sureness is Sureness.CAUGHT:
            return Impact("note", Role.GUARDED, fate.entry)
        if fate.sureness is Sureness.REPLACED or self._working & usage.variants_of(inside):
            return Impact("note", Role.ALTERNATIVE)
        return self._use_after_import(library)

    def _use_after_import(self, library: PackageLibrary) -> Impact:
        """For a library that none of the import's Python opens."""
        inside = library.file.inside
        is_needed = library.name in self._needed_by_working
        module = self._package.usage.module_naming(inside)
        # If the Python names it, native code that does so matters only if the import opens that.
        namers = []
        if not is_needed and (not module or self._import_opens_a_library):
            namers = self._package.native_mentions.libraries_naming(inside)
        # A module imports others as it starts, but opens a plugin only when that is asked for.
        is_plugin = self._package.is_plain and not _is_named_like_a_module(library)
        for namer in () if is_plugin else namers:
            if entry := self._entry_that_may_open(namer):
                reason = f"{os.path.basename(namer)} is native code, and names it"
                return Impact("warning", Role.NOT_FOLLOWED, entry, reason=reason)
        if module or namers:
            return Impact("note", Role.LATER, module or namers[0])
        return Impact("note", Role.DEPENDENCY if is_needed else Role.LEFTOVER)

    def _entry_that_may_open(self, inside: str) -> str | None:
        """The package whose import opens a library, or a Cython module that may import it."""
        forecast = self._trial.forecast
        waiting = [inside]
        for library in waiting:  # It grows as it is walked.
            if forecast and forecast.opens(library):
                return forecast.entry_of(library)
            if self._package.is_plain:
                namers = self._package.native_mentions.libraries_naming(library)
                waiting += [namer for namer in namers if namer not in waiting]
        return None

    @cached_property
    def _import_opens_a_library(self) -> bool:
        """Whether the import may open any of the package's libraries."""
        forecast = self._trial.forecast
        return forecast is not None and any(map(forecast.opens, self._package.files.libraries))

    def _awaits_a_project(self, outcome: Outcome) -> bool:
        """Whether it does not link FFmpeg or its like, which its package opens with RTLD_GLOBAL."""
        names = [symbol.name for symbol in outcome.unresolved]
        return (
            bool(names)
            and self._package.usage.opens_globally
            and all(map(is_project_symbol, names))
        )

    def _lacks_only_a_gpu(self, outcome: Outcome) -> bool:
        """Whether it holds GPU kernels, and the host is a CPU build that could never run them."""
        framework = self._trial.framework
        libraries = [need.name for need in outcome.plan.not_found]
        symbols = filter(framework.should_export, (symbol.name for symbol in outcome.unresolved))
        return (
            self._trial.build.host.accelerator == "cpu"
            and all(map(accelerators.is_gpu_library, libraries))
            and all(map(accelerators.is_gpu_symbol, symbols))
        )

    def _is_main_job(self, load: Load, use: Impact) -> bool:
        """Whether a library that lacks another project's is more than an add-on to its package.

        It is if no other op works, or if the import tries it and it is not named for
        that project, as `libtorchaudio_sox.so` is.
        """
        names = (need.name for need in load.outcome.plan.not_found)
        projects = {
            project_of(name) or name.removeprefix("lib").partition(".")[0] for name in names
        }
        is_add_on = any(project.lower() in load.library.name.lower() for project in projects)
        return not self._has_working_op or (use.role is Role.GUARDED and not is_add_on)

    def _is_placeholder(self, library: PackageLibrary) -> bool:
        """Whether it is a stub or test file, as published, in a package that has no use for it."""
        usage = self._package.usage
        return (
            isinstance(library.opened, _core.Refusal)
            and not (library.op_of or library.part_of or self._has_working_op)
            and self._package.is_as_installed(library)
            and not (usage.loads_ops or usage.module_naming(library.file.inside))
        )

    def _is_unreadable_op(self, library: PackageLibrary, use: Impact) -> bool:
        """A file for another platform may or may not be an op, so its package's Python decides."""
        refusal = library.opened
        if not isinstance(refusal, _core.Refusal) or refusal.kind == _Kind.ABSENT:
            return False
        # With no distribution, it is most likely the user's own build, copied from a Mac.
        is_own_build = refusal.kind == _Kind.OTHER_SYSTEM and self._package.distribution is None
        is_named = use.role in (Role.GUARDED, Role.LATER)
        return not self._has_working_op and (
            is_own_build or (is_named and self._package.usage.loads_ops)
        )


def _is_named_like_a_module(library: PackageLibrary) -> bool:
    if isinstance(library.opened, _core.Refusal):
        return not library.name.startswith("lib")
    return is_extension_module(library.name, library.opened)


def _absent(load: Load) -> list[str]:
    return [need.name for need in load.outcome.plan.not_found]


def _asks_for_what_it_needs(fate: Fate, load: Load) -> bool:
    """Whether the import loads it only after it has found a GPU, or the library that it lacks."""
    asked = tuple(f"lib{name}.so" for name in fate.system_libraries)
    return fate.is_about_hardware or any(name.startswith(asked) for name in _absent(load))


def _share_with_dependencies(loads: list[Load]) -> list[Load]:
    """A library that no Python names is no leftover if another that fails needs it."""
    places = {load.library.name: place for place, load in enumerate(loads)}
    users = [load for load in loads if load.impact and load.impact.role is not Role.LEFTOVER]
    for user in users:  # It grows as it is walked.
        for name in (*user.library.needed, *_absent(user)):
            place = places.get(os.path.basename(name))
            if place is None:
                continue
            impact = loads[place].impact
            if impact is None:
                continue
            is_gone = loads[place].library.file.is_deleted and not loads[place].breaks_package
            if impact.role is not Role.LEFTOVER and not (is_gone and user.breaks_package):
                continue
            shared = _graver(impact, user.impact)
            if shared is not impact:
                loads[place] = loads[place]._replace(impact=shared)
                users.append(loads[place])
    return loads


def _graver(impact: Impact, inherited: Impact | None) -> Impact:
    """Returns a dependency's impact, given that of a library which needs it."""
    if inherited is None or inherited.role is Role.GPU_DRIVER:
        return impact
    is_excused = inherited.role in (Role.ALTERNATIVE, Role.OTHER_RELEASE)
    if impact.severity == "error" and not is_excused:
        return inherited._replace(severity="error")
    return inherited
