"""The command: exit statuses, settings and options."""

import json
import os

import pytest

import abicheck_ops
from support.command import abicheck, abicheck_json
from support.tiny_host import TinyHost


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
