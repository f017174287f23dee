"""The built-in catalog."""

import os
import shutil

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.check import Options, run
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.root.data import DATA
from abicheck_ops.root.root import Root
from abicheck_ops.trials.session import Session
from support.lab import codes
from support.tiny_host import UP_TO_2_10


def test_a_healthy_environment_never_opens_the_catalogued_builds(lab, host):
    """This catalog's builds are not a snapshot, so opening them would be an error."""
    shutil.copytree(DATA, "catalog", ignore=shutil.ignore_patterns("*.abi"))
    lab.write("catalog/tensorflow.abi", "not a snapshot")

    def errors():
        with Session(Root(), SUPPORTED, Catalog(SUPPORTED, "catalog")) as session:
            return run([str(host.site)], Options(), session).errors

    host.op()
    host.op(at="myop/leftover.so", link=False, **UP_TO_2_10)
    host.own(requires=["tensorflow"])
    assert codes(host.check(), "note") == ["absent-symbol"]
    assert not errors()
    host.op(**UP_TO_2_10)
    assert [error.path for error in errors()] == ["catalog/tensorflow.abi"]


def test_the_catalog_is_whole_and_small():
    releases = Catalog(SUPPORTED).releases(SUPPORTED[0])
    minors = {build: int(build.version.split(".")[1]) for build in releases.builds}
    for name in ("tensorflow", "tensorflow-cpu"):
        assert {minors[build] for build in minors if build.name == name} >= set(range(4, 22))
    assert all(build.host.cxx11_abi == (minor >= 9) for build, minor in minors.items())
    assert all(map(releases.pythons, releases.builds))
    assert os.path.getsize(f"{DATA}/tensorflow.abi") < 15e6
