"""Decides which system a target's libraries are loaded on, and keeps hosts once started."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from abicheck_ops.checking.hosting import AnyHost, architecture_of, start, start_python
from abicheck_ops.diagnose.evidence import Running
from abicheck_ops.hosts.claims import Claim, Platform, read_claim
from abicheck_ops.hosts.framework import Framework
from abicheck_ops.hosts.installed import InstalledHost
from abicheck_ops.inputs.owners import Owner
from abicheck_ops.inputs.targets import Target
from abicheck_ops.loader.machine import Machine, architecture_name, machine_number
from abicheck_ops.loader.system import System, WheelSystem

if TYPE_CHECKING:
    from abicheck_ops.inputs.wheels import Wheel


class Stage:
    """Where one target meets its hosts. `wheels` are all those of the run."""

    def __init__(self, target: Target, machine: Machine, wheels: Sequence[Wheel] = ()) -> None:
        self.target = target
        self._machine = machine
        wheel = target.wheel
        self.beside = [other for other in wheels if wheel and wheel.installs_beside(other)]
        self._claims: dict[tuple[Owner, Framework], Claim] = {}
        self._systems: dict[tuple[int, tuple[str, ...]], System] = {}
        self._running: dict[AnyHost | None, tuple[Running, System]] = {}

    @property
    def architecture(self) -> int:
        """That of the wheel, else of this machine."""
        wheel = self.target.wheel
        named = wheel.architecture if wheel else None
        return machine_number(named or self._machine.architecture)

    def claim(self, owner: Owner, framework: Framework) -> Claim:
        if (owner, framework) not in self._claims:
            wheel = self.target.wheel
            python = wheel.python if wheel else self.target.environment.python
            platform = Platform(architecture_name(self.architecture), python)
            self._claims[owner, framework] = read_claim(owner, framework, platform)
        return self._claims[owner, framework]

    def meet(self, host: AnyHost | None) -> tuple[Running, System]:
        """The started host, and the system on which the target's libraries are looked for."""
        if host not in self._running:
            self._running[host] = self._meet(host)
        return self._running[host]

    def _meet(self, host: AnyHost | None) -> tuple[Running, System]:
        if host is None:
            system = self._system(self.architecture, ())
            return start_python(self.target.environment, system), system
        architecture = architecture_of(host, self._machine)
        if not isinstance(host, InstalledHost):
            system = self._system(architecture, ())
            return start(host, system), system
        sites = tuple(root.folder for root in host.environment.roots if root.is_site)
        system = self._system(architecture, sites)
        # An installed host starts on this machine as it is, whatever the wheel may rely on.
        is_apart = self.target.wheel is not None and not host.from_wheel
        return start(host, System(self._machine, architecture) if is_apart else system), system

    def _system(self, architecture: int, host_sites: tuple[str, ...]) -> System:
        key = (architecture, host_sites)
        if key not in self._systems:
            if wheel := self.target.wheel:
                others = {other.name: other.site for other in self.beside}
                sites = [wheel.site, *others.values(), *host_sites]
                self._systems[key] = WheelSystem(self._machine, architecture, sites, wheel.glibc)
            else:
                self._systems[key] = System(self._machine, architecture)
        return self._systems[key]
