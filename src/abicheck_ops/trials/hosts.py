"""Decides which builds each library of a Stack is tried on.

An op library goes to builds of its own framework, taken from the first of these that has any:

1. `--against`. If one of those is bad, no other build stands in.
2. The Stack's own builds, installed or pinned.
3. The Stack's `host_sources`, in order.

Any other library follows the op libraries of its package, or else goes to a framework that its
package requires, or to the first that the Stack is checked against, or else to a plain Python.

A plain package is imported by itself, so it goes to a plain Python unless it needs a framework.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.catalog.lookup import Lookup
from abicheck_ops.environments.stack import HostSource, Stack
from abicheck_ops.errors import InputError
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.importer import plain_python
from abicheck_ops.imports.fate import Sureness
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.packages.requirements import Declared
from abicheck_ops.phrases import series
from abicheck_ops.session import Session
from abicheck_ops.versions import Release, allows, minor_numbers

Selection = dict[OpPackage, list[PackageLibrary]]  # some packages, and some libraries of each


class NamedHosts(NamedTuple):
    """The builds to check against in place of a Stack's own, as `--against` names them."""

    builds: Sequence[Build] = ()
    declared: bool = False  # whether each package goes to the releases that it declares
    errors: Sequence[InputError] = ()
    ranges: Sequence[tuple[Framework, Declared]] = ()  # those that name catalogued releases
    per_processor: Collection[Build] = ()  # those of an image for several processors

    @property
    def were_asked_for(self) -> bool:
        return bool(self.builds or self.declared or self.errors)

    def replace(self, framework: Framework) -> bool:
        """Whether they take the place of a Stack's own build of this framework."""
        return self.declared or any(build.framework is framework for build in self.builds)


class LeftOut(Enum):
    """Why some op libraries go to no build."""

    NO_HOST = auto()
    NO_PINNED_HOST = auto()  # likewise for a pin, which says nothing of what is beside it
    BAD_HOST = auto()  # One was asked for and could not be had, which has its own error.
    NOT_NEEDED = auto()  # Their package has another job, and can do without that framework.
    PROCESSOR = auto()  # The catalog has no build for their processor.
    MUSL = auto()


