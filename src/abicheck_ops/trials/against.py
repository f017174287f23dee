"""Turns the HOST of `--against` into builds."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.environments.distributions import normalise
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.mounts import Place
from abicheck_ops.environments.paths import is_wheel_name
from abicheck_ops.errors import InputError, collecting
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.claim import minor_numbers
from abicheck_ops.phrases import series, suggest
from abicheck_ops.trials.session import Session

if TYPE_CHECKING:
    from abicheck_ops.packages.requirements import Declared

DECLARED = "declared"


class NamedBuilds(NamedTuple):
    """What all the `--against` options of a run came to."""

    builds: Sequence[Build]
    declared: bool  # whether one of them was `declared`
    errors: Sequence[InputError]
    ranges: Sequence[tuple[Framework, Declared]] = ()  # those that name catalogued releases
    unjudged: Collection[Framework] = ()  # those that a lock file pins, and the catalog lacks
    per_processor: Collection[Build] = ()  # those of an image for several processors

    @property
    def were_asked_for(self) -> bool:
        return bool(self.builds or self.declared or self.errors)


NO_BUILDS = NamedBuilds((), False, ())


def named_builds(options: Sequence[str], session: Session) -> NamedBuilds:
    builds: list[Build] = []
    errors: list[InputError] = []
    ranges: list[tuple[Framework, Declared]] = []
    per_processor: list[Build] = []
    for typed in dict.fromkeys(options):
        with collecting(errors, typed):
            named = [] if typed == DECLARED else _builds_named(typed, session, ranges)
            builds += named
            per_processor += named if len({build.architecture for build in named}) > 1 else []
    return NamedBuilds(builds, DECLARED in options, errors, ranges, (), per_processor)


def one_build(typed: str | None, session: Session) -> Build:
    """For commands that are about a single build. None means the active environment's."""
    if typed is None:
        environment = session.environments.active
        typed = environment.prefix or "the active environment"
        builds = _at_least_one(session.builds.in_environment(environment), typed, session)
    elif typed == DECLARED:
        raise InputError(typed, "only `check` has a package to ask; name a release or a folder")
    else:
        builds = _builds_named(typed, session, [])
        own = session.root.loader.architecture
        builds = [build for build in builds if build.architecture == own] or builds
    if len({build.framework for build in builds}) > 1:
        folders = series((build.location or typed for build in builds), last="or")
        raise InputError(typed, f"it holds several frameworks; name one as the host: {folders}")
    if len(builds) > 1 and builds[0].folder:
        folders = series((build.location for build in builds), last="or")
        raise InputError(typed, f"it holds several builds; name one as the host: {folders}")
    if len(builds) > 1:
        raise InputError(typed, f"it matches {len(builds)} releases; name just one, with ==")
    return builds[0]


def catalogued_builds(
    requirements: Sequence[Declared], framework: Framework, catalog: Catalog
) -> list[Build]:
    """The catalogued builds that meet any of these requirements, for every processor."""
    return [
        build
        for architecture in map(machine_number, ARCHITECTURES)
        for build in catalog.releases(framework, architecture).builds
        if any(name == build.name and build.version in span for name, span in requirements)
    ]


def not_catalogued(what: str, wanted: Declared, framework: Framework, catalog: Catalog) -> str:
    held = catalog.releases(framework, machine_number(ARCHITECTURES[0])).builds
    why = f"the catalog holds {catalog.describe(held)}"
    least = (bound.version for bound in wanted.versions if bound.operator[0] in "=>~")
    newer = (catalog.newest_before(wanted.name, version.rstrip(".*")) for version in least)
    if newest := next(filter(None, newer), None):
        why = f"it is newer than the catalog, which ends at {newest.version}, of {newest.date}"
    elif "+" in str(wanted.versions):
        why = "it is another build than PyPI's, which is the one that the catalog holds"
    elif nearest := _nearest(wanted, held):
        why = f"the nearest {'are' if nearest[1:] else 'is'} {series(nearest)}, and {why}"
    return (
        f"{what} is not catalogued: {why}. Give --against its wheel or folder, "
        "or a file from `abicheck snapshot`"
    )


