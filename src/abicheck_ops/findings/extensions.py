"""Extension modules that load, and that Python or NumPy then refuses."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.abi.extensions import Extension, other_pybind_python, python_in_name
from abicheck_ops.abi.numpy import first_numpy_major, numpy_requirements
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.supply import Supply
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.installers import installer_for
from abicheck_ops.findings.finding import Context, Finding, Need, Remedy, Rule, Wording
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.imports.fate import Fate, Sureness
from abicheck_ops.imports.installed_files import InstalledFiles
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.result import Severity
from abicheck_ops.trials.trial import Trial
from abicheck_ops.versions import Channel

WRONG_PYTHON = Rule(
    "wrong-python",
    "An extension module is there only for another Python",
    "Its file name, or the version that pybind11 checks as it starts, is another Python's. "
    "It is an error if the import dies, and a warning if only a feature does. It is judged "
    "only in the package's own environment, and does not change a verdict.",
    "Install the package again with this environment's own Python.",
)
NUMPY_ABI = Rule(
    "numpy-abi",
    "Compiled for NumPy 1, and NumPy 2 is installed",
    "NumPy 2 refuses a module that was compiled against the C API of NumPy 1. It is an error "
    "if the import dies, and a warning if only a feature does, as with PyTorch before 2.3.",
    "Install `numpy<2`, or a release that was built against NumPy 2.",
)


class _Loss(NamedTuple):
    """How much it matters that some modules cannot be imported."""

    severity: Severity
    consequence: str | None = None  # if the usual words for that severity would not do


class RefusedModules(Finding):
    """`owner` is the framework or the op package that has the modules."""

    def __init__(self, owner: Build | OpPackage, modules: Sequence[Extension], loss: _Loss) -> None:
        libraries: list[PackageLibrary] = []
        if isinstance(owner, OpPackage):
            paths = {module.inside for module in modules}
            for library in (*owner.libraries, *owner.companions):
                if library.file.inside in paths:
                    libraries.append(library)
        super().__init__(loss.severity, owner.release, libraries)
        self._owner = owner
        self._loss = loss

    def _consequence(self, if_it_imports: str) -> str:
        usual = "Importing it will fail." if self.is_fatal else if_it_imports
        return self._loss.consequence or usual

    @property
    def package_name(self) -> str:
        return self._owner.name


class WrongPython(RefusedModules):
    rules = (WRONG_PYTHON,)

    def __init__(
        self,
        owner: Build | OpPackage,
        files: InstalledFiles,
        pythons: dict[Extension, str],
        loss: _Loss,
    ) -> None:
        super().__init__(owner, list(pythons), loss)
        self._environment = files.environment
        self._pythons = pythons  # that each module is for

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        files = build.files
        if files is None or build.source != "installed":
            return
        pythons = dict(_for_other_pythons(files))
        for extension in pythons:
            is_loaded = extension.module in imported.process.by_module
            if is_loaded or _import_severity(extension, files) == "error":
                yield cls(build, files, pythons, _Loss("error"))
                return

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        files = trial.package.files
        pythons = {}
        if trial.package.is_plain:
            pythons = dict(_for_other_pythons(files))
        for extension, python in _for_other_pythons(files) if trial.has_ops else ():
            if _import_severity(extension, files):
                pythons[extension] = python
        loss = _loss_of(list(pythons), trial.package)
        if loss and loss.severity != "note":
            yield cls(trial.package, files, pythons, loss)
        # Some packages ship a module for each of a few Pythons, so the wheel's own tags decide.
        elif trial.package.is_plain and (of_wheel := _other_python_of_wheel(files)):
            if untagged := _imported_without_a_tag(files):
                pythons = dict.fromkeys(untagged, of_wheel)
                loss = _Loss("warning", "Python takes it all the same, so the import may crash.")
            if loss:
                yield cls(trial.package, files, pythons, loss)

    def wording(self) -> Wording:
        python = f"{self._environment.python}{'t' if self._environment.is_free_threaded else ''}"
        return Wording(
            f"{self._owner} was built for another Python than this environment's {python}",
            [f"{module.inside}: is for Python {other}" for module, other in self._pythons.items()],
            consequence=self._consequence("It imports, but what needs those will fail."),
        )

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        distribution = self._environment.distribution(self.release.name) if self.release else None
        command = None
        if distribution:
            installer = installer_for(self._environment)
            installer = installer._replace(python=installer.python or "python")
            command = Supply(installer, None, catalog).replace(distribution)
        text = "install or build it with this environment's own Python"
        return [Remedy(text, command, is_repair=True)]


class OldNumPy(RefusedModules):
    rules = (NUMPY_ABI,)
    need = Need.BOUNDS
    requirements = tuple(numpy_requirements(1))

    def __init__(
        self,
        owner: Build | OpPackage,
        modules: Sequence[Extension],
        loss: _Loss,
        numpy: str,
        context: Context,
    ) -> None:
        super().__init__(owner, modules, loss)
        self._modules = [module.inside for module in modules]
        self._numpy = numpy
        self._state = "is installed"
        for pin in context.stack.pins:
            if pin.name == "numpy":
                self._state = "would be picked" if pin.pick and pin.is_range else "is pinned"
        environment = context.stack.environment
        if isinstance(owner, Build):
            environment = owner.environment or environment
        if distribution := environment.distribution("numpy"):
            self.blamed_files = [(f"{distribution.folder}/METADATA", str(distribution.release))]

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        numpy = _numpy_2(context, build.environment)
        if numpy is None or any(isinstance(finding, WrongPython) for finding in found):
            return
        name, major = "", None
        if build.files and build.source == "installed":
            candidates = []
            for library in imported.libraries:
                if build.framework.is_own_library(library.name):
                    candidates.append((library.name, library.module))
            name, major = first_numpy_major([*candidates, *build.files.extensions])
        elif build.source == "catalog" and build.release.channel is not Channel.CONDA:
            major = context.catalog.builds_beside(build).published_as(build).numpy
        if major == 1:
            severity: Severity = "warning" if build.framework.imports_without_numpy else "error"
            finding = cls(build, (), _Loss(severity), numpy, context)
            finding._modules = [name] if name else []
            yield finding

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        is_judged = trial.has_ops or trial.package.is_plain
        if not is_judged or any(isinstance(finding, WrongPython) for finding in found):
            return
        if trial.package.stand_in and trial.package.stand_in.channel is Channel.CONDA:
            return  # conda compiles each release again for a new NumPy.
        numpy = _numpy_2(context, trial.build.environment or context.stack.environment)
        if numpy is None:
            return
        old = trial.package.modules_for_numpy_1()
        if loss := _loss_of(old, trial.package):
            yield cls(trial.package, old, loss, numpy, context)

    def wording(self) -> Wording:
        return Wording(
            f"{self._owner} was compiled for NumPy 1, and NumPy {self._numpy} {self._state}",
            [f"{module}: uses the C API of NumPy 1" for module in self._modules],
            consequence=self._consequence("It imports, but fails where it uses NumPy."),
        )

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        return [Remedy(f"replace {self._owner} with a build against NumPy 2")]


def _numpy_2(context: Context, environment: Environment | None) -> str | None:
    """Returns the version of the NumPy that would be imported, unless it is NumPy 1."""
    version = None
    if pinned := context.lookup.exact.get("numpy"):
        version = pinned.text
    elif environment and all(pin.name != "numpy" for pin in context.stack.pins):
        version = _installed_numpy(environment)
    return version if version and not version.startswith(("0.", "1.")) else None


def _installed_numpy(environment: Environment) -> str | None:
    for folder in environment.folders:
        if environment.root.is_file(f"{folder}/numpy/__init__.py"):
            source = environment.root.read_text(f"{folder}/numpy/version.py")
            if match := re.search(r"^version\b[^=\n]*= ['\"](\d+\.[\w.+]+)", source, re.MULTILINE):
                return match[1]
            break
    distribution = environment.distribution("numpy")
    return distribution.release.text if distribution else None


def _loss_of(extensions: Sequence[Extension], package: OpPackage) -> _Loss | None:
    """Returns None if nothing imports them."""
    if extensions and package.is_plain:
        return _loss_to_the_import(extensions, package.files)
    severities = {_import_severity(extension, package.files) for extension in extensions}
    if "error" in severities:
        return _Loss("error")
    return _Loss("warning") if "warning" in severities else None


def _loss_to_the_import(extensions: Sequence[Extension], files: InstalledFiles) -> _Loss:
    """For a plain package, in which a module that no import needs is only a note."""
    modules = [extension.inside for extension in extensions]
    fates = {fate.sureness: fate for fate in files.fates_if_failing(modules, as_module=True)}
    fatal = fates.get(Sureness.FATAL)
    for module in filter(files.is_public_module, modules):
        fatal = fatal or Fate(Sureness.FATAL, module.partition(".")[0])
    if fatal := fatal or files.fate_for_dependants(modules, as_module=True):
        return _Loss("error", f"`import {fatal.entry}` will fail.")
    if fate := fates.get(Sureness.MAY_BE_FATAL):
        return _Loss("warning", f"`import {fate.entry}` fails {fate.reason}.")
    if fate := fates.get(Sureness.NOT_FOLLOWED):
        text = f"abicheck cannot tell whether `import {fate.entry}` needs those: {fate.reason}."
        return _Loss("warning", text)
    return _Loss("note")


def _import_severity(extension: Extension, files: InstalledFiles) -> Severity | None:
    """How much it matters that a module cannot be imported. None if nothing imports it."""
    inside, usage = extension.inside, files.usage
    if files.is_public_module(inside) or not usage.has_code:
        return "error"
    if not files.environment.can_import(extension.name) and usage.has_importable_build(inside):
        return None
    sureness = files.fate_if_failing(inside, as_module=True).sureness
    if sureness is Sureness.FATAL:
        return "error"
    if sureness in (Sureness.MAY_BE_FATAL, Sureness.CAUGHT):
        return "warning"
    # One that is only opened by its path is never initialised as a module.
    is_unused = sureness in (Sureness.LOADS, Sureness.REPLACED)
    return "warning" if not is_unused and usage.module_spelling(extension.name) else None


def _imported_without_a_tag(files: InstalledFiles) -> list[Extension]:
    """Any Python takes a module such as `_raylet.so`, whichever it was compiled for."""
    imported = {step.path for step in files.usage.reading().opens if step.as_module}
    return [it for it in files.extensions if it.inside in imported and it.name.count(".") == 1]


def _other_python_of_wheel(files: InstalledFiles) -> str | None:
    """Returns the Python that its wheel's tags name, if none of them admits this one."""
    other = None
    for tag in files.distribution.wheel_tags if files.distribution else ():
        exact = re.match(r"cp3(\d+)-cp", tag)
        if exact is None or files.environment.python in (None, f"3.{exact[1]}"):
            return None
        other = f"3.{exact[1]}"
    return other


def _for_other_pythons(files: InstalledFiles) -> Iterator[tuple[Extension, str]]:
    """Yields each module that this Python would refuse, with the Python that it is for."""
    environment, distribution = files.environment, files.distribution
    if environment.python is None:
        return
    own_tag = f"cp{environment.python.replace('.', '')}-"
    tags = distribution.wheel_tags if distribution else []
    is_own_wheel = any(tag.startswith(own_tag) for tag in tags)
    if is_own_wheel and all(map(environment.can_import, files.libraries)):
        return
    for extension in files.extensions:
        in_name = python_in_name(extension.name)
        if not environment.can_import(extension.name):
            if not files.is_superseded(extension.inside):
                yield extension, in_name or "with the GIL"
        elif in_name or is_own_wheel:
            continue
        elif python := other_pybind_python(extension.module, environment.python):
            yield extension, python
