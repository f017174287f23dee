"""The built-in catalog."""

import shutil
import zlib
from pathlib import Path

import pytest

import abicheck_ops
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.files.data import DATA
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.run import Options, run
from abicheck_ops.session import Session
from abicheck_ops.versions import normalise
from support.command import ROOT, abicheck
from support.lab import codes
from support.tiny_host import UP_TO_2_10


def test_a_healthy_environment_never_opens_the_catalogued_builds(lab, host):
    """This catalog has only its index, so opening anything else would be an error."""
    shutil.copytree(DATA, "data", ignore=shutil.ignore_patterns("*.abi", "*.ops"))

    def errors():
        with Session(Root(), SUPPORTED, Catalog(SUPPORTED, "data")) as session:
            return run([str(host.site)], Options(), session).errors

    host.op()
    host.op(at="tensorflow_text/op.so")
    host.own("tensorflow-text", "2.99.0")
    host.op(at="myop/leftover.so", link=False, **UP_TO_2_10)
    host.own(requires=["tensorflow"])
    assert codes(host.check(), "note") == ["absent-symbol"]
    assert not errors()
    host.op(**UP_TO_2_10)
    assert [error.path for error in errors()] == ["data/catalog/tensorflow-2.4.abi"]


def test_the_catalog_is_whole():
    catalog = Catalog(SUPPORTED)
    for name, architecture, major, minors in [
        ("tensorflow", "x86_64", 2, range(4, 23)),
        ("tensorflow", "aarch64", 2, range(10, 23)),
        ("tensorflow-cpu", "x86_64", 2, range(4, 23)),
        *(("torch", architecture, 2, range(17)) for architecture in ("x86_64", "aarch64")),
    ]:
        own = [it for it in catalog.published(name) if it.architecture == architecture]
        assert {it.version.rpartition(".")[0] for it in own} >= {f"{major}.{n}" for n in minors}
    for framework in SUPPORTED:
        for build in (
            *catalog.builds_of(framework, 62).builds,
            *catalog.builds_of(framework, 183).builds,
        ):
            assert str(build.host) == str(build)
    for name, known in catalog.op_packages.items():
        assert bool(catalog.published(name)) == known.is_catalogued, name
        for release in catalog.published(name):
            if release.is_read:
                assert bool(catalog.op_records(release).wheel(release).libraries) == release.has_ops
            else:
                assert (known.wheels, release.fits) == ("last-patch", {})
    for architecture in ("x86_64", "aarch64"):
        versions = {release.version for release in catalog.published_for("numpy", architecture)}
        assert versions >= {"1.19.0", "1.26.4", "2.0.0"}


def test_each_package_that_is_known_by_name_has_a_sound_entry():
    catalog = Catalog(SUPPORTED)
    assert len(catalog.op_packages) >= 80
    fields = dict.fromkeys(["version", "torch", "torch_full", "cuda", "label", "cuda_major", "abi"])
    for name, known in catalog.op_packages.items():
        assert name == normalise(name)
        assert known.framework in ("pytorch", "tensorflow"), name
        assert known.wheels in ("all", "last-patch", "unread", "none", "elsewhere"), name
        if known.wheels_page or known.wheel_hint:
            assert (known.wheels_page + known.wheel_hint).format(**fields).startswith("https://")


def test_a_name_that_is_another_projects_on_pypi_is_not_public():
    catalog = Catalog(SUPPORTED)
    assert (catalog.knows("apex"), catalog.is_public("apex")) == (True, False)


def test_a_native_package_with_no_op_is_not_an_op_package():
    catalog = Catalog(SUPPORTED)
    assert not catalog.known_package("bitsandbytes").links_framework
    assert not catalog.knows("bitsandbytes")


def test_the_catalog_leaves_a_megabyte_of_the_wheels_30_for_the_code():
    files = (path.read_bytes() for path in Path(DATA).rglob("*.*"))
    assert sum(len(zlib.compress(contents, 1)) for contents in files) < 29e6


