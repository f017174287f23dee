"""How few releases the search for one that fits reads."""

from packaging.version import Version

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.fetching.index import IndexRelease, PublishedWheel
from abicheck_ops.fetching.searching import find_fitting
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.frameworks.supported import SUPPORTED


def test_for_a_build_that_is_older_than_every_release_the_oldest_is_read_first():
    catalog = Catalog(SUPPORTED)
    builds = catalog.builds_of(catalog.framework_named("torch"), machine_number("x86_64")).builds
    releases, read = [], []
    for month in range(1, 10):
        name = f"myop-{month}-py3-none-linux_x86_64.whl"
        wheel = PublishedWheel(name, date=f"2025-0{month}-01")
        releases.append(IndexRelease("myop", Version(str(month)), "x86_64", (wheel,)))

    def read_one(release):
        read.append(str(release.version))
        fitting = builds[0] if release is releases[0] else builds[-1]
        return release.entry()._replace(fits={"torch": [fitting.version]})

    find_fitting(releases, builds[0], "2023-03-15", lambda release: None, read_one)
    assert read == ["1"]
