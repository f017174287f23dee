"""Brings data/catalog/ up to date with a package index.

It reads only the releases that the catalog lacks, and of each wheel only the members that a check
would open. It may be stopped at any moment: the next run goes on from there.
"""

from __future__ import annotations

import argparse
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version
from tqdm import tqdm

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.fetching.fitting import with_fits
from abicheck_ops.fetching.index import PYPI_URL, IndexRelease
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.imports.conditions import deep_stack
from abicheck_ops.pins.picks import LISTED_FOR_PICKS
from cataloguing.frameworks import add_builds
from cataloguing.index import CachedIndex
from cataloguing.layouts import update_layouts
from cataloguing.listing import Listing, key_of
from cataloguing.op_packages import add_op_releases
from cataloguing.unread import add_numpy_releases, add_unread_releases


class Scope(NamedTuple):
    # A snapshot holds the releases from one of these to the next, and a new release rewrites only
    # the last. Builds in one file share their symbols, so more files make a larger catalog.
    files_from: Sequence[str]
    python: str  # Of a release's wheels, the one for this Python or the nearest is read.
    ops_from: str  # An op package that is older is for an older framework.


SCOPES = {
    "tensorflow": Scope(("2.4", "2.20"), "3.9", "2020-12-01"),
    "pytorch": Scope(("1.13", "2.14"), "3.11", "2022-10-14"),
}
NUMPY_FROM = Version("1.19")
SCIPY_FROM = Version("1.5")
DOWNLOADS = 4  # at once


class Update:
    """Adds the missing releases of some distributions."""

    def __init__(self, data: Path, index: CachedIndex, names: Sequence[str]) -> None:
        self.failures: list[str] = []
        self._catalog = Catalog(SUPPORTED, str(data))
        self._index = index
        self._names = names
        self._is_stopped = False
        self._listing = Listing(data, names)
        self._bar = tqdm(desc="reading", total=0, unit="release")

    def run(self) -> None:
        if "numpy" in self._names:
            releases = [it for it in self._index.releases("numpy") if it.version >= NUMPY_FROM]
            add_numpy_releases(releases, self._listing)
        jobs = [*self._framework_jobs(), *self._op_package_jobs()]
        if "scipy" in self._names:
            releases = [it for it in self._index.releases("scipy") if it.version >= SCIPY_FROM]
            arguments = self._index, self._listing, self._reading
            to_list = self._missing(releases, must_be_read=False)
            jobs.append(partial(add_unread_releases, to_list, "3.11", *arguments))
        with self._bar, deep_stack(), ThreadPoolExecutor(DOWNLOADS) as pool:
            try:
                for future in [pool.submit(job) for job in jobs]:
                    future.result()
            finally:
                self._is_stopped = True

    def _framework_jobs(self) -> Iterator[Callable[[], None]]:
        for framework in SUPPORTED:
            scope = SCOPES[framework.key]
            by_file: dict[str, list[IndexRelease]] = {}
            for name in filter(self._names.__contains__, framework.catalogued):
                first = Version(scope.files_from[0])
                wanted = [it for it in self._index.releases(name) if it.version >= first]
                for release in self._missing(wanted):
                    start = [it for it in scope.files_from if Version(it) <= release.version][-1]
                    by_file.setdefault(f"{framework.key}-{start}.abi", []).append(release)
            for file, releases in by_file.items():
                arguments = scope.python, self._index, self._listing, self._reading
                yield partial(add_builds, file, releases, framework, *arguments)

    def _op_package_jobs(self) -> Iterator[Callable[[], None]]:
        for name, known in self._catalog.op_packages.items():
            if name not in self._names or not known.is_catalogued:
                continue
            scope = SCOPES[known.framework]
            releases = [it for it in self._index.releases(name) if it.date >= scope.ops_from]
            wanted = _last_patches(releases) if known.wheels == "last-patch" else releases
            others = [release for release in releases if release not in wanted]
            arguments = self._index, self._listing, self._reading
            to_read, to_list = self._missing(wanted), self._missing(others, must_be_read=False)
            yield partial(add_op_releases, to_read, scope.python, self._catalog, *arguments)
            yield partial(add_unread_releases, to_list, scope.python, *arguments)

    def _missing(
        self, releases: Sequence[IndexRelease], must_be_read: bool = True
    ) -> list[IndexRelease]:
        self._listing.refresh(releases)
        missing = []
        for release in releases:
            entry = self._listing.entries.get(key_of(release))
            if entry is None or (must_be_read and not entry.is_read):
                missing.append(release)
        self._bar.total = (self._bar.total or 0) + len(missing)
        return missing

    @contextmanager
    def _reading(self, release: IndexRelease) -> Iterator[None]:
        """One release that cannot be read must not keep the others out."""
        if self._is_stopped:
            raise KeyboardInterrupt
        name = " ".join(key_of(release))
        self._bar.set_postfix_str(name)
        try:
            yield
        except Exception as error:
            self.failures.append(f"{name}: {error!r}")
        self._bar.update()


def _last_patches(releases: Sequence[IndexRelease]) -> list[IndexRelease]:
    ordered = sorted(releases, key=lambda release: (not release.is_yanked, release.version))
    return list({(it.architecture, it.version.release[:2]): it for it in ordered}.values())


@cache
def _catalog_in(data: str) -> Catalog:
    return Catalog(SUPPORTED, data)


def _with_fits(data: str, release: Published) -> Published:
    return with_fits(_catalog_in(data), release)


def update_fits(data: Path, names: Sequence[str]) -> None:
    """It tries every release again, since a new build or a fixed rule may change the answer."""
    listing = Listing(data, names)
    releases = list(listing.entries.values())
    with ProcessPoolExecutor() as pool:
        judged = pool.map(partial(_with_fits, str(data)), releases, chunksize=4)
        listing.save(list(tqdm(judged, "fitting", len(releases), unit="release")))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="distributions in the catalog (default: all)")
    add("--data", type=Path, default=Path(__file__).parents[1] / "data")
    add("--cache", type=Path, default=Path.home() / ".cache/abicheck-catalog", help="of downloads")
    add("--index-url", default=PYPI_URL, help="it must give the dates of its files")
    arguments = parser.parse_args()
    gc.set_threshold(200_000)  # Syntax trees are many small objects, and none is garbage for long.

    op_packages = []
    for name, package in Catalog(SUPPORTED, str(arguments.data)).op_packages.items():
        if package.is_catalogued:
            op_packages.append(name)
    frameworks = [name for framework in SUPPORTED for name in framework.catalogued]
    known = [*frameworks, *op_packages, *LISTED_FOR_PICKS]
    for name in set(arguments.names).difference(known):
        parser.error(f"{name} is not a framework, and packages.json does not ask for its wheels")
    names = arguments.names or known
    arguments.cache.mkdir(parents=True, exist_ok=True)
    index = CachedIndex(arguments.index_url, arguments.cache)
    update = Update(arguments.data, index, names)
    update.run()
    for framework in SUPPORTED:
        if not set(names).isdisjoint(framework.catalogued):
            python = SCOPES[framework.key].python
            update_layouts(arguments.data, framework, python, index, update.failures.append)
    is_only_ops = set(names).isdisjoint(frameworks)
    update_fits(arguments.data, names if is_only_ops else op_packages)
    for failure in update.failures:
        print(f"could not read {failure}", file=sys.stderr)
    return 1 if update.failures else 0


if __name__ == "__main__":
    sys.exit(main())
