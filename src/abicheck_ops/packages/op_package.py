"""The OpPackage: one release of a distribution, with its libraries and what it claims."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple, Protocol

from abicheck_ops import _core
from abicheck_ops.abi.extensions import Extension
from abicheck_ops.abi.layouts import Use
from abicheck_ops.abi.numpy import first_numpy_major, numpy_major, numpy_requirements
from abicheck_ops.abi.toolchain import Toolchain, read_toolchain
from abicheck_ops.environments.distributions import required_name
from abicheck_ops.environments.stack import Libraries, LibraryFile
from abicheck_ops.frameworks.build import Build, facts_of
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.gpu.device_code import Kernels
from abicheck_ops.imports.installed_files import InstalledFiles, Usage
from abicheck_ops.imports.reading import Candidates, Facts, Reading
from abicheck_ops.packages.claim import BuiltFor, Claim, minors_in_label
from abicheck_ops.packages.library import PackageLibrary, package_kernels
from abicheck_ops.packages.native_mentions import NativeMentions
from abicheck_ops.versions import Release, Variant, minor_of


class KnownPackage(NamedTuple):
    framework: str = ""  # the key of the framework that it is mainly for
    # Which of its wheels on PyPI the catalog holds: `all`, those of the `last-patch` of each minor
    # version, or `unread` if it holds none of them. `none` is for a package that PyPI has only as
    # source, and `elsewhere` for one whose name there is missing, or is another project's.
    wheels: str = "all"
    # False for one that has native wheels and requires a framework, and yet holds no op.
    links_framework: bool = True
    compiles_on_use: bool = False  # As PyPI has it, it compiles its ops only when they are used.
    wheels_page: str = ""  # where its makers publish wheels outside PyPI
    # How such a wheel's name or address says what it is for. The fields are `version`, `torch`
    # (2.8), `torch_full` (2.8.0), `cuda` (12.8), `label` (cu128), `cuda_major` and `abi` (TRUE).
    wheel_hint: str = ""
    modules: Sequence[str] = ()  # what a log may call it: its modules that have other names
    shares_version: bool = False  # its version starts with the framework's minor release
    # For each framework, what its build must be given. Without it, many a setup.py downloads a
    # wheel and compiles nothing.
    build_variables: Mapping[str, str] = {}
    tighter_bounds: Sequence[str] = ()  # on what it requires, where its metadata is too loose
    optional: str | None = None  # why most who have it can do without it
    kernels_are_add_ons: bool = False  # it does its main job on a GPU that they cannot run on
    source: str = ""  # where those last four come from

    @property
    def is_catalogued(self) -> bool:
        """Whether the catalog holds any of its wheels."""
        return self.wheels in ("all", "last-patch")


class Convention(NamedTuple):
    """A way in which some package records the framework release that it was built for.

    Forks and renamed builds keep the habit, so a convention is recognised by its
    form. data/conventions.json lists them.
    """

    source: str  # the package that it comes from
    file: str | None = None  # a JSON file in the package's folder
    keys: Mapping[str, str] = {}  # for each framework, its key in that file
    version: str | None = None  # a pattern for versions that start with the framework's


class Recorded(NamedTuple):
    usage: Usage
    toolchains: Mapping[str, Toolchain]  # by the path of each library
    kernels: Kernels
    built_with: Mapping[str, str]  # as in catalog/published.py
    release: Release  # with the label of the build that is meant
    on_pypi: Variant  # the device of PyPI's build, if its framework's builds have labels
    stand_in: Variant | None  # the meant build's, if PyPI's libraries only stand in for its own


class PackageFacts(Protocol):
    """What the catalog knows of op packages."""

    @property
    def conventions(self) -> Sequence[Convention]: ...

    def known_package(self, name: str) -> KnownPackage: ...

    def has_no_ops(self, name: str) -> bool: ...

    def candidate_facts(self, framework: Framework) -> Candidates: ...


class OpPackage:
    """Libraries that no distribution lists are grouped by their top-level folder.

    A *plain* package, such as pandas, has native code but no op. All that is asked of it is whether
    its import gets past the loader, so its libraries are all companions unless `--all` is given.
    """

    def __init__(
        self,
        files: InstalledFiles,
        libraries: Sequence[PackageLibrary],
        companions: Sequence[PackageLibrary],
        source: Libraries,
        facts: PackageFacts,
        recorded: Recorded | None = None,
    ) -> None:
        self.files = files
        self.is_plain = files.is_plain
        self.libraries = libraries  # those that get a verdict
        self.companions = companions  # its other libraries, reported only if its import needs them
        self.root = files.environment.root
        self.distribution = files.distribution
        self.site = files.site  # the folder that it is imported from
        self.top = files.top  # its top-level folder or file there
        read = recorded.toolchains.__getitem__ if recorded else partial(read_toolchain, self.root)
        self.toolchain = cache(read)  # for the path of a library
        self.source = source  # all the libraries that it was found among
        self.target = source.target
        self.is_recorded = recorded is not None  # in the catalog, and so on no machine yet
        self.recorded = recorded
        self.stand_in = recorded.stand_in if recorded else None
        self.type_uses: dict[LibraryFile, dict[str, set[Use]]] = {}  # kept for trials/layouts.py
        self.searches: dict[Hashable, dict[str, str]] = {}  # kept for trials/loaded_first.py
        self.native_mentions = NativeMentions(files)
        self._facts = facts
        self._claims: dict[Framework, Claim] = {}

    def __str__(self) -> str:
        return str(self.release or self.top)

    @property
    def release(self) -> Release | None:
        if self.recorded:
            return self.recorded.release
        return self.distribution.release if self.distribution else None

    @property
    def name(self) -> str:
        return self.release.name if self.release else self.top

    @cached_property
    def framework(self) -> Framework | None:
        """The framework that its last op library extends."""
        return next((library.op_of for library in reversed(self.libraries) if library.op_of), None)

    @property
    def known(self) -> KnownPackage:
        return self._facts.known_package(self.release.name) if self.release else KnownPackage()

    def short_path(self, path: str) -> str:
        """The path from the site folder, if it lies in that folder."""
        return os.path.normpath(path).removeprefix(f"{self.site}/")

    # Its files

    @cached_property
    def shipped_libraries(self) -> dict[str, str]:
        """The path of each library in its RECORD, by file name."""
        if not self.distribution:
            return {}
        site = self.distribution.site
        return {os.path.basename(path): f"{site}/{path}" for path in self.distribution.libraries}

    @cached_property
    def opened_libraries(self) -> list[tuple[_core.Module, str]]:
        """Each of its libraries that can be read, with its path."""
        paths = list(self.files.libraries.values())
        readable: list[tuple[_core.Module, str]] = []
        for opened, path in zip(self.root.open_libraries(paths), paths):
            if isinstance(opened, _core.Module):
                readable.append((opened, path))
        return readable

    def ships_framework_for(self, library: PackageLibrary) -> bool:
        """Whether it has a private copy of every framework library that this one needs."""
        if library.op_of is None:
            return False
        needed = set(filter(library.op_of.is_own_library, library.needed))
        return bool(needed) and needed <= self.shipped_libraries.keys()

    def is_as_installed(self, library: PackageLibrary) -> bool:
        """Whether an installer recorded this library, with the size that it has now."""
        if not self.distribution or not self.distribution.installer:
            return False
        return self.distribution.is_unchanged(library.file.inside)

    @property
    def usage(self) -> Usage:
        return self.files.usage

    def facts_on(self, build: Build) -> Facts:
        pythons = [build.python] if build.python else self.target.pythons
        facts = {**facts_of(build), **({"python": pythons[0]} if len(pythons) == 1 else {})}
        cuda = f"{build.framework.module} cuda"
        if self.stand_in and cuda in facts:
            # The recorded Python compares that with PyPI's CUDA, and not with the real build's.
            facts[cuda] = self.files.cuda_version or facts[cuda]
        return facts

    def reading_on(self, build: Build) -> Reading:
        """What its import does, in a form that serves for this build."""
        others = partial(self._facts.candidate_facts, build.framework)
        return self.usage.reading(facts_of(build), others)

    @cached_property
    def numpy_major(self) -> int | None:
        """The major version of the NumPy that its extension modules were compiled against."""
        return first_numpy_major([*self.files.extensions, *self._helpers.items()])[1]

    @cached_property
    def _helpers(self) -> dict[str, _core.ImportingModule]:
        """A plain package's other libraries, by soname. PyArrow's modules use NumPy through one."""
        helpers = {}
        for library in (*self.libraries, *self.companions) if self.is_plain else ():
            opened = library.opened
            if isinstance(opened, _core.ImportingModule) and library.name.startswith("lib"):
                helpers[opened.soname or library.name] = opened
        return helpers

    def modules_for_numpy_1(self) -> list[Extension]:
        """Those of its extension modules that this Python can import, and that NumPy 2 refuses."""
        if self.is_plain and self.numpy_major != 1:
            return []
        old_helpers = {name for name, helper in self._helpers.items() if numpy_major(helper) == 1}
        modules = []
        for extension in self.files.extensions:
            module = extension.module
            is_old = not old_helpers.isdisjoint(module.needed) or numpy_major(module) == 1
            if is_old and self.files.environment.can_import(extension.name):
                modules.append(extension)
        return modules

    @property
    def unstated_requirements(self) -> list[str]:
        """What its binaries need, and its metadata may not say."""
        return numpy_requirements(self.numpy_major)

    @cached_property
    def kernels(self) -> Kernels:
        if self.recorded:
            return self.recorded.kernels
        return package_kernels(self.files, self.libraries)

    # What it claims

    def claim(self, framework: Framework) -> Claim:
        if framework not in self._claims:
            lines = [
                line
                for line in (self.distribution.requirements if self.distribution else [])
                if framework.distributions.fullmatch(required_name(line))
            ]
            records = self._build_records(framework, Claim(lines, self.target))
            self._claims[framework] = Claim(lines, self.target, next(records, None))
        return self._claims[framework]

    def _build_records(self, framework: Framework, required: Claim) -> Iterator[BuiltFor]:
        """Each record of the release that it was built against, the most direct first."""
        for convention in self._facts.conventions:
            if convention.file and (key := convention.keys.get(framework.key)):
                yield from self._recorded_in(f"{self.top}/{convention.file}", key)
        if self.release is None:
            return
        public = self.release.public
        if label := framework.version_label.search(self.release.label):
            yield BuiltFor(minors_in_label(label[1]))
        patterns = filter(None, (convention.version for convention in self._facts.conventions))
        # A version may match a pattern by chance, so a requirement outranks it.
        matches = any(re.fullmatch(form, public) for form in patterns) and not required.declared
        if (matches or self.known.shares_version) and (minor := minor_of(public)):
            yield BuiltFor((minor,))

    def _recorded_in(self, file: str, key: str) -> Iterator[BuiltFor]:
        try:
            minor = minor_of(json.loads(self.root.read_text(os.path.join(self.site, file)))[key])
        except (ValueError, TypeError, LookupError, RecursionError):
            return  # Most packages have no such file, and others use the name for something else.
        if minor:
            yield BuiltFor((minor,), file)
