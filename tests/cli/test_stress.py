"""Closed streams, low limits and files of other kinds."""

import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

import abicheck_ops
from support.command import COMMAND, abicheck, abicheck_json, child_environment
from support.lab import codes
from support.tiny_host import BAD
from support.tools import need
from support.wheels import make_wheel


def in_shell(line):
    """`{}` in the line stands for the command."""
    line = line.replace("{}", shlex.join(COMMAND))
    result = subprocess.run(
        [need("bash"), "-c", line],
        capture_output=True,
        text=True,
        env=child_environment(),
        check=False,
    )
    assert "internal error" not in result.stderr
    assert "Traceback" not in result.stderr
    return result


@pytest.mark.parametrize("redirect", ["2>&-", "2>/dev/full"])
def test_standard_error_does_not_change_the_exit_status(host, redirect):
    host.op(*BAD)
    for arguments in ("site-packages", "site-packages --fail-on never", "absent", "--nonsense"):
        plain, redirected = (in_shell(f"{{}} {arguments} {tail}") for tail in ("", redirect))
        assert (redirected.returncode, redirected.stdout) == (plain.returncode, plain.stdout)


def test_closed_standard_output(host):
    result = in_shell("{} site-packages >&-")
    assert (result.returncode, "standard output" in result.stderr) == (2, True)


def test_half_a_report_never_replaces_the_old_one(host):
    for number in range(9):
        host.op(*BAD, at=f"op{number}/op.so")
    host.lab.write("out/report.json", "earlier")
    result = in_shell("ulimit -f 1; {} site-packages --format json -o out/report.json")
    assert (result.returncode, "cannot be written" in result.stderr) == (2, True)
    assert (os.listdir("out"), Path("out/report.json").read_text()) == (["report.json"], "earlier")
    os.symlink("out/report.json", "link")
    assert in_shell("{} site-packages -o link").returncode == 1
    assert "abseil-lts" in Path("out/report.json").read_text()
    assert "abseil-lts" in in_shell("{} site-packages -o /dev/stdout").stdout


@pytest.mark.skipif(sys.version_info < (3, 10), reason="its subprocess leaks one of the six")
def test_with_few_descriptors_every_input_is_still_accounted_for(host):
    host.op(*BAD)
    make_wheel(host.site, "myop")
    scratch = host.lab.write("scratch/keep").parent
    result = in_shell(
        f"ulimit -n 6; TMPDIR={scratch} {{}} dist site-packages --against site-packages"
    )
    assert result.returncode in (1, 2)
    assert "error[abseil-lts]" in result.stdout
    assert os.listdir(scratch) == ["keep"]


def test_no_usable_temporary_folder(host, monkeypatch):
    host.op(*BAD)
    wheel = make_wheel(host.site, "myop")
    monkeypatch.setattr("tempfile.tempdir", str(wheel))
    report = abicheck_ops.check(wheel, host.site)
    assert codes(report) == ["abseil-lts"]
    assert [(error.path, "TMPDIR" in error.message) for error in report.errors] == [
        (str(wheel), True)
    ]


def test_a_pure_wheel_with_huge_metadata(host):
    host.op(*BAD)
    with zipfile.ZipFile("pure-1.0-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("pure-1.0.dist-info/METADATA", bytes(65 << 20))
    report = abicheck_ops.check("pure-1.0-py3-none-any.whl", host.site)
    assert (report.findings[0].code, str(report.findings[0].package)) == (
        "skipped",
        "pure 1.0",
    )
    assert (codes(report), report.errors) == (["abseil-lts"], ())


@pytest.mark.parametrize("name", ["Cargo.lock", "image.tar"])
def test_a_file_of_another_kind_is_not_called_damaged(lab, name):
    status, report = abicheck_json(lab.write(name, "tensorflow==2.15.0\n"))
    assert (status, report["checks"]) == (2, [])
    assert "not a shared library, a wheel, a folder" in report["errors"][0]["message"]


def test_a_wheel_that_was_downloaded_twice(host):
    host.op(*BAD)
    wheel = make_wheel(host.site, "myop")
    second = wheel.rename(f"{wheel}.1")
    assert codes(abicheck_ops.check(second, against=host.site)) == ["abseil-lts"]


def test_junit_errors_have_text():
    root = ElementTree.fromstring(abicheck("absent", "--format=junit").stdout)
    assert root.find(".//error").text == "absent: No such file or directory"