class Hosts:
    """`work` has the libraries to try on each build, and `left_out` has those that go to none.

    `alone` has the plain packages, which are tried on `plain_python`.
    """

    def __init__(self, stack: Stack, lookup: Lookup, named: NamedHosts, session: Session) -> None:
        self._stack = stack
        self._lookup = lookup
        self._named = named
        self._session = session
        self.plain_python = plain_python(stack.environment, stack.machine)
        self.alone: Selection = {}
        self._own: list[Build] = []
        self.work: dict[Build, Selection] = {}
        self.left_out: dict[tuple[LeftOut, Framework], Selection] = {}
        self.ranges = list(named.ranges)  # the requirements that catalogued builds were chosen by
        self.errors: list[InputError] = []  # why a declared build could not be had

    def assign(self, packages: Sequence[OpPackage]) -> None:
        wheel = self._stack.libraries[0].wheel
        if packages and wheel and wheel.tags.is_for_musl:
            everything = {package: list(package.libraries) for package in packages}
            self.left_out[LeftOut.MUSL, self.plain_python.framework] = everything
            return
        self._list_builds()
        packages = self._assign_plain(packages)
        others = []
        for package in packages:
            others += [(package, library) for library in package.libraries if not library.op_of]
        others += self._assign_ops(packages)
        self._assign_others(others)
        for package in packages:
            if not package.libraries:  # It has only its Python, which may ask about any framework.
                build = self._builds_for_plain(package, list(self.work))[0]
                self.work.setdefault(build, {})[package] = []

    def _list_builds(self) -> None:
        """A build is listed even if no library goes to it, so that it is checked and named."""
        pinned = self._lookup.builds
        for framework in self._session.frameworks:
            pinned += self._lookup.implied_builds(framework)
        installed = list(self._session.builds.in_environment(self._stack.environment))
        for libraries in self._stack.libraries[1:]:
            if libraries.wheel:  # A file of pins may name the framework's wheel by its path.
                installed += self._session.builds.in_environment(libraries.environment)
        self._own = [*pinned, *installed]
        listed = list(self._named.builds) if self._named.were_asked_for else list(installed)
        listed += [build for build in pinned if not self._named.replace(build.framework)]
        self.work = {build: {} for build in listed if self._can_judge(build)}

    def _can_judge(self, build: Build) -> bool:
        """A catalogued release, or a platform of an image, stands for one processor alone."""
        is_one_of_several = build.source == "catalog" or build in self._named.per_processor
        return not is_one_of_several or build.architecture == self._stack.machine

    # Plain packages

    def _assign_plain(self, packages: Sequence[OpPackage]) -> list[OpPackage]:
        """Returns the other packages. A question about a named host needs only those."""
        is_about_hosts = self._named.were_asked_for or self._stack.is_portable
        others = []
        for package in packages:
            if not package.is_plain or (is_about_hosts and package.libraries):
                others.append(package)
            elif not is_about_hosts:
                self.alone[package] = list(package.libraries)
        return others

    def move_to_its_framework(self, package: OpPackage) -> None:
        """For a plain package that fails alone. It may rely on what a framework has loaded."""
        for framework in self._session.frameworks:
            is_required = package.claim(framework).is_required
            builds = _of_framework(self._own, framework)
            if is_required and not builds:
                builds = self._in_active_environment(framework)
            if builds and (is_required or package.files.requires_module(framework.module)):
                self.work.setdefault(builds[0], {})[package] = self.alone.pop(package)
                return

    # Op libraries

    def _assign_ops(self, packages: Sequence[OpPackage]) -> list[tuple[OpPackage, PackageLibrary]]:
        """Returns those that need no build, since their package ships its own framework."""
        by_framework: dict[Framework, Selection] = {}
        for package in packages:
            for library in package.libraries:
                if library.op_of:
                    _add(by_framework.setdefault(library.op_of, {}), package, library)
        self_sufficient = []
        hostless = []
        for framework, selection in by_framework.items():
            for package, ops in selection.items():
                if builds := self._builds_for(package, framework):
                    self._assign(package, ops, builds)
                    continue
                needy = []
                for op in ops:
                    if package.ships_framework_for(op):
                        self_sufficient.append((package, op._replace(op_of=None)))
                    else:
                        needy.append(op)
                if needy:
                    hostless.append((package, framework, needy))
        for package, framework, ops in hostless:
            self._assign_hostless(package, framework, ops)
        return self_sufficient

    def _assign(self, package: OpPackage, ops: list[PackageLibrary], builds: list[Build]) -> None:
        usable = list(filter(self._can_judge, builds))
        for build in usable:
            self.work.setdefault(build, {})[package] = list(ops)
        if not usable:
            self.left_out.setdefault((LeftOut.PROCESSOR, builds[0].framework), {})[package] = ops

    def _assign_hostless(
        self, package: OpPackage, framework: Framework, ops: list[PackageLibrary]
    ) -> None:
        why = LeftOut.NO_PINNED_HOST if package.is_recorded else LeftOut.NO_HOST
        was_asked_for = self._lacks_named_build or self._lookup.pins_framework(framework)
        if not was_asked_for and self._can_do_without(package, framework):
            why = LeftOut.NOT_NEEDED
        elif not was_asked_for and HostSource.DECLARED in self._stack.host_sources:
            if builds := self._declared(package, framework):
                self._assign(package, ops, builds)
                return
            if package.claim(framework).declared and not package.is_recorded:
                self._report_undeclared(package, framework)
        if self._lacks_named_build:
            why = LeftOut.BAD_HOST
        self.left_out.setdefault((why, framework), {})[package] = ops

    @property
    def _lacks_named_build(self) -> bool:
        return bool(self.errors or self._named.errors)

    def _can_do_without(self, package: OpPackage, framework: Framework) -> bool:
        """Whether a package has another job, and neither requires nor imports this framework."""
        is_judged = any(package in selection for selection in self.work.values())
        has_other_job = is_judged or (bool(package.companions) and self._stack.is_installed)
        if not has_other_job or package.claim(framework).is_required:
            return False
        for op in package.libraries:
            if op.op_of is framework:
                fate = package.files.fate_if_failing(op.file.inside)
                if op.file.named or fate.sureness is Sureness.FATAL:
                    return False
        return not package.files.requires_module(framework.module)

    def _builds_for(self, package: OpPackage, framework: Framework) -> list[Build]:
        named = _of_framework(self._named.builds, framework)
        if self._named.declared:
            declared = self._declared(package, framework)
            if not declared:
                self._report_undeclared(package, framework)
            return _of_framework([*named, *declared], framework)
        if named or self._named.errors:
            return named
        return _of_framework(self._own, framework) or self._from_elsewhere(package, framework)

    def _from_elsewhere(self, package: OpPackage, framework: Framework) -> list[Build]:
        sources = self._stack.host_sources
        trusts_metadata = HostSource.PREFERRED in sources and framework.prefers_declared
        must_be_declared = trusts_metadata and package.claim(framework).declared
        if must_be_declared and (builds := self._declared(package, framework)):
            return builds
        if HostSource.SHELF in sources and (builds := self._on_the_shelf(package, framework)):
            return builds
        if must_be_declared:
            self._report_undeclared(package, framework)
            return []
        return self._in_active_environment(framework)

    def _declared(self, package: OpPackage, framework: Framework) -> list[Build]:
        """Returns the catalogued builds that a package's own metadata admits."""
        declared, catalog = package.claim(framework).declared, self._session.catalog
        builds = catalogued_builds(declared, framework, catalog) if declared else []
        if builds:
            self.ranges += [(framework, requirement) for requirement in declared]
        # No installer could pair a wheel with a release that has none for its Python.
        installable = []
        for build in builds:
            if catalog.builds_beside(build).published[build].has_wheel_for(package.target.pythons):
                installable.append(build)
        return installable

    def _report_undeclared(self, package: OpPackage, framework: Framework) -> None:
        cause = f"{package} declares no {framework.title}; name a host with --against"
        if declared := package.claim(framework).declared:
            python = f" for Python {package.target.python}" if package.target.python else ""
            wanted = f"{package} asks for {declared[0]}{python}, which"
            cause = not_catalogued(wanted, declared[0], framework, self._session.catalog)
        self.errors.append(InputError(self._stack.label, cause))

    def _on_the_shelf(self, package: OpPackage, framework: Framework) -> list[Build]:
        builds = []
        for top in framework.folders:
            for wheel in package.source.beside(top):
                builds += self._session.builds.in_environment(wheel.environment)
        return _of_framework(builds, framework)

    def _in_active_environment(self, framework: Framework) -> list[Build]:
        if HostSource.ACTIVE not in self._stack.host_sources:
            return []
        try:
            active = self._session.inputs.mounts.finder(self._stack.environment.root).active
            builds = self._session.builds.in_environment(active)
        except InputError:
            return []  # No environment is active. The `no-host` finding will say so.
        return _of_framework(builds, framework)

    # Other libraries

    def _assign_others(self, others: Iterable[tuple[OpPackage, PackageLibrary]]) -> None:
        builds = list(self.work)
        for package, library in others:
            chosen = (
                _of_framework(builds, library.part_of)
                or _of_framework(builds, package.framework)
                or self._builds_for_plain(package, builds)
            )
            for build in chosen:
                _add(self.work.setdefault(build, {}), package, library)

    def _builds_for_plain(self, package: OpPackage, builds: list[Build]) -> list[Build]:
        """For a package with no op, such as bitsandbytes, which relies on what torch has loaded."""
        frameworks = self._session.frameworks
        required = [framework for framework in frameworks if package.claim(framework).is_required]
        for framework in (*required, *(build.framework for build in builds)):
            if chosen := _of_framework(builds, framework):
                return chosen
        if self._stack.is_installed and not self._named.were_asked_for:
            for framework in required:
                if chosen := self._in_active_environment(framework):
                    return chosen
        return [self.plain_python]


