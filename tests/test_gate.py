"""The command: exit statuses, settings and the formats of its report."""

import dataclasses
import json
import os
import pty
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import abicheck_ops
from support.command import COMMAND, abicheck, abicheck_json, child_environment
from support.tiny_host import TinyHost

GOLDEN = Path(__file__).parent / "golden"


@pytest.fixture
def site(host):
    """One package with an error, one with a warning, and one with a note."""
    strip = ("-fno-ident", "-nostartfiles")  # So that no compiler's version is in the report.
    host.op(
        "TinyShape({}); TinyFail({})",
        "-DLTS=lts_20210324",
        "-DHOME=tsl",
        *strip,
        at="bad/lib/op.so",
    )
    host.own("bad", "1.0")
    host.op(at="old/op.so")
    host.own("old", "2.0", requires=["tensorflow~=2.3.0"])
    host.op(at="fine/op.so")
    host.op(at="fine/leftover.so", link=False)
    host.own("fine", "3.0")
    return "site-packages"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 1),
        ("--fail-on never", 0),
        ("--ignore abseil-lts", 0),
        ("--ignore abseil-lts:BAD", 0),
        ("--ignore abseil-lts:bad/lib/*.so", 0),
        ("--ignore abseil-lts:fine", 1),
        ("--ignore abseil-lts --fail-on warning", 1),
        ("--ignore abseil-lts --ignore other-release --fail-on warning", 0),
        ("--ignore abseil-lts --ignore other-release --fail-on note", 1),
        ("no-such-folder --fail-on never", 2),
        ("--ignore abseil", 2),
        ("--fail-on sometimes", 2),
        ("--output no/such/folder", 2),
    ],
)
def test_exit_status(site, options, status):
    assert abicheck("check", site, *options.split()).returncode == status


def test_a_missing_path_is_named_and_the_rest_is_checked(site):
    status, report = abicheck_json("nowhere", site, "--ignore", "abseil-lts")
    assert status == 2
    assert report["errors"] == [{"path": "nowhere", "message": "No such file or directory"}]
    assert [each["ignored"] for each in report["checks"][0]["findings"]] == [True, False, False]


def test_no_op_library_is_said_and_can_be_required(host):
    result = abicheck(host.site)
    assert (result.returncode, "no op library found" in result.stdout) == (0, True)
    assert abicheck(host.site, "--require-ops").returncode == 2
    assert abicheck(host.site, "-q").stdout == ""


@pytest.mark.parametrize(
    ("options", "golden"),
    [
        ([], "report.txt"),
        (["--format", "markdown"], "report.md"),
        (["--format", "junit"], "report.xml"),
    ],
)
def test_whole_report(lab, site, options, golden):
    """ABICHECK_UPDATE_GOLDEN=1 rewrites these."""
    abicheck(site, *options, "--output", "report")
    text = Path("report").read_text(encoding="utf-8").replace(str(lab.root), "")
    if os.environ.get("ABICHECK_UPDATE_GOLDEN"):
        (GOLDEN / golden).write_text(text, encoding="utf-8")
    assert text == (GOLDEN / golden).read_text(encoding="utf-8")


def test_junit_follows_the_gate(site):
    root = ElementTree.fromstring(
        abicheck(site, "gone", "--format=junit", "--fail-on=warning").stdout
    )
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["4", "2", "1"]


def test_verbose_says_how_each_library_was_found(site):
    text = abicheck(site, "-v").stdout
    assert "loads   site-packages/fine/op.so" in text
    assert "libtensorflow_framework.so.2 (already loaded)" in text
    assert "wants  tensorflow::TinyFail(tsl::Status)" in text


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(site, variables, coloured):
    reader, terminal = pty.openpty()
    environment = {**child_environment(), "TERM": "xterm", **variables}
    subprocess.run([*COMMAND, site, "-q"], stdout=terminal, env=environment, check=False)
    assert (b"\x1b[1;31merror[abseil-lts]" in os.read(reader, 100)) == coloured


def test_the_python_api_returns_the_json_as_typed_values(site):
    def public(value):
        if dataclasses.is_dataclass(value):
            names = (each.name for each in dataclasses.fields(value))
            return {name: public(getattr(value, name)) for name in names if name[0] != "_"}
        return list(map(public, value)) if isinstance(value, tuple) else value

    report = abicheck_ops.check(Path(site))
    assert public(report) == abicheck_json(site)[1]
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.checks[0].input = ""
    with pytest.raises(abicheck_ops.UsageError):
        abicheck_ops.check(site, ignore="nonsense")


def test_settings_come_from_the_nearest_pyproject(lab, site):
    settings = 'against = "site-packages"\r\nfail-on = "warning"\r\nignore = ["abseil-lts:bad"]'
    lab.write("pyproject.toml", f"\ufeff[tool.abicheck]\r\n{settings}")
    os.mkdir("below")

    def status(*options):
        return abicheck(f"../{site}", *options, cwd="below").returncode

    assert status() == 1
    assert status("--fail-on", "error") == 0
    assert status("--ignore", "other-release") == 0
    assert status("--against", "tensorflow==2.4.0", "--fail-on", "error") == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('fail_on = "warning"', "did you mean 'fail-on'"),
        ('fail-on = "warnings"', "not error, warning, note or never"),
        ("ignore = 3", "a list of strings"),
        ('ignore = ["abseil_lts"]', "did you mean 'abseil-lts'"),
        ("against = [", "not valid TOML"),
    ],
)
def test_a_mistyped_setting(lab, text, words):
    lab.write("pyproject.toml", f"[tool.abicheck]\n{text}")
    result = abicheck(".")
    assert result.returncode == 2
    assert "pyproject.toml" in result.stderr
    assert words in result.stderr


def test_flags_in_halves_and_as_json(lab):
    host = TinyHost(lab, site="a folder")
    whole, compile_half, link_half, as_json = (
        abicheck("flags", "--against", host.site, *options).stdout
        for options in ([], ["--compile"], ["--link"], ["--format", "json"])
    )
    assert whole == f"{compile_half.strip()} {link_half}"
    assert link_half == f"'-L{host.site}/tensorflow' -l:libtensorflow_framework.so.2\n"
    assert json.loads(as_json)["compile_flags"][0] == f"-I{host.site}/tensorflow/include"


@pytest.mark.parametrize(("release", "standard"), [("2.8.0", 14), ("2.9.0", 14), ("2.10.0", 17)])
def test_flags_of_a_catalogued_release(release, standard):
    assert f"-std=c++{standard}" in abicheck("flags", "--against", f"tensorflow=={release}").stdout


def test_help_version_and_rules():
    assert "explain" in abicheck("--help").stdout
    assert abicheck("--version").stdout == f"abicheck {abicheck_ops.__version__}\n"
    assert "vtable-mismatch" in abicheck("rules").stdout
    assert "inline namespace" in abicheck("rules", "abseil-lts").stdout
    assert abicheck("rules", "nonsense").returncode == 2
