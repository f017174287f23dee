"""What to install, or to rebuild, when an op package does not match its framework."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops.advice.installer import Installer
from abicheck_ops.advice.supply import Supply
from abicheck_ops.catalog.published import Published
from abicheck_ops.frameworks.build import Build
from abicheck_ops.logs.case import Case, Reading, ShownHost
from abicheck_ops.packages.claim import name_and_range
from abicheck_ops.packages.requirements import applicable
from abicheck_ops.result import Fix


def matching(case: Case) -> Reading:
    """Versions for a package in the catalog, and a rebuild for any other."""
    if case.message.library and case.is_frameworks_own:
        text = f"reinstall {case.title}, and the versions of the libraries that it was built with"
        return Reading((), [Fix(text)])
    if not (case.published and case.builds):
        return Reading((), [rebuild(case)])
    host, release = case.host, case.release
    if host and release and any(release.goes_with(build) for build in host.builds):
        return _same_builds(case, host.builds[-1], release)
    fixes = list(dict.fromkeys(_pairs(case)))
    fixes += [rebuild(case)] * (
        not fixes or not case.is_installed or bool(host and not host.builds)
    )
    return Reading(list(_what_fits(case)), fixes)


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
    """Only for a package that PyPI is known to have as source."""
    if case.package is None:
        return None
    stated = case.shown.versions.get(case.package)
    supply = Supply(Installer(), case.framework, case.catalog)
    return supply.rebuild_public(case.package, stated.version if stated else None)


def offer(
    case: Case, text: str, build: Build, release: Published | None = None, again: bool = False
) -> Fix:
    """A framework from elsewhere gets no command, since that would put PyPI's over it."""
    if case.host is None or case.host.is_from_pypi:
        return Fix(text, _command(case, build, release, again))
    both = f" and {release.package}, both" if release else ","
    return Fix(f"install {build}{both} from an index or conda channel that builds for your device")


def _command(case: Case, build: Build, release: Published | None, again: bool) -> str:
    """With the bounds that the binaries need and their metadata omits."""
    assert case.releases is not None
    both = [case.releases.published[build], *filter(None, [release])]
    bounds = ["numpy<2"] * any(it.numpy == 1 for it in both)
    bounds += build.framework.unstated_requirements(build.version)
    if release:
        requires = applicable(tuple(release.requires), case.architecture, case.shown.python)
        tighter = case.catalog.known_package(release.name).tighter_bounds
        bounds += [bound for bound in tighter if name_and_range(bound)[0] in requires]
    pins = (f"{it.name}=={it.version}" for it in both)
    return Installer().install(*["--force-reinstall"] * again, *pins, *bounds)


def _what_fits(case: Case) -> Iterator[str]:
    releases = [case.release] if case.release else case.suspects
    is_uncatalogued = case.host and not case.host.builds
    is_uncatalogued = is_uncatalogued or (case.package in case.shown.versions and not case.release)
    if not releases or is_uncatalogued:
        return
    fitting = [it for it in case.builds if any(release.suits(it) for release in releases)]
    fits = case.catalog.describe(fitting) or "no catalogued release"
    if case.release:
        yield f"The log shows {case.release.package}, which fits {fits}."
    else:
        verb = "needs it, and fits" if len(releases) == 1 else "need it, and between them fit"
        yield f"In the catalog, {case.describe(releases)} {verb} {fits}."


def _pairs(case: Case) -> Iterator[Fix]:
    """The first keeps the framework, and the second keeps the package."""
    host, usable = case.host, list(filter(case.installs, reversed(case.published)))
    # A release that failed on this very host is no cure, whatever it does on PyPI's.
    others = [it for it in usable if it != case.release]
    kept = first_pair(case, others, host.builds if host else [])
    if host and kept:
        yield _keeping_host(case, host, *kept)
    elif host and not host.builds:
        yield Fix(f"keep {host}, and install the {case.package} made for it, from the same source")
    elif host is None and case.release is None:
        text = f"keep your {case.title}, and look up the {case.package} for it"
        yield Fix(text, f"abicheck catalog {case.package}")
    likely = [case.release] if case.release else [it for it in usable if it in case.suspects]
    builds = case.installable(case.builds)
    moved = first_pair(case, likely, builds)
    if moved and case.release:
        yield offer(
            case, f"keep {case.release.package}, and install the {case.title} for it", *moved
        )
    elif not kept and (moved := moved or first_pair(case, usable, builds)):
        yield offer(case, "install a pair that works together", *moved)


def first_pair(
    case: Case, releases: Sequence[Published], builds: Sequence[Build]
) -> tuple[Build, Published] | None:
    pairs = ((build, release) for release in releases for build in reversed(builds))
    return next(((b, it) for b, it in pairs if it.goes_with(b, case.shown.python)), None)


def _keeping_host(case: Case, host: ShownHost, build: Build, release: Published) -> Fix:
    if host.is_from_pypi:
        text = f"keep {host}, and install the {case.package} for it"
        return offer(case, text, build, release)
    place = "conda channel" if host.is_from_conda else "index"
    return Fix(f"keep {host}, and install {release.package} from the same {place}, if that has it")


def _same_builds(case: Case, build: Build, release: Published) -> Reading:
    sentence = (
        f"On Linux, PyPI's {release.package} works with PyPI's {build}. So most likely one of the "
        "two that were loaded is another build, such as conda's, or one for another device."
    )
    fix = offer(case, "install both again, from one place", build, release, again=True)
    return Reading([sentence] * case.is_on_linux, [fix])
