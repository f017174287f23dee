"""Turns the HOST of `--against` into hosts."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from abicheck_ops.checking.hosting import AnyHost
from abicheck_ops.checking.session import Session
from abicheck_ops.errors import InputError
from abicheck_ops.hosts.claims import Declared
from abicheck_ops.hosts.framework import Framework
from abicheck_ops.hosts.frameworks import FRAMEWORKS
from abicheck_ops.inputs.distributions import normalise
from abicheck_ops.inputs.targets import absolute, environment_at
from abicheck_ops.phrases import series, suggest

DECLARED = "declared"


class NamedHosts(NamedTuple):
    """What all the `--against` options of a run came to."""

    hosts: Sequence[AnyHost]
    declared: bool
    has_failed: bool  # then no other host may take the place of the one that was meant

    @property
    def were_asked_for(self) -> bool:
        return bool(self.hosts) or self.declared or self.has_failed


def resolve_hosts(typed: str, session: Session) -> Sequence[AnyHost]:
    if os.path.isdir(typed):
        folder = absolute(typed)
        hosts = session.hosts_in(environment_at(folder, session.variables))
        return _require([host for host in hosts if host.folder == folder] or hosts, typed)
    if os.path.lexists(typed) and typed.endswith(".whl"):
        return _require(session.hosts_in_wheel(session.wheel(typed)), typed)
    if os.path.lexists(typed):
        from abicheck_ops.hosts.snapshot import Snapshot

        return Snapshot(typed).hosts
    return _releases(typed)


def resolve_one_host(typed: str | None, session: Session) -> AnyHost:
    """For commands that are about a single host. None is the active environment's."""
    if typed is None:
        environment = session.active_environment
        typed = environment.prefix or "the active environment"
        hosts = _require(session.hosts_in(environment), typed)
    elif typed == DECLARED:
        raise InputError(typed, "only `check` has a package to ask; name a release or a folder")
    else:
        hosts = resolve_hosts(typed, session)
    if len({host.framework for host in hosts}) > 1:
        folders = series((getattr(host, "folder", typed) for host in hosts), last="or")
        raise InputError(typed, f"it holds several frameworks; name one as the host: {folders}")
    if len(hosts) > 1:
        raise InputError(typed, f"it matches {len(hosts)} releases; name just one, with ==")
    return hosts[0]


def declared_hosts(declared: Sequence[Declared]) -> Sequence[AnyHost]:
    from abicheck_ops.hosts.catalog import catalog

    return [
        host
        for host in catalog().hosts
        if any(
            each.name == host.release[0] and each.versions.contains(host.release[1])
            for each in declared
        )
    ]


def not_catalogued(what: str, framework: Framework) -> str:
    from abicheck_ops.hosts.catalog import catalog

    why = f"there is no catalog of {framework.title} yet"
    if framework.is_catalogued:
        why = f"the catalog holds {catalog().describe(catalog().hosts)} for x86-64"
    return (
        f"{what} is not catalogued: {why}. Give --against its wheel or folder, "
        "or a file from `abicheck snapshot`"
    )


def _require(hosts: Sequence[AnyHost], typed: str) -> Sequence[AnyHost]:
    if not hosts:
        titles = series((each.title for each in FRAMEWORKS.values()), last="or")
        raise InputError(typed, f"it holds no {titles}")
    return hosts


def _releases(typed: str) -> Sequence[AnyHost]:
    from packaging.requirements import InvalidRequirement, Requirement

    from abicheck_ops.hosts.catalog import catalog

    forms = "a release is written as tensorflow==2.15.0, and a range as 'tensorflow>=2.13'"
    try:
        requirement = Requirement(typed.strip())
    except InvalidRequirement as error:
        hint = "" if "/" in typed else f", and it is not a release: {forms}"
        raise InputError(typed, f"no such file or folder{hint}") from error
    name = normalise(requirement.name)
    framework = next((f for f in FRAMEWORKS.values() if f.distributions.fullmatch(name)), None)
    if framework is None:
        names = {DECLARED, *(host.release[0] for host in catalog().hosts)}
        hint = f"; {forms}" if re.search(r"\d", name) else suggest(name, names)
        raise InputError(typed, f"no such file, folder or framework release{hint}")
    hosts = declared_hosts([Declared(name, requirement.specifier)])
    if not hosts:
        raise InputError(typed, not_catalogued("that release", framework))
    return hosts
