"""Which hosts a package is checked against."""

import shutil

import pytest

import abicheck_ops
from support.command import abicheck_json
from support.lab import codes
from support.tiny_host import UP_TO_2_10
from support.wheels import make_wheel


def test_ops_with_no_host_exit_2_whatever_the_gate(host):
    host.op()
    for folder in host.site.glob("tensorflow*"):
        shutil.rmtree(folder)
    status, report = abicheck_json(host.site, "--fail-on", "never", "--ignore", "no-host")
    assert status == 2
    assert [finding["code"] for finding in report["checks"][0]["findings"]] == ["no-host"]


def test_a_wheel_is_checked_against_what_it_declares(host):
    host.op(**UP_TO_2_10)
    requires = ["tensorflow>=2.10.1,<2.11.1", "tensorflow-cpu==2.10.0; extra == 'stale'"]
    status, report = abicheck_json(make_wheel(host.site, "myop", requires=requires))
    assert status == 1
    assert [(c["host"]["version"], c["libraries"][0]["verdict"]) for c in report["checks"]] == [
        ("2.10.1", "loads"),
        ("2.11.0", "fails"),
    ]
    failing = report["checks"][1]
    assert {"tensorflow==2.4.0", "tensorflow-cpu==2.10.1"} < {
        *failing["libraries"][0]["loads_with"]
    }
    assert failing["findings"][0]["code"] == "moved-symbol"
    assert (
        failing["findings"][0]["fixes"][0]["command"] == "pip install tensorflow==2.10.1 'numpy<2'"
    )


@pytest.mark.parametrize(
    ("against", "words"),
    [
        ("tensorflow==2.3.0", "abicheck snapshot"),
        ("tensorflow-gpu==2.10.0", "abicheck snapshot"),
        ("tensorflow=2.15.0", "tensorflow==2.15.0"),
        ("tensorflow-2.15.0", "tensorflow==2.15.0"),
        ("tensorflw==2.15.0", "did you mean 'tensorflow'"),
        ("declard", "did you mean 'declared'"),
        ("declared", "declares no TensorFlow"),
        ("no/such/folder", "no such file or folder"),
    ],
)
def test_a_host_that_cannot_be_had_exits_2(host, against, words):
    host.op()
    status, report = abicheck_json(host.site, "--against", against, "--fail-on", "never")
    assert status == 2
    assert words in report["errors"][0]["message"]
    assert all(check["host"] is None for check in report["checks"])


@pytest.mark.parametrize(
    ("tag", "requires", "oldest"),
    [
        ("cp312-cp312", ["tensorflow>=2.14"], "2.16.1"),
        ("cp310-abi3", ["tensorflow==2.4.0; python_version < '3.9'", "tensorflow>=2.20"], "2.20.0"),
    ],
)
def test_declared_has_only_releases_that_an_installer_could_pair(host, tag, requires, oldest):
    host.op("")
    wheel = make_wheel(host.site, "myop", tag=f"{tag}-manylinux2014_x86_64", requires=requires)
    assert abicheck_ops.check(wheel).checks[0].host.version == oldest


@pytest.mark.parametrize(("against", "notes"), [("tensorflow>=2.21", 1), ("tensorflow~=2.21.0", 0)])
def test_a_range_that_runs_past_the_catalog_says_so(host, against, notes):
    host.op("")
    report = abicheck_ops.check(make_wheel(host.site, "myop"), against=against)
    assert (codes(report, "note"), report.exit_status()) == (["not-judged"] * notes, 0)


def test_a_bad_host_is_one_error_that_names_the_nearest_releases(host):
    host.op()
    report = abicheck_ops.check(host.site, against="tensorflow==2.16")
    (error,) = report.errors
    assert "tensorflow==2.16.1 and tensorflow==2.16.2" in error.message
    assert not report.findings
