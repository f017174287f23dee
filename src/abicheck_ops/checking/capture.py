"""Stores a started host, for a snapshot or for the catalog."""

from __future__ import annotations

import os

from abicheck_ops import _core
from abicheck_ops.checking.hosting import AnyHost, architecture_of, start
from abicheck_ops.checking.session import Session
from abicheck_ops.diagnose.host_findings import import_findings
from abicheck_ops.errors import InputError
from abicheck_ops.hosts.installed import InstalledHost
from abicheck_ops.hosts.stored import HostRecord, StoredLibrary
from abicheck_ops.loader.process import ASSUMED
from abicheck_ops.loader.system import System, WheelSystem


def capture(host: AnyHost, session: Session, writer: _core.StoreWriter) -> HostRecord:
    architecture = architecture_of(host, session.machine)
    site = host.site if isinstance(host, InstalledHost) and host.from_wheel else None
    if site:  # What a wheel holds must not depend on the machine that reads it.
        system: System = WheelSystem(session.machine, architecture, [site], (2, 5))
    else:
        system = System(session.machine, architecture)
    running = start(host, system)
    assert running.info is not None
    for finding in import_findings(running, ()):
        raise InputError(str(running.info), finding.message)

    process = running.process
    # With no interpreter, the system's libraries will be those of the checking machine.
    kept = [
        library
        for library in process.loaded
        if library.how != ASSUMED and (process.has_interpreter or not library.is_system)
    ]
    libraries = []
    for done, library in enumerate(kept):
        session.progress(f"reading {running.info}", done, len(kept))
        path = os.path.normpath(library.path)
        names = [
            name for name, each in process.names.items() if each is library and "/" not in name
        ]
        is_global = library in process.global_scope
        role = "program" if library is process.program else "global" if is_global else "local"
        try:
            number = writer.add(library.module)
        except _core.DamagedError as error:
            raise InputError(library.path, str(error)) from error
        shown = os.path.relpath(path, site) if site else path
        libraries.append(StoredLibrary(number, shown, tuple(sorted(names)), role))
    session.progress("", len(kept), len(kept))
    return HostRecord(running.info, running.origin, architecture, tuple(libraries))
