"""The distributions that an installed one requires, and which of them should supply a library."""

from __future__ import annotations

import re

from packaging.requirements import Requirement

from abicheck_ops.inputs.distributions import Distribution, normalise
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.packages.requirements import Declared, marker_values, parse_requirement
from abicheck_ops.root.architectures import architecture_name

# NVIDIA names a wheel for its library, except for these.
_COMPONENTS = {"cudart": "cuda-runtime", "nvtoolsext": "nvtx", "cublaslt": "cublas"}


def required_by(distribution: Distribution, environment: Environment) -> dict[str, Declared]:
    """Its requirements, and those of the extras that it asks for, as in `cuda-toolkit[cublas]`."""
    architecture = architecture_name(environment.root.loader.architecture)
    markers = next(marker_values(architecture, list(filter(None, [environment.python]))))
    required: dict[str, Declared] = {}
    waiting = [(distribution, {""})]
    for requirer, extras in waiting:
        for requirement in filter(None, map(parse_requirement, requirer.requirements)):
            name = normalise(requirement.name)
            if name not in required and _applies(requirement, markers, extras):
                required[name] = Declared(name, requirement.specifier)
                if requirement.extras and (installed := environment.distribution(name)):
                    waiting.append((installed, requirement.extras))
    return required


def supplier_of(soname: str, required: dict[str, Declared]) -> Declared | None:
    """The requirement that is named for a library, as nvidia-nccl-cu12 is for libnccl.so.2."""
    stem = library_stem(soname)
    component = re.compile(rf"(^|-){re.escape(_COMPONENTS.get(stem, stem))}(-|$)")
    return next((required[name] for name in required if component.search(name)), None)


def library_stem(soname: str) -> str:
    return re.sub(r"^lib|[-_.].*", "", soname).lower()


def _applies(requirement: Requirement, markers: dict[str, str], extras: set[str]) -> bool:
    marker = requirement.marker
    try:
        return marker is None or any(marker.evaluate({**markers, "extra": e}) for e in extras)
    except (ValueError, KeyError, RecursionError):
        return False