def _nearest(wanted: Declared, builds: Sequence[Build]) -> list[str]:
    """The releases of the minor that a requirement names or, failing that, the ones beside it."""
    minors = [minor_numbers(bound.version) for bound in wanted.versions]
    named = [build for build in builds if build.name == wanted.name]
    if not named or len(minors) != 1 or not minors[0]:
        return []

    def distance(build: Build) -> list[int]:
        return [abs(its - own) for its, own in zip(minor_numbers(build.version), minors[0])]

    least = min(map(distance, named))
    return [build.pin for build in named if distance(build) == least]


def _builds_named(
    typed: str, session: Session, ranges: list[tuple[Framework, Declared]]
) -> Sequence[Build]:
    """If it is a range of releases, that is added to `ranges`."""
    root = session.root
    if places := session.inputs.mounts.places(typed):
        builds = []
        for place in places:
            for build in _in_root(place, session):
                build.location = place.labelled(place.finder.root.shown(build.folder))
                builds.append(build)
        return _at_least_one(builds, typed, session)
    if root.is_folder(typed):
        return _at_least_one(_in_folder(session.environments, typed, session), typed, session)
    if root.exists(typed) and is_wheel_name(typed):
        environment = session.inputs.read_wheel(typed).environment
        builds = session.builds.in_environment(environment)
        return _read_from(typed, _at_least_one(builds, typed, session))
    if root.exists(typed):
        from abicheck_ops.frameworks.snapshots import Snapshot  # With zipfile, 11 ms.

        return _read_from(typed, Snapshot(root, typed, session.frameworks).builds)
    return _releases(typed, session, ranges)


def _in_folder(finder: EnvironmentFinder, typed: str, session: Session) -> list[Build]:
    folder = finder.root.absolute(typed)
    builds = session.builds.in_environment(finder.at(folder))
    return [build for build in builds if build.folder == folder] or builds


def _in_root(place: Place, session: Session) -> list[Build]:
    """The builds that `python` imports or, if there are none, those of each used environment."""
    root = place.finder.root
    if what := root.loader.unmodelled:
        raise InputError(place.label, f"it is for {what}, which abicheck does not model")
    if root.absolute(place.inside) != "/":
        if not root.is_folder(place.inside):
            raise InputError(root.shown(place.inside), "no such folder")
        return _in_folder(place.finder, place.inside, session)
    builds: dict[str, Build] = {}
    for source in session.inputs.search_root(place, False, session.header_folders).inputs:
        own = session.builds.in_environment(source.environment)
        if own and source.standing and source.standing.is_default:
            return own
        if source.standing and source.standing.is_used:
            builds = {**{build.folder: build for build in own}, **builds}
    return list(builds.values())


def _read_from(path: str, builds: Sequence[Build]) -> Sequence[Build]:
    for build in builds:
        build.location = path
    return builds


def _at_least_one(builds: Sequence[Build], typed: str, session: Session) -> Sequence[Build]:
    if not builds:
        titles = series((framework.title for framework in session.frameworks), last="or")
        raise InputError(typed, f"it holds no {titles}")
    return builds


def _releases(
    typed: str, session: Session, ranges: list[tuple[Framework, Declared]]
) -> Sequence[Build]:
    # packaging's parser of requirements takes 25 ms to import.
    from packaging.requirements import InvalidRequirement, Requirement

    from abicheck_ops.packages.requirements import Declared

    catalog = session.catalog
    forms = "a release is written as tensorflow==2.15.0, and a range as 'tensorflow>=2.13'"
    try:
        requirement = Requirement(typed.strip())
    except InvalidRequirement as error:
        hint = "" if "/" in typed else f", and it is not a release: {forms}"
        raise InputError(typed, f"no such file or folder{hint}") from error
    name = normalise(requirement.name)
    for framework in session.frameworks:
        if framework.distributions.fullmatch(name):
            wanted = Declared(name, requirement.specifier)
            builds = catalogued_builds([wanted], framework, catalog)
            if not builds:
                raise InputError(typed, not_catalogued("that release", wanted, framework, catalog))
            ranges.append((framework, wanted))
            return builds
    names = {DECLARED, *(name for framework in session.frameworks for name in framework.catalogued)}
    hint = f"; {forms}" if re.search(r"\d", name) else suggest(name, names)
    raise InputError(typed, f"no such file, folder or framework release{hint}")
