"""Decides which builds each library of an input is tried on.

An op library goes to builds of its own framework, taken from the first of these
sources that has any:

1. `--against`, or the pins of a lock file. If one of those is bad, no other build stands in.
2. The environment around the input.
3. For a wheel, the catalogued releases that its metadata declares, if the framework prefers those.
4. For a wheel, a framework wheel given in the same run.
5. The active environment, unless step 3 met releases that are not catalogued.
6. For a wheel that cannot do without the framework, the releases that its metadata declares.

A pin of a lock file skips steps 2 to 5.

Any other library follows the op libraries of its package, or else goes to a framework
that its package requires, or to the first that the input is checked against, or else
to a plain Python process.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from abicheck_ops.environments.input import Input
from abicheck_ops.environments.neighbours import Neighbours
from abicheck_ops.errors import InputError
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.importer import plain_python
from abicheck_ops.imports.fate import Sureness
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.trials.against import NamedBuilds, catalogued_builds, not_catalogued
from abicheck_ops.trials.session import Session

Selection = dict[OpPackage, list[PackageLibrary]]  # some packages, and some libraries of each


class Pairing:
    def __init__(
        self,
        source: Input,
        packages: Sequence[OpPackage],
        named: NamedBuilds,
        neighbours: Neighbours,
        session: Session,
    ) -> None:
        self._input = source
        self._named = named
        self._neighbours = neighbours
        self._session = session
        self._installed = session.builds.in_environment(source.environment)
        self._plain_python = plain_python(source.environment, source.architecture)

        # A build is listed even if no library goes to it, so that the report can name it.
        listed = named.builds if named.were_asked_for else self._installed
        self.work: dict[Build, Selection] = {
            build: {} for build in listed if self._can_judge(build)
        }
        self.uncatalogued: dict[Framework, Selection] = {}  # ops for a processor with no catalog
        self.optional: dict[Framework, Selection] = {}  # ops for a framework that is not needed
        self.ranges = list(named.ranges)  # the requirements that catalogued builds were chosen by
        self.hostless: dict[Framework, Selection] = {}  # op libraries with no build to go to
        self.errors: list[InputError] = []  # why a declared build could not be had

        others = [(p, library) for p in packages for library in p.libraries if not library.op_of]
        others += self._assign_ops(packages)
        self._assign_others(others)
        for package in packages:
            if not package.libraries:  # It has only its Python, which may ask about any framework.
                build = self._builds_for_plain(package, list(self.work))[0]
                self.work.setdefault(build, {})[package] = []
        if not self.work and not packages and not named.errors:
            self.work[self._plain_python] = {}

    @property
    def lacks_named_build(self) -> bool:
        """Whether a build was asked for and could not be had, which has its own error."""
        return bool(self.errors or self._named.errors)

    def is_pinned(self, framework: Framework) -> bool:
        """Whether a lock file pins a build of it that the catalog lacks."""
        return framework in self._named.unjudged

    def _can_judge(self, build: Build) -> bool:
        """A catalogued release, or a platform of an image, stands for one processor alone."""
        is_one_of_several = build.source == "catalog" or build in self._named.per_processor
        return not is_one_of_several or build.architecture == self._input.architecture

    def _assign_ops(self, packages: Sequence[OpPackage]) -> list[tuple[OpPackage, PackageLibrary]]:
        """Returns those that need no build, since their package ships its own framework."""
        by_framework: dict[Framework, Selection] = {}
        for package in packages:
            for library in package.libraries:
                if library.op_of:
                    _add(by_framework.setdefault(library.op_of, {}), package, library)
        self_sufficient = []
        for framework, selection in by_framework.items():
            for package, ops in selection.items():
                builds = self._builds_for(package, framework)
                self._assign(package, ops, builds)
                for op in [] if builds else ops:
                    if package.ships_framework_for(op):
                        self_sufficient.append((package, op._replace(op_of=None)))
                    else:
                        _add(self.hostless.setdefault(framework, {}), package, op)
        for framework, selection in list(self.hostless.items()):
            for package in list(selection):
                if self._can_do_without(package, framework):
                    self.optional.setdefault(framework, {})[package] = selection.pop(package)
                elif builds := self._as_last_resort(package, framework):
                    self._assign(package, selection.pop(package), builds)
            if not selection:
                del self.hostless[framework]
        return self_sufficient

    def _assign(self, package: OpPackage, ops: list[PackageLibrary], builds: list[Build]) -> None:
        if builds and not any(map(self._can_judge, builds)):
            self.uncatalogued.setdefault(builds[0].framework, {})[package] = ops
        for build in filter(self._can_judge, builds):
            self.work.setdefault(build, {})[package] = list(ops)

    def _can_do_without(self, package: OpPackage, framework: Framework) -> bool:
        """Whether a package has another job, and neither requires nor imports this framework."""
        is_judged = any(package in selection for selection in self.work.values())
        has_other_job = is_judged or (bool(package.companions) and not self._input.wheel)
        is_wanted = self.lacks_named_build or self.is_pinned(framework)
        if is_wanted or not has_other_job or package.claim(framework).is_required:
            return False
        ops = [op for op in package.libraries if op.op_of is framework]
        for op in ops:
            fate = package.files.fate_if_failing(op.file.inside)
            if op.file.named or fate.sureness is Sureness.FATAL:
                return False
        return not package.files.requires_module(framework.module)

    def _assign_others(self, others: Iterable[tuple[OpPackage, PackageLibrary]]) -> None:
        builds = list(self.work)
        for package, library in others:
            chosen = _of_framework(builds, library.part_of) or _of_framework(
                builds, package.framework
            )
            for build in chosen or self._builds_for_plain(package, builds):
                _add(self.work.setdefault(build, {}), package, library)

    def _builds_for_plain(self, package: OpPackage, builds: list[Build]) -> list[Build]:
        """For a package with no op, such as bitsandbytes, which relies on what torch has loaded."""
        required = [f for f in self._session.frameworks if package.claim(f).is_required]
        for framework in (*required, *(build.framework for build in builds)):
            if chosen := _of_framework(builds, framework):
                return chosen
        may_look_further = not (self._input.wheel or self._named.were_asked_for)
        active = map(self._in_active_environment, required if may_look_further else ())
        return next(filter(None, active), [self._plain_python])

    def _builds_for(self, package: OpPackage, framework: Framework) -> list[Build]:
        named = _of_framework(self._named.builds, framework)
        if self._named.declared:
            declared = self._declared(package, framework)
            if not declared:
                self._report_undeclared(package, framework)
            return _of_framework([*named, *declared], framework)
        if named or self._named.errors or self._input.is_pin:
            return named
        if around := _of_framework(self._installed, framework):
            return around
        if self._input.wheel:
            declares = framework.prefers_declared and bool(package.claim(framework).declared)
            declared = self._declared(package, framework) if declares else []
            if builds := declared or self._in_wheels_beside(framework):
                return builds
            if declares:
                self._report_undeclared(package, framework)
                return []
        return self._in_active_environment(framework)

    def _as_last_resort(self, package: OpPackage, framework: Framework) -> list[Build]:
        if not self._input.wheel or self.lacks_named_build or self.is_pinned(framework):
            return []
        builds = self._declared(package, framework)
        if not builds and package.claim(framework).declared and not self._input.is_pin:
            self._report_undeclared(package, framework)
        return builds

    def _declared(self, package: OpPackage, framework: Framework) -> list[Build]:
        """The catalogued builds that a package's own metadata admits."""
        declared, catalog = package.claim(framework).declared, self._session.catalog
        builds = catalogued_builds(declared, framework, catalog) if declared else []
        self.ranges += [(framework, requirement) for requirement in declared] if builds else []
        # No installer could pair a wheel with a release that has none for its Python.
        return [
            build
            for build in builds
            if catalog.releases_beside(build).published[build].has_wheel_for(self._input.pythons)
        ]

    def _report_undeclared(self, package: OpPackage, framework: Framework) -> None:
        cause = f"{package} declares no {framework.title}; name a host with --against"
        if declared := package.claim(framework).declared:
            pythons = self._input.pythons
            python = f" for Python {pythons[0]}" if len(pythons) == 1 else ""
            wanted = f"{package} asks for {declared[0]}{python}, which"
            cause = not_catalogued(wanted, declared[0], framework, self._session.catalog)
        self.errors.append(InputError(self._input.label, cause))

    def _in_wheels_beside(self, framework: Framework) -> list[Build]:
        holding = (
            self._neighbours.with_libraries_in(top, self._input) for top in framework.folders
        )
        wheels = (wheel for group in holding for wheel in group)
        found = (self._session.builds.in_environment(wheel.environment) for wheel in wheels)
        return _of_framework([build for builds in found for build in builds], framework)

    def _in_active_environment(self, framework: Framework) -> list[Build]:
        own = self._input.environment
        if own.root.is_mounted and own.interpreter:
            return []  # In an image, no other Python will ever import it.
        try:
            active = self._session.inputs.mounts.finder(own.root).active
            builds = self._session.builds.in_environment(active)
        except InputError:
            return []  # No environment is active. The `no-host` finding will say so.
        return _of_framework(builds, framework)


def _of_framework(builds: Iterable[Build], framework: Framework | None) -> list[Build]:
    return [build for build in dict.fromkeys(builds) if build.framework is framework]


def _add(selection: Selection, package: OpPackage, library: PackageLibrary) -> None:
    selection.setdefault(package, []).append(library)
