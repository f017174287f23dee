"""What to install or rebuild, for a failure in a log. The solver chooses every version."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops.abi.spelling import string_abi
from abicheck_ops.catalog.published import Published
from abicheck_ops.catalog.supply import Supply
from abicheck_ops.catalog.wheel_names import wheel_to_look_for
from abicheck_ops.environments.installers import Installer
from abicheck_ops.environments.stack import Pin
from abicheck_ops.explanations.case import Case, Reading
from abicheck_ops.frameworks.build import Build
from abicheck_ops.result import Fix
from abicheck_ops.solve.goal import Goal
from abicheck_ops.solve.plan import Move, Plan
from abicheck_ops.solve.solver import reinstall_command
from abicheck_ops.versions import Channel, Release, only

_NEAR = 3  # minor releases of a framework


def matching(case: Case) -> Reading:
    """Gives versions for a package in the catalog, and the way to a fitting build for any other."""
    if case.message.library and case.is_frameworks_own:
        text = f"reinstall {case.title}, and the versions of the libraries that it was built with"
        return Reading((), [Fix(text)])
    if not (case.published and case.builds):
        return Reading(list(_what_a_check_finds(case)), list(_outside_the_catalog(case)))
    host, release = case.host, case.release
    if host and release and any(map(release.goes_with, host.builds)):
        if case.finding:  # The releases agree, so it is their builds that do not.
            return Reading(list(_what_a_check_finds(case)), list(_other_versions(case)))
        sentence = (
            f"On Linux, PyPI's {release.release} works with PyPI's {host.builds[-1]}. So most "
            "likely one of the two that were loaded is another build, such as conda's, or one for "
            "another device."
        )
        again = reinstall(case, "install both again, from one place", release)
        return Reading([sentence] if case.is_on_linux else [], [again])
    fixes = list(_other_versions(case))
    if not fixes or not case.is_installed or (host and not host.builds):
        fixes.append(rebuild(case))
    return Reading(list(_what_fits(case)), fixes)


def _what_a_check_finds(case: Case) -> Iterator[str]:
    if case.finding:
        wording = case.finding.wording()
        yield f"By the versions in the log, {wording.headline}."
        yield from wording.explanation[:2]
    elif case.installed and not case.is_frameworks_own:
        yield f"The log shows {case.installed}, whose libraries are not in the catalog."


def _outside_the_catalog(case: Case) -> Iterator[Fix]:
    """The log cannot say which of its releases fits, but `--fetch` can."""
    host, known = case.host, case.catalog.known_package(case.package or "")
    if known.wheels == "unread" and known.links_framework and case.framework and case.is_on_linux:
        text = (
            f"install the release of {case.package} that was made for "
            f"{host or f'the installed {case.title}'}; in that environment, this finds it"
        )
        yield Fix(text, "abicheck plan --fetch")
    else:
        yield rebuild(case)
    if host and host.builds and case.is_on_linux:
        variant = host.shown.variant if host.shown.label else host.builds[-1].variant
        version = case.installed.public if case.installed else ""
        variant = variant._replace(cxx11_abi=host.cxx11_abi)
        if where := wheel_to_look_for(known, version, host.release, variant):
            yield Fix(where)
    # A symbol with a string in it may be missing for its string ABI alone, whatever the release.
    tells_the_release = case.exporters and not string_abi(case.message.symbol or "")
    may_be_installed = host.builds if host else case.builds
    is_package = case.module and case.is_installed
    if is_package and tells_the_release and not set(may_be_installed) <= set(case.exporters):
        among = case.catalog.describe(case.exporters)
        yield Fix(f"keep {case.who}, and install the {case.title} for it, one of {among}")


def _other_versions(case: Case) -> Iterator[Fix]:
    host, package = case.host, case.package
    assert package is not None
    if host and not host.builds:
        yield Fix(f"keep {host}, and install the {package} made for it, from the same source")
    elif host is None and case.release is None:
        text = f"keep your {case.title}, and look up the {package} for it"
        yield Fix(text, f"abicheck catalog {package}")
        if not _narrows_the_versions(case):
            return
    # A release that failed on this very host is no cure, whatever it does on PyPI's.
    goal = Goal() if case.finding else Goal(replace=frozenset([package]))
    plan = None
    if case.release is None and not (host and host.builds):
        plan = case.solve([likely_releases(case)], goal)
    plan = plan or case.solve([], goal)
    for way in (plan, plan.alternative) if plan else ():
        if way and way.solutions[0].choice_for(package):
            yield _fix_for(case, way)


def _narrows_the_versions(case: Case) -> bool:
    """Whether a log with no versions says enough to advise a pair that is near the user's own.

    It does if few releases can have failed so, or if the package has stopped following the
    framework, so that its last pair is the best that there is.
    """
    suspects = case.suspects or case.published
    minors = {build.release.minor for build in _fitting(case, suspects)}
    recent = list(dict.fromkeys(build.release.minor for build in case.builds))[-_NEAR:]
    has_stopped = case.published[-1] in suspects and minors.isdisjoint(recent)
    return has_stopped or len(minors) <= _NEAR


def likely_releases(case: Case) -> Pin:
    """Returns a pin for the release that the log shows, or for those that need what is missing."""
    assert case.package is not None
    likely = [case.release] if case.release else case.suspects or case.published
    every = [published.version for published in case.published]
    return Pin(case.package, only([published.version for published in likely], every))


def among_builds(case: Case, builds: Sequence[Build]) -> Pin:
    every = [build.version for build in case.builds]
    return Pin(case.builds[0].name, only([build.version for build in builds], every))


def _fix_for(case: Case, plan: Plan) -> Fix:
    solution, host = plan.solutions[0], case.host
    choice = solution.choice_for(case.package or "")
    assert choice is not None
    if choice.move is Move.REMOVE:
        return offer(
            case, f"uninstall {case.package}, which {solution.release} does not need", plan
        )
    if solution.moves_framework and choice.move is Move.KEEP:
        return offer(case, f"keep {choice.release}, and install the {case.title} for it", plan)
    if solution.moves_framework:
        return offer(case, "install a pair that works together", plan)
    if plan.commands and not choice.is_from_elsewhere:
        text = f"keep {host}, and install the {case.package} for it"
        return Fix(text, " && ".join(plan.commands))
    place = "conda channel" if solution.group.channel is Channel.CONDA else "index"
    release = choice.published.release if choice.published else choice.release
    return Fix(f"keep {host}, and install {release} from the same {place}, if that has it")


def offer(case: Case, text: str, plan: Plan) -> Fix:
    """A framework from an unknown place gets no command, since that would put PyPI's over it."""
    solution, host = plan.solutions[0], case.host
    has_index = host and host.release.label and solution.group.has_known_source and plan.commands
    if host is None or host.is_from_pypi or has_index:
        return Fix(text, " && ".join(plan.commands))
    choice = solution.choice_for(case.package or "")
    return _from_elsewhere(solution.build, str(choice.release) if choice else None)


