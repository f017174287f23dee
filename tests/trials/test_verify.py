"""`--verify`."""

import venv
from pathlib import Path

import pytest

from support.command import abicheck_json
from support.tiny_host import TinyHost


@pytest.fixture
def host(lab):
    venv.create("env", symlinks=True)
    return TinyHost(lab, site=next(Path("env/lib").glob("*/site-packages")))


def verified(*options):
    status, report = abicheck_json("env", "--verify", *options)
    findings = [each for check in report["checks"] for each in check["findings"]]
    return status, {each["code"]: each["message"] for each in findings}, report


def test_agreement_adds_nothing(host):
    host.op(needs=[host.lab.library(host.site / "myop/lib/libfirst.so")])
    host.op("TinyInternal()", at="myop/bad.so")
    host.own()
    assert verified()[1].keys() == {"not-linked", "missing-library"}
    assert not list(host.site.rglob("*.pyc"))


@pytest.mark.parametrize(
    ("body", "words"),
    [("abort()", "SIGABRT"), ("_exit(0)", "with status 0"), ("for (;;) pause()", "within 1.5 s")],
)
def test_a_constructor_that_ends_or_hangs(host, body, words):
    source = f"#include <unistd.h>\n[[gnu::constructor]] static void Start() {{ {body}; }}"
    host.op(source=source, at="myop/a.so")
    host.op(at="myop/b.so")
    status, findings, report = verified("--verify-timeout", "1.5")
    assert status == 1
    assert words in findings["verify-crash"]
    assert len(report["checks"][0]["findings"][0]["libraries"]) == 1


def test_a_disagreement_is_reported(host):
    host.op("TinyInternal()")
    with open(host.site / "tensorflow/__init__.py", "a") as file:
        file.write(f"ctypes.CDLL('{host.entry}', os.RTLD_GLOBAL)\n")
    assert "loaded for real" in verified()[1]["verify-mismatch"]


def test_it_settles_an_unknown_verdict(host):
    host.op("t[0]++", source='[[gnu::tls_model("initial-exec")]] __thread char t[99999];')
    status, _, report = verified()
    assert (status, report["checks"][0]["libraries"][0]["verdict"]) == (1, "fails")


def test_a_host_that_cannot_be_run_is_an_error(host):
    host.op()
    assert "not installed" in verified("--against", "tensorflow==2.15.0")[2]["errors"][0]["message"]
    host.lab.write(
        host.site / "tensorflow/__init__.py",
        "try:\n import no_such_numpy\nfinally:\n raise ImportError('see\\nabove')",
    )
    status, _, report = verified()
    assert (status, "no_such_numpy" in report["errors"][0]["message"]) == (2, True)