def _of_framework(builds: Iterable[Build], framework: Framework | None) -> list[Build]:
    return [build for build in dict.fromkeys(builds) if build.framework is framework]


def _add(selection: Selection, package: OpPackage, library: PackageLibrary) -> None:
    selection.setdefault(package, []).append(library)


def catalogued_builds(
    requirements: Sequence[Declared], framework: Framework, catalog: Catalog
) -> list[Build]:
    """Returns the catalogued builds that meet any of these requirements, for every processor."""
    builds = []
    for architecture in ARCHITECTURES:
        for build in catalog.builds_of(framework, machine_number(architecture)).builds:
            for name, versions in requirements:
                if name == build.name and allows(versions, build.version):
                    builds.append(build)
                    break
    return builds


def not_catalogued(what: str, wanted: Declared, framework: Framework, catalog: Catalog) -> str:
    """Returns the message for a requirement that no catalogued build meets."""
    held = catalog.builds_of(framework, machine_number(ARCHITECTURES[0])).builds
    newest = None
    for bound in wanted.versions:
        if bound.operator[0] in "=>~":
            least = Release(wanted.name, bound.version.rstrip(".*"))
            newest = newest or catalog.newest_before(least)
    why = f"the catalog holds {catalog.describe(held)}"
    if newest:
        why = f"it is newer than the catalog, which ends at {newest.version}, of {newest.date}"
    elif nearest := _nearest(wanted, held):
        why = f"the nearest {'are' if nearest[1:] else 'is'} {series(nearest)}, and {why}"
    return (
        f"{what} is not catalogued: {why}. Give --against its wheel or folder, "
        "or a file from `abicheck snapshot`"
    )


def _nearest(wanted: Declared, builds: Sequence[Build]) -> list[str]:
    """The releases of the minor that a requirement names or, failing that, the ones beside it."""
    minors = [minor_numbers(bound.version) for bound in wanted.versions]
    named = [build for build in builds if build.name == wanted.name]
    if not named or len(minors) != 1 or not minors[0]:
        return []

    def distance(build: Build) -> list[int]:
        return [abs(has - wants) for has, wants in zip(minor_numbers(build.version), minors[0])]

    least = min(map(distance, named))
    return [build.release.pin for build in named if distance(build) == least]