def reinstall(case: Case, text: str, release: Published | None = None) -> Fix:
    """Gets the host that the log shows again, perhaps with a release of the package."""
    host = case.host
    assert host is not None
    if not host.is_from_pypi:
        return _from_elsewhere(host.builds[-1], str(release.release) if release else None)
    both = list(filter(None, [case.host_on_pypi, release]))
    return Fix(text, reinstall_command(both, case.log.stack.target, case.catalog))


def install_build(case: Case, text: str, wanted: Release) -> Fix:
    """Gets the very build of the framework that a package's own message asks for."""
    assert case.framework is not None
    is_conda = case.host is not None and case.host.release.channel is Channel.CONDA
    index = case.catalog.variants(case.framework).index_of(wanted)
    is_published = any(build.release.minor == wanted.minor for build in case.builds)
    if is_conda or not is_published or (wanted.label and not index):
        return Fix(f"{text}, which is {wanted}")
    requirement = f"{wanted.pin}.*" if wanted.public == wanted.minor else wanted.pin
    return Fix(text, Installer().install(*(["--index-url", index] if index else []), requirement))


def _from_elsewhere(build: Build, package: str | None) -> Fix:
    both = f" and {package}, both" if package else ","
    release = f"{build.name} {build.release.public}"
    device = build.variant.device if build.twin else "your device"
    return Fix(f"install {release}{both} from an index or conda channel that builds for {device}")


def rebuild(case: Case) -> Fix:
    host = f"the installed {case.title.removeprefix('the ')}"
    text = f"rebuild {case.who} against {host}"
    if command := rebuild_command(case):
        return Fix(f"{text}, or install a wheel of it made for that very build", command)
    if case.message.library and case.is_installed:
        # A log does not say whether it came as a wheel, and many packages have no other form.
        return Fix(
            f"install a build of {case.who} that was made for {host}, from where it came from; "
            "if you have its source, build a fresh copy with --no-build-isolation --no-cache-dir"
        )
    return Fix(f"{text}, from a clean build folder, with these flags", "abicheck flags")


def rebuild_command(case: Case) -> str | None:
    """There is one only for a package that PyPI is known to have as source."""
    if case.package is None:
        return None
    shown = case.shown.versions.get(case.package)
    supply = Supply(Installer(), case.framework, case.catalog)
    return supply.rebuild_public(case.package, shown.text if shown else None)


def _fitting(case: Case, releases: Sequence[Published]) -> list[Build]:
    return [build for build in case.builds if any(it.suits(build) for it in releases)]


def _what_fits(case: Case) -> Iterator[str]:
    releases = [case.release] if case.release else case.suspects
    lacks_host = case.host and not case.host.builds
    lacks_release = case.package in case.shown.versions and not case.release
    if not releases or lacks_host or lacks_release:
        return
    fits = case.catalog.describe(_fitting(case, releases)) or "no catalogued release"
    if case.release:
        yield f"The log shows {case.release.release}, which fits {fits}."
    else:
        verb = "needs it, and fits" if len(releases) == 1 else "need it, and between them fit"
        yield f"In the catalog, {case.describe(releases)} {verb} {fits}."
