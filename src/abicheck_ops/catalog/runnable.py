"""Whether a published release suits `--gpu` and `--driver`, from the catalog's index alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.frameworks.build import Build
from abicheck_ops.gpu.compatibility import has_error
from abicheck_ops.gpu.device_code import stored_kernels
from abicheck_ops.gpu.hardware import Hardware

if TYPE_CHECKING:
    from abicheck_ops.catalog.published import Published


def build_runs(build: Build, hardware: Hardware) -> bool:
    """With a GPU, a build for the CPU alone will not do."""
    kernels = build.kernels if hardware else None
    if kernels is None:
        return True
    uses_gpu = bool(kernels.libraries) or not hardware.gpus
    return uses_gpu and not has_error(kernels, hardware, is_framework=True)


def release_runs(release: Published, hardware: Hardware, catalog: Catalog) -> bool:
    """For an op package."""
    is_add_on = catalog.known_package(release.name).kernels_are_add_ons
    return not (hardware and has_error(stored_kernels(release.kernels), hardware, False, is_add_on))
