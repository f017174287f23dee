"""Where an installed framework or op package came from."""

from __future__ import annotations

from abicheck_ops.advice.supply import is_public
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.environments.distributions import direct_source
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.plans.situation import Origin


def origin_of_build(build: Build) -> Origin:
    distribution = build.distribution
    if build.origin == "conda":
        return Origin.CONDA
    if distribution is None:
        return Origin.FILES
    # PyPI's torch for x86-64 is always a CUDA build, whatever the version of a CPU one says.
    is_variant = (
        build.framework.variant_index is not None
        and build.host.accelerator != "cuda"
        and architecture_name(build.architecture) == "x86_64"
    )
    source = direct_source(distribution)
    is_other = "+" in build.version or is_variant or (source and "manylinux" not in source.url)
    is_catalogued = build.name in build.framework.catalogued
    return Origin.PYPI if is_catalogued and not is_other else Origin.OTHER_INDEX


def origin_of_package(package: OpPackage, can_be_rebuilt: bool, catalog: Catalog) -> Origin:
    distribution = package.distribution
    if distribution is None:
        return Origin.FILES
    if distribution.installer == "conda":
        return Origin.CONDA
    if can_be_rebuilt:
        return Origin.SOURCE
    if not is_public(distribution.package.name, catalog):
        return Origin.FILES
    return Origin.OTHER_INDEX if "+" in distribution.package.version else Origin.PYPI
