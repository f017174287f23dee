"""Which release a package says that it is for."""

import itertools

import pytest

from abicheck_ops.environments.stack import Target
from abicheck_ops.packages.claim import Claim
from support.lab import codes
from support.tiny_host import TinyHost


@pytest.mark.parametrize(
    ("version", "requires", "warned"),
    [
        ("1.0", [], False),
        ("1.0", ["tensorflow>=2.13"], False),
        ("1.0", ["tensorflow==2.99.1"], False),
        ("1.0", ["tensorflow (<2.14,>=2.13.0)"], True),
        ("1.0", ["tensorflow-cpu~=2.13.0; extra == 'cpu'"], True),
        ("1.0", ["tensorflow~=2.13.0; extra == 'test'"], False),
        ("1.0", ["tensorflow~=2.13.0; platform_system == 'Darwin'"], False),
        ("1.0", ["tensorflow~=2.13.0", "tensorflow-cpu~=2.99.0; extra == 'stale'"], True),
        ("1.0", ["tensorflow~=2.99.0", "tensorflow-cpu~=2.13.0; extra == 'stale'"], False),
        ("1.0", ["tensorflow-hub<1", "tensorflow ???"], False),
        ("2.14.0.1.20.0", [], True),
        ("2.99.0.1.20.0", [], False),
        ("1.0+tf2.13", [], True),
        ("2.14.0", [], False),
        ("1.0+tf2990cu121", [], False),
        ("1.0+tf230cu121", [], True),
        ("1.0", ["tensorflow==2.99.0.post1"], False),
        ("1.0", ["tensorflow==2.99.1+cu121"], False),
        ("1.0.0.2024.1.1", [], False),
        ("2.14.0.1.20.0", ["tensorflow==2.99.0"], False),
        ("1.0", ["tensorflow>=2.13", "tensorflow<2.15"], True),
    ],
)
def test_other_release(host, version, requires, warned):
    host.op()
    host.own(version=version, requires=requires)
    report = host.check()
    assert codes(report, "warning") == (["other-release"] if warned else [])
    assert report.exit_status() == 0


def test_an_op_that_uses_only_the_c_api_is_exempt(host):
    host.op("TF_TinyStatus()", source='extern "C" void TF_TinyStatus();')
    host.own(requires=["tensorflow~=2.13.0"])
    assert not host.check().findings


@pytest.mark.parametrize(("label", "warned"), [("230cu121", False), ("23", False), ("240", True)])
def test_a_label_without_dots(lab, label, warned):
    host = TinyHost(lab, version="2.3.1")
    host.op()
    host.own(version=f"0.17.1+tf{label}")
    assert codes(host.check()) == ["other-release"] * warned


@pytest.mark.parametrize("layout", ["no RECORD", "egg-info"])
def test_metadata_in_other_layouts(host, layout):
    host.op()
    folder = host.own(requires=["tensorflow~=2.13.0"] * (layout == "no RECORD"))
    (folder / "RECORD").unlink()
    if layout == "egg-info":
        (folder / "METADATA").rename(folder / "PKG-INFO")
        (folder / "requires.txt").write_text(
            "six\n\n[:os_name == 'posix']\ntensorflow~=2.13.0\n\n[test]\ntensorflow\n"
        )
        folder.rename(folder.with_suffix(".egg-info"))
    assert codes(host.check()) == ["other-release"]


@pytest.mark.parametrize("sign", ["==", ">=", "<", "~=", "!=", ">"])
def test_a_plain_range_means_what_it_does_to_packaging(sign):
    versions = ["2.9.1", "2.15", "2.15.0", "2.15.1", "2.16.0", "2.16.0rc1", "3.0.0"]
    for bound, version in itertools.product(versions, versions):
        claim = Claim([f"tensorflow ({sign}{bound},<3.0)"], Target("x86_64"))
        minor = ".".join(version.split(".")[:2])
        assert claim.declares(version) == claim.declared[0].admits_minor(minor), (bound, version)
