"""Turns the HOST of `--against` into builds."""

from __future__ import annotations

import re
from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement

from abicheck_ops.catalog.catalog import ARCHITECTURES
from abicheck_ops.catalog.lookup import Lookup
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.mounts import Place
from abicheck_ops.environments.stack import Libraries, Pin, Shelf, Stack, Target
from abicheck_ops.errors import InputError, collecting
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.snapshots import Snapshot, is_snapshot
from abicheck_ops.inputs import HowToRead, is_wheel_name
from abicheck_ops.packages.requirements import Declared
from abicheck_ops.phrases import series, suggest
from abicheck_ops.session import Session
from abicheck_ops.trials.hosts import NamedHosts, catalogued_builds, not_catalogued
from abicheck_ops.versions import normalise

DECLARED = "declared"


def named_hosts(options: Sequence[str], session: Session, how: HowToRead) -> NamedHosts:
    """`how` says which Python and processor to read a file of pins for."""
    builds: list[Build] = []
    errors: list[InputError] = []
    ranges: list[tuple[Framework, Declared]] = []
    per_processor: list[Build] = []
    for typed in dict.fromkeys(options):
        if typed == DECLARED:
            continue
        with collecting(errors, typed):
            named = _builds_named(typed, session, ranges, how)
            builds += named
            if len({build.architecture for build in named}) > 1:
                per_processor += named
    return NamedHosts(builds, DECLARED in options, errors, ranges, per_processor)


def one_build(typed: str | None, session: Session) -> Build:
    """For commands that are about a single build. None means the active environment's."""
    if typed is None:
        environment = session.environments.active
        typed = environment.prefix or "the active environment"
        builds = _at_least_one(session.builds.in_environment(environment), typed, session)
    elif typed == DECLARED:
        raise InputError(typed, "only `check` has a package to ask; name a release or a folder")
    else:
        builds = _builds_named(typed, session, [], HowToRead())
        machine = session.root.loader.architecture
        builds = [build for build in builds if build.architecture == machine] or builds
    if len(builds) == 1:
        return builds[0]
    folders = series((build.location or typed for build in builds), last="or")
    if len({build.framework for build in builds}) > 1:
        raise InputError(typed, f"it holds several frameworks; name one as the host: {folders}")
    if builds[0].folder:
        raise InputError(typed, f"it holds several builds; name one as the host: {folders}")
    raise InputError(typed, f"it matches {len(builds)} releases; name just one, with ==")


def _builds_named(
    typed: str, session: Session, ranges: list[tuple[Framework, Declared]], how: HowToRead
) -> Sequence[Build]:
    """If it is a range of releases, that is added to `ranges`."""
    root = session.root
    builds: list[Build] = []
    if places := session.inputs.mounts.places(typed):
        for place in places:
            for build in _in_root(place, session):
                build.location = place.labelled(place.finder.root.shown(build.folder))
                builds.append(build)
    elif root.is_folder(typed):
        builds = _in_folder(session.environments, typed, session)
    elif root.exists(typed):
        if not is_wheel_name(typed) and (pinned := _in_pins(typed, session, how)):
            return pinned
        if is_wheel_name(typed):
            wheel = session.inputs.read_wheel(typed, Shelf())
            builds = session.builds.in_environment(wheel.environment)
        else:
            builds = Snapshot(root, typed, session.frameworks).builds
        for build in builds:
            build.location = typed
    else:
        builds = _releases(typed, session, ranges)
    return _at_least_one(builds, typed, session)


def _in_pins(typed: str, session: Session, how: HowToRead) -> list[Build]:
    """Returns the builds that a file of pins installs, or none if it is another kind of file."""
    if is_snapshot(session.root, typed) or not session.inputs.is_named_like_pins(typed):
        return []
    found = session.inputs.read_pins(typed, how)
    assert found is not None
    builds: list[Build] = []
    for stack in found.stacks:
        lookup = Lookup(stack, session.catalog)
        builds += lookup.builds
        for libraries in stack.libraries[1:]:
            builds += session.builds.in_environment(libraries.environment)
        for entry in lookup.entries.values():
            if entry.framework and not entry.published:
                cause = f"the catalog cannot speak for {entry.pin} ({entry.pin.place})"
                raise InputError(typed, f"{cause}. Give --against its wheel or its folder")
    if found.unreadable:
        raise found.unreadable[0]
    return list(_at_least_one(list(dict.fromkeys(builds)), typed, session))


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
    by_folder: dict[str, Build] = {}
    for stack in session.inputs.search_root(place, HowToRead()).stacks:
        builds = session.builds.in_environment(stack.environment)
        if builds and stack.standing and stack.standing.is_default:
            return builds
        if stack.is_used:
            for build in builds:
                by_folder.setdefault(build.folder, build)
    return list(by_folder.values())


def _at_least_one(builds: Sequence[Build], typed: str, session: Session) -> Sequence[Build]:
    if not builds:
        titles = series((framework.title for framework in session.frameworks), last="or")
        raise InputError(typed, f"it holds no {titles}")
    return builds


def _releases(
    typed: str, session: Session, ranges: list[tuple[Framework, Declared]]
) -> list[Build]:
    catalog = session.catalog
    forms = "a release is written as tensorflow==2.15.0, and a range as 'tensorflow>=2.13'"
    try:
        requirement = Requirement(typed.strip())
    except InvalidRequirement as error:
        hint = "" if "/" in typed else f", and it is not a release: {forms}"
        raise InputError(typed, f"no such file or folder{hint}") from error
    wanted = Declared(normalise(requirement.name), requirement.specifier)
    framework = catalog.framework_named(wanted.name)
    if framework is None:
        names = [DECLARED]
        for known in session.frameworks:
            names += known.catalogued
        hint = f"; {forms}" if re.search(r"\d", wanted.name) else suggest(wanted.name, names)
        raise InputError(typed, f"no such file, folder or framework release{hint}")
    if catalog.remote:
        libraries = Libraries(session.environments.empty)
        pins = [Pin(wanted.name, wanted.versions)]
        stack = Stack(typed, libraries.target, [libraries], pins)
        if not catalog.remote.complete(stack).pins[0].release:
            catalog.remote.read_newest(pins[0], stack)
    builds = catalogued_builds([wanted], framework, catalog)
    release = Pin(wanted.name, wanted.versions).release
    for architecture in ARCHITECTURES if release and release.label else ():
        stored = catalog.stored_as(release, Target(architecture)) if release else None
        if release and (published := stored or catalog.find(release, architecture)):
            builds.append(catalog.build_of(release, published))
    if not builds:
        raise InputError(typed, not_catalogued("that release", wanted, framework, catalog))
    ranges.append((framework, wanted))
    return builds
