"""Chooses among the builds of one release of a framework, which differ in their device.

A plan keeps the device that the user chose, or the nearest that the release has. It takes another
only if that one cannot use the GPU or its driver, or if an op package needs it.
"""

from __future__ import annotations

from abicheck_ops.catalog.builds import CataloguedBuilds
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.frameworks.build import Build
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.solve.problem import Group, build_runs
from abicheck_ops.versions import minor_numbers, variant_in


class OtherBuilds:
    def __init__(
        self, group: Group, catalogued: CataloguedBuilds, hardware: Hardware, catalog: Catalog
    ) -> None:
        self.variants = catalog.variants(group.framework)
        self._group = group
        self._catalogued = catalogued
        self._hardware = hardware
        self._catalog = catalog

    def of(self, twin: Build) -> list[Build]:
        """Returns those worth trying in place of the current one, given PyPI's of the release."""
        group, current = self._group, self._group.current
        is_same_release = current is not None and self._catalog.twin_of(current) is twin
        if not group.has_known_source:  # Nothing is known of the device code that it would have.
            return [] if is_same_release or self._gives_up_gpu(twin) else [twin]
        if is_same_release:
            return self._for_other_devices(twin)
        alike = [twin]
        if group.label:
            alike = [self._on_index(twin, label) for label in self._labels_like_current(twin)]
        for build in alike:
            if build_runs(build, self._hardware) and not self._gives_up_gpu(build):
                return [build]
        return self._for_hardware(twin)

    def _gives_up_gpu(self, build: Build) -> bool:
        """A build for the CPU alone suits any driver, but is no answer."""
        current = self._group.current
        return bool(self._hardware and current and _has_cuda(current) and not _has_cuda(build))

    def _on_index(self, twin: Build, label: str) -> Build:
        published = self._catalogued.published[twin]
        return self._catalog.build_of(self.variants.release_of(published, label), published)

    def _labels(self, twin: Build, accelerator: str) -> list[str]:
        labels = self.variants.labels_of(self._catalogued.published[twin])
        return [label for label in labels if variant_in(label).accelerator == accelerator]

    def _labels_like_current(self, twin: Build) -> list[str]:
        current = variant_in(self._group.label)

        def distance(label: str) -> list[int]:
            pairs = zip(minor_numbers(variant_in(label).toolkit), minor_numbers(current.toolkit))
            return [abs(new - old) for new, old in pairs]

        return sorted(self._labels(twin, current.accelerator), key=distance)

    def _for_other_devices(self, twin: Build) -> list[Build]:
        """PyPI's op packages are built for the device that PyPI's framework is for."""
        label = self.variants.label_on_pypi(self._catalogued.published[twin])
        builds = self._for_hardware(twin) if self._group.unfit else []
        if self._group.label not in ("", label) and label in self._labels(twin, "cuda"):
            like_pypi = self._on_index(twin, label)
            if build_runs(like_pypi, self._hardware):
                builds.insert(0, like_pypi)
        return list(dict.fromkeys(builds))

    def _for_hardware(self, twin: Build) -> list[Build]:
        """Returns the build for the newest major version of CUDA that runs, if there is one.

        Of its minor versions, the earliest has code for the most GPUs of the past, and asks least
        of the driver.
        """

        def preference(label: str) -> tuple[int, str]:
            return -int(variant_in(label).cuda_major), label

        for label in sorted(self._labels(twin, "cuda"), key=preference) if self._hardware else ():
            similar = self._catalogued.nearest_for(twin, variant_in(label))
            build = self._on_index(twin, label)
            if similar and build is not self._group.current and build_runs(similar, self._hardware):
                return [build]
        return []


def _has_cuda(build: Build) -> bool:
    return bool(build.kernels and (build.kernels.libraries or build.kernels.cuda))
