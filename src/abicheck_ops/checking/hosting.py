"""Starts a host in the loader model: the interpreter, then the framework's import."""

from __future__ import annotations

import os
from typing import Union

from abicheck_ops import _core
from abicheck_ops.diagnose.evidence import Running
from abicheck_ops.diagnose.severity import lacks_only_the_driver
from abicheck_ops.errors import InputError
from abicheck_ops.hosts.installed import InstalledHost
from abicheck_ops.hosts.stored import StoredHost
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.loader.machine import Machine, machine_number
from abicheck_ops.loader.outcome import judge_versions
from abicheck_ops.loader.process import ASSUMED, LOADED_FIRST, Process, Supplied, assume
from abicheck_ops.loader.search import accept
from abicheck_ops.loader.standins import python_standin
from abicheck_ops.loader.system import System

AnyHost = Union[InstalledHost, StoredHost]


def architecture_of(host: AnyHost, machine: Machine) -> int:
    if isinstance(host, StoredHost):
        return host.record.architecture
    opened = (machine.files.open(step.path) for step in host.startup if step.required)
    modules = (each for each in opened if isinstance(each, _core.Module))
    return next((each.machine for each in modules), machine_number(machine.architecture))


def start(host: AnyHost, system: System) -> Running:
    if isinstance(host, StoredHost):
        return _start_stored(host, system)
    return _start_installed(host, system)


def start_python(environment: Environment, system: System) -> Running:
    """A process with no framework."""
    return Running(Process(_interpreter(environment, system), system, fallback=assume), system)


def _interpreter(environment: Environment, system: System) -> Supplied:
    if environment.interpreter:
        path = os.path.realpath(environment.interpreter)
        opened = system.machine.files.open(path)
        if isinstance(opened, _core.Module) and opened.machine == system.architecture:
            return Supplied(opened, path, "the interpreter")
    return Supplied(python_standin(), "python", ASSUMED)


def _start_installed(host: InstalledHost, system: System) -> Running:
    process = start_python(host.environment, system).process
    before = len(process.loaded)

    def fallback(name: str) -> Supplied | None:
        opened_later = [step.path for step in host.startup if os.path.basename(step.path) == name]
        for path in (*opened_later, *(f"{folder}/{name}" for folder in host.spare_folders)):
            if isinstance(opened := accept(system.open(path), system.architecture), _core.Module):
                return Supplied(opened, path, LOADED_FIRST)
        # A framework wheel's dependencies would be installed with it.
        return assume(name) if host.from_wheel else None

    failures, plugins = [], []
    for step in host.startup:
        is_loaded = step.required and os.path.basename(step.path) in process.names
        if is_loaded and not step.is_global:
            continue
        plan = process.plan(system.open(step.path), step.path, system, fallback)
        outcome = judge_versions(process, plan)
        failed = outcome.verdict == "fails"
        if step.required and failed and not lacks_only_the_driver(outcome):
            failures.append(outcome)
        if step.required or not failed:
            process.commit(plan, step.is_global)
        if os.path.basename(os.path.dirname(step.path)) == host.framework.plugin_folder:
            plugins += plan.fresh

    libraries = [each for each in process.loaded[before:] if each not in plugins]
    framework = host.framework
    own = [each for each in libraries if framework.libraries.fullmatch(each.name)]
    core = min(own, key=lambda each: not framework.core_library.fullmatch(each.name), default=None)
    try:
        if core is None:
            info = host.describe(None, host.startup[0].path)
        else:
            info = host.describe(core.module, os.path.join(os.path.dirname(core.path), core.name))
    except _core.DamagedError as error:
        raise InputError(core.path if core else host.folder, str(error)) from error
    python = host.environment.python
    return Running(process, system, framework, info, host.origin, libraries, failures, python)


def _start_stored(host: StoredHost, system: System) -> Running:
    record = host.record
    modules = {
        library: Supplied(host.snapshot.module(library.module), library.path, record.info.source)
        for library in record.libraries
    }
    by_name = {name: each for library, each in modules.items() for name in library.names}
    programs = (each for library, each in modules.items() if library.role == "program")
    program = next(programs, None) or _interpreter(Environment(()), system)
    process = Process(program, system, by_name.get, assume)
    before = len(process.loaded)
    for library, (module, path, _) in modules.items():
        if library.role != "program":
            process.commit(process.plan(module, path, system, assume), library.role == "global")
    libraries = process.loaded[before:]
    return Running(process, system, host.framework, record.info, record.origin, libraries)
