"""Finds the release of an op package that fits one build of a framework, by reading few of them.

Later releases of a package are for later frameworks. So each release that does not fit says on
which side the answer lies, and the search halves what is left. Its first guess goes by dates, and
is usually right. A release's metadata is read before its libraries, and often settles the side.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abicheck_ops.catalog.published import Published
from abicheck_ops.fetching.index import IndexRelease
from abicheck_ops.frameworks.build import Build
from abicheck_ops.versions import allows, overlap, parse_version

MOST_READS = 8  # of wheels' libraries, for one package
_MOST_GUESSES = 40


def find_fitting(
    releases: Sequence[IndexRelease],
    build: Build,
    next_minor_date: str,
    required_by: Callable[[IndexRelease], SpecifierSet | None],
    read: Callable[[IndexRelease], Published],
) -> None:
    """Reads some of the releases, which are oldest first.

    `next_minor_date` is the day when the framework's next minor release came out, if it has.
    `required_by` gives a release's requirement on the framework.
    """
    left, reads = list(releases), 0
    of_its_day = [it for it in left if it.date and it.date < next_minor_date]
    guess = _first_guess(left, of_its_day)
    version = build.release.public
    for _ in range(_MOST_GUESSES):
        if guess is None or reads == MOST_READS:
            return
        place, required = left.index(guess), required_by(guess)
        is_too_new = None
        if required and not allows(required, version):
            is_too_new = overlap(required, SpecifierSet(f">{version}"))
        else:
            reads += 1
            published = read(guess)
            if published.suits(build):
                return
            is_too_new = _is_for_later_release(published, build)
        if is_too_new is None:  # It fits nothing, so its neighbour is as likely as any.
            del left[place]
            guess = left[max(place - 1, 0)] if left else None
        else:
            left = left[:place] if is_too_new else left[place + 1 :]
            is_near = bool(guess.date) and reads < 2
            guess = _next_guess(left, is_too_new, is_near)


def _is_for_later_release(published: Published, build: Build) -> bool | None:
    fitting: list[Version] = []
    for versions in published.fits.values():
        fitting += map(parse_version, versions)
    if minor := published.built_for.get(build.framework.key):
        fitting = [parse_version(minor)]
    return max(fitting) > build.release.version if fitting else None


def _first_guess(
    releases: Sequence[IndexRelease], of_its_day: Sequence[IndexRelease]
) -> IndexRelease | None:
    """Returns the release that is nearest in time to the build or, with no dates, the newest."""
    if of_its_day:
        return of_its_day[-1]
    if not releases:
        return None
    return releases[0] if releases[0].date else releases[-1]


def _next_guess(
    left: Sequence[IndexRelease], was_too_new: bool, is_near: bool
) -> IndexRelease | None:
    """A guess by date is seldom far out, so its neighbour is tried before the middle."""
    if not left:
        return None
    if is_near:
        return left[-1] if was_too_new else left[0]
    return left[len(left) // 2]
