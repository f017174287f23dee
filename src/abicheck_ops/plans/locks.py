"""The Situation of a requirements file or a lock file. An exact pin may change; a range may not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.catalog.runnable import release_runs
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.gpus import GpuTrouble
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.packages.claim import minor_of
from abicheck_ops.pins.lock import Pin
from abicheck_ops.plans.situation import Dependant, Group, Member, Origin, Situation
from abicheck_ops.plans.triage import Checked, Triage, triage
from abicheck_ops.result import Package
from abicheck_ops.trials.gaps import Gap
from abicheck_ops.trials.pinning import Pinned

_OTHER_BUILDS = (Gap.OTHER_BUILD, Gap.OTHER_INDEX)


def of_lock(
    label: str, pinned: Pinned, checked: Sequence[Checked], hardware: Hardware, catalog: Catalog
) -> Situation:
    answered = [
        found for it in checked for found in triage(it.checkup.findings, it.advice).answered
    ]
    errors = (found for it in checked for found in it.advice if found.severity == "error")
    unfit = [found for found in errors if not found.libraries and found not in answered]
    troubled = {it.package.name for it in answered if it.package and it.code is not Code.NUMPY_ABI}
    gaps = {it.pin.name: it.gap for it in pinned.unjudged if it.gap is not Gap.OTHER_PYTHON}
    trials = (trial for it in checked for trial, _ in it.checkup.trials)
    tried = {(it.framework, it.package.release.name) for it in trials if it.package.release}
    groups = []
    for framework in catalog.frameworks:
        group = _group(framework, pinned, gaps, catalog)
        for name, pin in pinned.pins.items():
            is_tried = (framework, name) in tried
            is_its = catalog.known_package(name).framework == framework.key
            if is_tried or (is_its and all(name != other for _, other in tried)):
                member = _member(pin, gaps.get(name), group.current, pinned, catalog)
                # Where either is another build than PyPI's, PyPI's stand for them.
                is_judged = is_tried and group.current in pinned.builds
                release = pinned.releases.get(name)
                if _lacks_wheel(release, pinned):
                    member.fits, is_judged = lambda build: False, False
                elif release and not release_runs(release, hardware, catalog):
                    member.fits = lambda build: False
                member.works = group.current is not None and (
                    name not in troubled if is_judged else member.fits(group.current)
                )
                group.members.append(member)
        names = (group.name, *framework.catalogued, *(member.name for member in group.members))
        group.is_upset = any(it.package and it.package.name in names for it in answered)
        own = [it for it in answered if it.package and it.package.name == group.name]
        group.must_move |= Triage(answered=own).needs_other_kernels
        group.stuck = next(
            (
                it
                for it in unfit
                if isinstance(it.evidence, GpuTrouble) and it.evidence.build is group.current
            ),
            None,
        )
        if group.place or group.members:
            groups.append(group)
    python, architecture, is_stated = pinned.target
    return Situation(
        label,
        groups,
        architecture,
        python if is_stated or _all_install_on(python, pinned) else None,
        versions=pinned.versions,
        dependants=lambda: [Dependant(Package(label, ""), pinned.other_ranges)],
        findings=answered,
        relock=pinned.relock,
        hardware=hardware,
    )


def _lacks_wheel(release: Published | None, pinned: Pinned) -> bool:
    python, _, is_stated = pinned.target
    return is_stated and release is not None and not release.has_wheel_for([python])


def _all_install_on(python: str, pinned: Pinned) -> bool:
    """If they do not, the file is plainly not for the active Python."""
    return all(release.has_wheel_for([python]) for release in pinned.releases.values())


def _group(
    framework: Framework, pinned: Pinned, gaps: Mapping[str, Gap], catalog: Catalog
) -> Group:
    own = [pin for name, pin in pinned.pins.items() if framework.distributions.fullmatch(name)]
    if not own:
        return Group(framework, [], name=framework.module)
    # Of two, the one that op packages require stays.
    pin, *rivals = sorted(own, key=lambda pin: pin.name != framework.module)
    gap, release = gaps.get(pin.name), _release_of(pin, pinned, catalog)
    releases = catalog.releases(framework, machine_number(pinned.target.architecture))
    current = next((build for build, its in releases.published.items() if its is release), None)
    return Group(
        framework,
        [],
        current,
        Origin.OTHER_INDEX if gap in _OTHER_BUILDS else Origin.PYPI,
        pin.name,
        None if current else pin.versions,
        place=str(pin.place),
        version=pin.version,
        rivals=[(rival.name, str(rival.place)) for rival in rivals],
        must_move=_lacks_wheel(release, pinned),
        accepts=lambda release: current is not None and release.suits(current),
        is_unknown=current is None and gap is not Gap.RANGE,
    )


def _member(
    pin: Pin, gap: Gap | None, current: Build | None, pinned: Pinned, catalog: Catalog
) -> Member:
    place, release = str(pin.place), _release_of(pin, pinned, catalog)
    if gap is Gap.RANGE:
        return Member(pin.name, allowed=pin.versions, place=place)
    if release is None or not release.has_ops or gap not in (None, *_OTHER_BUILDS):
        # One with no ops, or that is built at install time, holds nothing back. Of any other, all
        # that can be assumed is that it was meant for the pinned framework.
        is_free = gap in (None, Gap.SOURCE_ONLY, Gap.BUILT_FROM_SOURCE)

        origin = Origin.FILES if is_free or gap is Gap.URL else Origin.PYPI

        def fits(build: Build) -> bool:
            return (
                is_free or current is None or minor_of(build.version) == minor_of(current.version)
            )

        return Member(pin.name, pin.version, origin, fits=fits, place=place, is_judged=not gap)
    return Member(
        pin.name,
        pin.version,
        Origin.OTHER_INDEX if gap else Origin.PYPI,
        requires=release.requires,
        fits=release.suits,
        numpy=lambda: release.numpy,
        place=place,
    )


def _release_of(pin: Pin, pinned: Pinned, catalog: Catalog) -> Published | None:
    key = pin.version and (pin.version.partition("+")[0], pinned.target.architecture)
    public = (it for it in catalog.published(pin.name) if (it.version, it.architecture) == key)
    return pinned.releases.get(pin.name) or next(public, None)