@pytest.mark.parametrize("name", ["sagemaker-tensorflow", "torchtext"])
def test_what_is_listed_as_fitting_is_what_a_check_says_today(lab, name):
    """After a change to the rules, run scripts/build_catalog.py."""
    catalog = Catalog(SUPPORTED)
    host = "torch" if name == "torchtext" else "tensorflow"
    for release in catalog.published(name)[::4]:
        pin = lab.write("pin.txt", f"{name}=={release.version}")
        checks = abicheck_ops.check(pin, against=host, arch=release.architecture).checks
        fitting = [
            check.host.version
            for check in checks
            if not any(f.severity == "error" or f.code == "other-release" for f in check.findings)
        ]
        assert fitting == release.fits.get(host, []), release.version


def test_a_stable_abi_package_names_the_oldest_release_that_it_loads_into(lab):
    pin = lab.write("pin.txt", "torchaudio==2.11.0")
    checks = abicheck_ops.check(pin, against="torch>=2.8,<2.13", arch="x86_64").checks
    loading = [c.host for c in checks if all(it.verdict == "loads" for it in c.libraries)]
    assert 0 < len(loading) < len(checks)
    assert {it.oldest_release for c in checks for it in c.libraries} == {
        f"torch=={loading[0].version}"
    }
    assert f"it loads into is {loading[0]}" in abicheck(pin, "--against", "torch==2.14.1").stdout


@pytest.mark.parametrize(
    ("pins", "status"),
    [
        ("torch==2.11.0 torchaudio==2.11.0", 0),
        ("torch==2.15.0 torchaudio==2.11.0", 1),  # Its import compares the versions of CUDA.
        ("torch==2.9.0 torchcodec==0.8.0", 0),
        ("torch==2.8.0 torchcodec==0.8.0", 1),  # An absent FFmpeg does not excuse torch's symbols.
    ],
)
def test_a_pin_is_judged_by_what_its_import_does(lab, pins, status):
    path = lab.write("requirements.txt", pins.replace(" ", "\n"))
    assert abicheck(path, "--arch=x86_64", "--python-version=3.12").returncode == status


def test_a_pin_that_lacks_only_what_a_machine_may_have_is_a_note(lab):
    report = abicheck_ops.check(
        lab.write("pin.txt", "torchcodec==0.2.1\ntorch==2.6.0"), arch="x86_64"
    )
    assert (codes(report, "note"), report.exit_status("warning")) == (["missing-library"], 0)
    assert "FFmpeg" in report.findings[0].message


def test_a_host_that_is_newer_than_the_catalog_is_said_to_be(host):
    host.op(**UP_TO_2_10)
    assert "This TensorFlow is newer than the catalog" in host.check().findings[0].message
    (error,) = abicheck_ops.check(host.site, against="tensorflow==2.99.0").errors
    assert "it is newer than the catalog" in error.message


def test_the_catalog_command():
    assert "1.13.0 to " in abicheck("catalog").stdout
    rows = [line.split("  ") for line in abicheck("catalog", "TensorFlow_Text").stdout.splitlines()]
    assert ("2.19.0", "tensorflow 2.19.0, 2.19.1") in [(row[0], row[-1].strip()) for row in rows]
    assert "NumPy 1" in abicheck("catalog", "torch").stdout
    assert "only as source" in abicheck("catalog", "flash-attn").stdout
    assert "does not hold the wheels" in abicheck("catalog", "torchrl").stdout
    assert "https://data.pyg.org/whl/" in abicheck("catalog", "pyg_lib").stdout
    result = abicheck("catalog", "torchvison")
    assert (result.returncode, "did you mean 'torchvision'" in result.stderr) == (2, True)


def test_the_example_of_a_lock_file_in_the_docs(lab):
    page = (ROOT / "docs/pins.md").read_text(encoding="utf-8")
    example = page.partition("$ cat requirements.txt\n")[2].partition("```")[0]
    pins, _, output = example.partition("$ abicheck requirements.txt\n")
    lab.write("requirements.txt", pins)
    assert abicheck("requirements.txt", "--python-version=3.11", "--arch=x86_64").stdout == output
