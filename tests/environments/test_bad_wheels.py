"""A bad wheel gets a clear error, and the rest is still checked."""

import os
import signal
import subprocess
import time
import zipfile

import pytest

import abicheck_ops
from support import elf_edit
from support.command import COMMAND, checked, child_environment
from support.elf_edit import overwrite
from support.lab import codes
from support.wheels import make_wheel


def flip_a_byte_of_the_library(wheel):
    elf_edit.poke(wheel, 200, "I", 0xDEADBEEF)


def add_member(name, size=1):
    def add(wheel):
        with zipfile.ZipFile(wheel, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, "x")
            archive.getinfo(name).file_size = size

    return add


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda wheel: elf_edit.truncate(wheel, 900), "truncated"),
        (overwrite(b""), "not a zip file"),
        (lambda wheel: (wheel.unlink(), os.mkfifo(wheel)), "not a regular file"),
        (flip_a_byte_of_the_library, "myop/op.so cannot be unpacked"),
        (add_member("../../escaped.so"), "outside the environment"),
        (add_member("/escaped.so"), "outside the environment"),
        (add_member("myop/op.so/below.so"), "cannot be unpacked"),
        (add_member("myop/bomb.so", 20 << 30), "zip bomb"),
        (lambda wheel: [add_member(f"{n}.py", 60 << 20)(wheel) for n in range(5)], "zip bomb"),
    ],
)
def test_a_bad_wheel(host, monkeypatch, damage, words):
    host.op()
    host.op(at="other/good.so")
    make_wheel(host.site, "other")
    damage(wheel := make_wheel(host.site, "myop"))
    monkeypatch.setenv("TMPDIR", str(scratch := host.lab.write("scratch/keep").parent))
    status, verdicts, _, errors = checked("dist", "--against", host.site)
    assert (status, verdicts) == (2, {"good.so": "loads"})
    assert errors[0]["path"] == f"dist/{wheel.name}"
    assert words in errors[0]["message"]
    assert os.listdir(scratch) == ["keep"]


def test_a_damaged_library_in_a_wheel_is_a_finding(host):
    host.lab.write(host.site / "myop/op.so", b"")
    assert codes(abicheck_ops.check(make_wheel(host.site, "myop"))) == ["damaged"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_temporary_files_go_when_it_is_interrupted(host, number):
    host.op()
    wheel = make_wheel(host.site, "myop", extra={f"myop/{n}.py": "" for n in range(10000)})
    scratch = host.lab.write("scratch/keep").parent
    environment = {**child_environment(), "TMPDIR": str(scratch)}
    with subprocess.Popen(
        [*COMMAND, wheel],
        env=environment,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not any(scratch.glob("*/lib/*/*/myop/5000.py")):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(number)
        time.sleep(0.02)
        process.send_signal(number)  # Impatience must not stop the cleaning.
        assert process.communicate()[1] == b""
    assert (process.returncode, os.listdir(scratch)) == (128 + number, ["keep"])
