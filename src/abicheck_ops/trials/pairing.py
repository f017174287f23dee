"""Decides which builds each library of an input is tried on.

An op library goes to builds of its own framework, taken from the first of these
sources that has any:

1. `--against`. If one of those options was bad, no other build stands in for it.
2. The environment around the input.
3. For a wheel, the catalogued releases that its metadata declares.
4. For a wheel, a framework wheel given in the same run.
5. The active environment, unless a wheel declares releases that are not catalogued.

Any other library follows the op libraries of its package, or else goes to the first
framework that the input is checked against, or else to a plain Python process.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from abicheck_ops.builds.build import Build
from abicheck_ops.builds.interpreter import plain_python
from abicheck_ops.errors import InputError
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.inputs.input import Input
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.root.architectures import architecture_name
from abicheck_ops.trials.against import NamedBuilds, catalogued_builds, not_catalogued
from abicheck_ops.trials.session import Session

Selection = dict[OpPackage, list[PackageLibrary]]  # some packages, and some libraries of each


class Pairing:
    """`beside` are the wheels of the run that can be installed together with the input."""

    def __init__(
        self,
        source: Input,
        packages: Sequence[OpPackage],
        named: NamedBuilds,
        beside: Sequence[Input],
        session: Session,
    ) -> None:
        self._input = source
        self._named = named
        self._beside = beside
        self._session = session
        self._around = session.builds.in_environment(source.environment)
        self._plain_python = plain_python(source.environment, source.architecture)

        # A build is listed even if no library goes to it, so that the report can name it.
        listed = named.builds if named.were_asked_for else self._around
        self.work: dict[Build, Selection] = {build: {} for build in listed}
        self.hostless: dict[Framework, Selection] = {}  # op libraries with no build to go to
        self.errors: list[InputError] = []  # why a declared build could not be had

        others = [(p, library) for p in packages for library in p.libraries if not library.op_of]
        others += self._assign_ops(packages)
        self._assign_others(others)
        if not self.work and not packages and not named.errors:
            self.work[self._plain_python] = {}

    @property
    def searched_nearby(self) -> bool:
        """Whether `hostless` means that none was found, and not that a named one failed."""
        return not self.errors and not self._named.errors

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
                for build in builds:
                    self.work.setdefault(build, {})[package] = list(ops)
                for op in [] if builds else ops:
                    if package.ships_framework_for(op):
                        self_sufficient.append((package, op._replace(op_of=None)))
                    else:
                        _add(self.hostless.setdefault(framework, {}), package, op)
        return self_sufficient

    def _assign_others(self, others: Iterable[tuple[OpPackage, PackageLibrary]]) -> None:
        builds = list(self.work)
        for package, library in others:
            preferences = (library.part_of, package.framework, *(b.framework for b in builds))
            choices = (_of_framework(builds, framework) for framework in preferences)
            for build in next(filter(None, choices), [self._plain_python]):
                _add(self.work.setdefault(build, {}), package, library)

    def _builds_for(self, package: OpPackage, framework: Framework) -> list[Build]:
        named = _of_framework(self._named.builds, framework)
        if self._named.declared:
            declared = self._declared(package, framework)
            if not declared:
                self._report_undeclared(package, framework)
            return _of_framework([*named, *declared], framework)
        if named or self._named.errors:
            return named
        if around := _of_framework(self._around, framework):
            return around
        if self._input.wheel:
            is_catalogued = self._session.catalog.covers(framework)
            declares = is_catalogued and bool(package.claim(framework).declared)
            declared = self._declared(package, framework) if declares else []
            if builds := declared or self._in_wheels_beside(framework):
                return builds
            if declares:
                self._report_undeclared(package, framework)
                return []
        return self._in_active_environment(framework)

    def _declared(self, package: OpPackage, framework: Framework) -> list[Build]:
        """The catalogued builds that a package's own metadata admits."""
        declared = package.claim(framework).declared
        builds = catalogued_builds(declared, framework, self._session.catalog) if declared else []
        return [build for build in builds if build.architecture == self._input.architecture]

    def _report_undeclared(self, package: OpPackage, framework: Framework) -> None:
        cause = f"{package} declares no {framework.title}; name a host with --against"
        if declared := package.claim(framework).declared:
            processor = architecture_name(self._input.architecture)
            wanted = f"{package} asks for {declared[0]} on {processor}, which"
            cause = not_catalogued(wanted, framework, self._session.catalog)
        self.errors.append(InputError(self._input.label, cause))

    def _in_wheels_beside(self, framework: Framework) -> list[Build]:
        found = (self._session.builds.in_environment(wheel.environment) for wheel in self._beside)
        return _of_framework([build for builds in found for build in builds], framework)

    def _in_active_environment(self, framework: Framework) -> list[Build]:
        try:
            builds = self._session.builds.in_environment(self._session.environments.active)
        except InputError:
            return []  # No environment is active. The `no-host` finding will say so.
        return _of_framework(builds, framework)


def _of_framework(builds: Iterable[Build], framework: Framework | None) -> list[Build]:
    return [build for build in dict.fromkeys(builds) if build.framework is framework]


def _add(selection: Selection, package: OpPackage, library: PackageLibrary) -> None:
    selection.setdefault(package, []).append(library)
