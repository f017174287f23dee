"""The Build: one build of a framework, which users know as the host.

Its libraries may be installed, in a wheel, in a snapshot or in the catalog. `Contents` hides
which, so that op libraries are tried on each in the same way.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from abicheck_ops import _core
from abicheck_ops.abi.names import cuda_version_of
from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.framework import PLAIN_PYTHON, Framework
from abicheck_ops.gpu.device_code import Kernels
from abicheck_ops.imports.installed_files import InstalledFiles
from abicheck_ops.imports.reading import Facts
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.loader.process import Process
from abicheck_ops.loader.search import Loaded
from abicheck_ops.result import Host
from abicheck_ops.versions import Channel, Release, Variant, variant_in

Source = Literal["installed", "wheel", "snapshot", "catalog"]


class Imported(NamedTuple):
    """A Python process, as modelled just after it has imported a build."""

    process: Process
    libraries: Sequence[Loaded] = ()  # those that the import loaded
    failures: Sequence[Outcome] = ()  # the steps of the import that fail
    broken_plugins: Sequence[str] = ()  # these fail the import too, but are other packages' files


class Contents(Protocol):
    """A build's libraries, which are either files or entries of a snapshot."""

    def load(self, root: Root) -> Imported: ...

    def describe(self) -> Host: ...

    def kernels(self) -> Kernels | None: ...

    def release_memory(self) -> None: ...


class Build:
    """One build of a framework, whether installed, in a wheel, in a snapshot or catalogued."""

    def __init__(
        self,
        framework: Framework,
        release: Release,
        architecture: int,
        contents: Contents,
        source: Source,
        origin: str = "pip",
        environment: Environment | None = None,
        folder: str = "",
        owners: Sequence[Release] = (),
        files: InstalledFiles | None = None,
    ) -> None:
        self.framework = framework
        self.release = release
        self.name, self.version = release.name, release.text
        self.architecture = architecture
        self.source = source
        self.origin = origin  # `pip`, `conda`, or `source` if no installer recorded it
        self.unloaded: Sequence[str] = ()  # for a catalogued one, as in catalog/published.py
        # A build that is not from PyPI may be given the libraries of its twin, which is. Unless
        # the two are the same build, `stand_in` then has the real one's Variant.
        self.twin: Build | None = None
        self.stand_in: Variant | None = None
        # The rest is empty for a build whose files are not at hand.
        self.environment = environment
        self.folder = folder
        # Its folder as a report shows it, or the wheel or snapshot that it was read from.
        self.location = folder
        if environment and folder:
            self.location = environment.root.shown(folder)
        self.owners = owners  # every distribution whose RECORD lists its files
        self.files = files
        self._contents = contents
        self._imports: WeakKeyDictionary[Root, Imported] = WeakKeyDictionary()

    def __str__(self) -> str:
        return str(self.release)

    @property
    def distribution(self) -> Distribution | None:
        """The one that installed its files."""
        return self.files.distribution if self.files else None

    @property
    def has_framework(self) -> bool:
        return self.framework is not PLAIN_PYTHON

    @property
    def python(self) -> str | None:
        """The version of the Python that it is installed in."""
        return self.environment.python if self.environment else None

    @cached_property
    def host(self) -> Host:
        """Its facts and its compiler flags, as the report gives them."""
        return self._contents.describe()

    @cached_property
    def kernels(self) -> Kernels | None:
        """Its GPU code, or None if that is not known, as for an early snapshot."""
        return self._contents.kernels()

    @cached_property
    def variant(self) -> Variant:
        """Its device, from its files where those are known."""
        if self.stand_in:
            return self.stand_in
        facts, module = facts_of(self), self.framework.module
        accelerator = facts.get(f"{module} accelerator", "")
        named = variant_in(self.release.label or facts.get(f"{module} version", ""))
        if accelerator == "cpu" and named.accelerator == "xpu":
            accelerator = "xpu"  # It has neither CUDA nor ROCm.
        toolkit = facts.get(f"{module} cuda", named.toolkit)
        return Variant(self.release.channel, accelerator, toolkit)

    @property
    def cxx11_abi(self) -> bool | None:
        """Whether it has the new string ABI. Unlike `variant`, this may read its symbols."""
        return self.stand_in.cxx11_abi if self.stand_in else self.host.cxx11_abi

    def imported(self, root: Root) -> Imported:
        """The process that imports it in `root`. An installed build stays in its own Root."""
        if root not in self._imports:
            self._imports[root] = self._contents.load(root)
        return self._imports[root]

    def release_memory(self) -> None:
        """Frees what can be read again, since a run may have dozens of snapshots."""
        self._contents.release_memory()

    def cuda_version(self, imported: Imported) -> str | None:
        """The major version of the CUDA runtime that it was built for, if it links one."""
        if self.stand_in:
            return self.stand_in.cuda_major or None
        for module in self.own_modules(imported):
            for name in module.needed:
                if version := cuda_version_of(name):
                    return version
        return None

    def own_modules(self, imported: Imported) -> list[_core.Module]:
        """The framework's own libraries, without the third-party ones that it loads."""
        is_own = self.framework.is_own_library
        return [library.module for library in imported.libraries if is_own(library.name)]


def channel_of(
    framework: Framework, name: str, origin: str, accelerator: str, architecture: int
) -> Channel:
    """Says where a build came from. `origin` is as for a Build."""
    if origin == "conda":
        return Channel.CONDA
    if origin != "pip":
        return Channel.FILES
    # PyPI's torch for x86-64 is always a CUDA build, whatever the version of a CPU one says.
    is_for_other_device = accelerator != "cuda" and architecture_name(architecture) == "x86_64"
    if name not in framework.catalogued or (framework.labels_builds and is_for_other_device):
        return Channel.OTHER_INDEX
    return Channel.PYPI


def facts_of(build: Build) -> Facts:
    """Returns what a package's Python can learn of a build, such as `torch.__version__`.

    The names are those that imports/interpreter/models/frameworks.py gives the facts.
    """
    if not build.has_framework:
        return {}
    if build.environment:
        facts = _facts_in_files(build, build.environment.root)
    else:
        facts = _stored_facts(build)
    return {f"{build.framework.module} {name}": value for name, value in facts.items()}


def _facts_in_files(build: Build, root: Root) -> dict[str, str]:
    framework, folder = build.framework, build.folder
    facts = {
        "version": framework.version(root, folder) or build.version,
        "accelerator": framework.accelerator(root, folder),
    }
    major, minor = framework.cuda_version(root, folder), framework.cuda_minor(root, folder)
    if major and minor is not None:
        facts["cuda"] = f"{major}.{minor}"
    return facts


def _stored_facts(build: Build) -> dict[str, str]:
    kernels = build.kernels
    facts = {"version": build.version, "accelerator": "cpu"}
    if build.stand_in and build.stand_in.accelerator:
        facts["accelerator"] = build.stand_in.accelerator
    elif build.source != "catalog" or (build.release.label and not build.twin):
        facts["accelerator"] = build.host.accelerator
    elif kernels and kernels.cuda:  # The catalog's index has this, so its snapshots stay closed.
        facts["accelerator"] = "cuda"
    if kernels and kernels.cuda and kernels.cuda_minor is not None:
        facts["cuda"] = f"{kernels.cuda}.{kernels.cuda_minor}"
        if build.framework.labels_builds and not build.release.label:
            # The wheel's name leaves this out, but its Python has it.
            facts["version"] += f"+cu{kernels.cuda}{kernels.cuda_minor}"
    return facts
