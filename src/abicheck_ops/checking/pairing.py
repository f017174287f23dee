"""Decides which hosts each library of a target is checked against."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from abicheck_ops.checking.against import NamedHosts, declared_hosts, not_catalogued
from abicheck_ops.checking.discovery import brings_its_own_framework
from abicheck_ops.checking.hosting import AnyHost
from abicheck_ops.checking.session import Session
from abicheck_ops.checking.stage import Stage
from abicheck_ops.diagnose.evidence import Subject
from abicheck_ops.errors import InputError
from abicheck_ops.hosts.framework import Framework
from abicheck_ops.loader.machine import architecture_name

if TYPE_CHECKING:
    from abicheck_ops.inputs.owners import Owner


@dataclass
class Pairing:
    work: dict[AnyHost | None, list[Subject]] = field(default_factory=dict)
    hostless: dict[Framework, list[Subject]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # why some hosts could not be had


def pair(subjects: Sequence[Subject], named: NamedHosts, stage: Stage, session: Session) -> Pairing:
    """Op libraries go to the hosts of their framework, and other libraries follow."""
    around = session.hosts_in(stage.target.environment)
    pairing = Pairing({host: [] for host in (named.hosts if named.were_asked_for else around)})
    others = [each for each in subjects if not each.op_of]
    for framework in dict.fromkeys(each.op_of for each in subjects if each.op_of):
        packages: dict[Owner, list[Subject]] = {}
        for subject in subjects:
            if subject.op_of is framework:
                packages.setdefault(subject.owner, []).append(subject)
        for owner, ops in packages.items():
            hosts = _hosts_for(owner, framework, named, stage, session, pairing.problems)
            for host in hosts:
                pairing.work.setdefault(host, []).extend(ops)
            for subject in [] if hosts else ops:
                if brings_its_own_framework(subject):
                    others.append(subject._replace(op_of=None))
                else:
                    pairing.hostless.setdefault(framework, []).append(subject)

    present = [host for host in pairing.work if host]
    of_package = {each.owner: each.op_of for each in subjects if each.op_of}
    for subject in others:
        preferred = (
            subject.part_of,
            of_package.get(subject.owner),
            *(h.framework for h in present),
        )
        choices = ([host for host in present if host.framework is each] for each in preferred)
        chosen: Sequence[AnyHost | None] = next(filter(None, choices), ())
        for each in chosen or [None]:
            pairing.work.setdefault(each, []).append(subject)
    if not pairing.work and not subjects and not named.has_failed:
        pairing.work[None] = []
    return pairing


def _hosts_for(
    owner: Owner,
    framework: Framework,
    named: NamedHosts,
    stage: Stage,
    session: Session,
    problems: list[str],
) -> list[AnyHost]:
    def fitting(hosts: Sequence[AnyHost]) -> list[AnyHost]:
        return [host for host in dict.fromkeys(hosts) if host.framework is framework]

    hosts = fitting(named.hosts)
    if named.declared:
        return fitting([*hosts, *_declared(owner, framework, stage, problems)])
    if hosts or named.has_failed:
        return hosts
    if hosts := fitting(session.hosts_in(stage.target.environment)):
        return hosts
    if stage.target.wheel:
        beside = [host for wheel in stage.beside for host in session.hosts_in_wheel(wheel)]
        if framework.is_catalogued and stage.claim(owner, framework).declared:
            uncatalogued: list[str] = []
            hosts = [*_declared(owner, framework, stage, uncatalogued)] or fitting(beside)
            problems += [] if hosts else uncatalogued
            return hosts
        if hosts := fitting(beside):
            return hosts
    try:
        return fitting(session.hosts_in(session.active_environment))
    except InputError:
        return []  # No environment is active, which `no-host` goes on to say.


def _declared(
    owner: Owner, framework: Framework, stage: Stage, problems: list[str]
) -> Sequence[AnyHost]:
    """Each catalogued release that a package's own metadata admits."""
    declared = stage.claim(owner, framework).declared
    if not declared:
        problems.append(f"{owner} declares no {framework.title}; name a host with --against")
        return []
    architecture = architecture_name(stage.architecture)
    hosts = declared_hosts(declared) if architecture == "x86_64" else []
    if not hosts:
        wanted = f"{owner} asks for {declared[0]} on {architecture}, which"
        problems.append(not_catalogued(wanted, framework))
    return hosts
