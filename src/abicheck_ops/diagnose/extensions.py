"""Findings for extension modules that load, and that Python or NumPy then refuses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.abi import extensions
from abicheck_ops.abi.extensions import Extension
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.environments.environment import Environment
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.imports.fate import Sureness
from abicheck_ops.imports.installed_files import InstalledFiles
from abicheck_ops.result import Package, Severity
from abicheck_ops.trials.trial import Trial


class OldNumPy(NamedTuple):
    name: str  # of the package, as the report gives it
    modules: Sequence[str]
    numpy: str  # the installed version
    is_pinned: bool = False  # whether it is a lock file's, and not installed yet


class WrongPython(NamedTuple):
    name: str
    modules: Sequence[tuple[str, str]]  # each with the Python that it is for
    environment: Environment
    release: Package | None


def framework_extension_findings(build: Build, imported: Imported) -> Iterator[Finding]:
    files = build.files
    if files is None or build.source != "installed":
        return
    loaded = imported.process.by_module
    wrong = list(_for_other_pythons(files))
    if any(ext.module in loaded or _import_severity(ext, files) == "error" for ext, _ in wrong):
        modules = [(extension.inside, python) for extension, python in wrong]
        evidence = WrongPython(str(build), modules, files.environment, build.package)
        yield Finding(Code.WRONG_PYTHON, "error", evidence, build.package)
    elif numpy := _numpy_2(files.environment):
        own = {library.name: library.module for library in imported.libraries}
        candidates = [(name, own[name]) for name in own if build.framework.is_own_library(name)]
        name, major = extensions.first_numpy_major([*candidates, *files.extensions])
        if major == 1:
            severity: Severity = "warning" if build.framework.imports_without_numpy else "error"
            yield Finding(
                Code.NUMPY_ABI, severity, OldNumPy(str(build), [name], numpy), build.package
            )


def package_extension_findings(trial: Trial) -> Iterator[Finding]:
    package, files = trial.package, trial.package.files
    if not trial.has_ops:
        return
    by_path = {
        library.file.inside: library for library in (*package.libraries, *package.companions)
    }

    def finding(code: Code, found: list[Extension], evidence: object) -> Iterator[Finding]:
        severities = {_import_severity(extension, files) for extension in found}
        if severities - {None}:
            libraries = [by_path[ext.inside] for ext in found if ext.inside in by_path]
            severity: Severity = "error" if "error" in severities else "warning"
            yield Finding(code, severity, evidence, package.release, libraries)

    wrong = [pair for pair in _for_other_pythons(files) if _import_severity(pair[0], files)]
    modules = [(extension.inside, python) for extension, python in wrong]
    evidence = WrongPython(str(package), modules, files.environment, package.release)
    yield from finding(Code.WRONG_PYTHON, [extension for extension, _ in wrong], evidence)

    if not wrong and (numpy := _numpy_2(trial.build.environment or files.environment)):
        usable = (ext for ext in files.extensions if files.environment.can_import(ext.name))
        old = [ext for ext in usable if extensions.numpy_major(ext.module) == 1]
        names = [extension.inside for extension in old]
        yield from finding(
            Code.NUMPY_ABI, old, OldNumPy(str(package), names, numpy, package.is_recorded)
        )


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


def _for_other_pythons(files: InstalledFiles) -> Iterator[tuple[Extension, str]]:
    environment, distribution = files.environment, files.distribution
    if environment.python is None:
        return
    own_tag = f"cp{environment.python.replace('.', '')}-"
    tags = distribution.wheel_tags if distribution else []
    is_own_wheel = any(tag.startswith(own_tag) for tag in tags)
    if is_own_wheel and all(map(environment.can_import, files.libraries)):
        return
    for extension in files.extensions:
        in_name = extensions.python_in_name(extension.name)
        if not environment.can_import(extension.name):
            if not files.is_superseded(extension.inside):
                yield extension, in_name or "with the GIL"
        elif in_name or is_own_wheel:
            continue
        elif python := extensions.other_pybind_python(extension.module, environment.python):
            yield extension, python


def _numpy_2(environment: Environment) -> str | None:
    version = extensions.installed_numpy(environment)
    return version if version and not version.startswith(("0.", "1.")) else None
