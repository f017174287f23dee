"""Files that nobody vetted: a true answer or a clear error, and the rest still checked."""

import os
import resource
import shlex
import signal
import subprocess
import time
import zipfile
from xml.etree import ElementTree

import pytest

import abicheck_ops
from abicheck_ops import _core
from support import elf_edit
from support.command import COMMAND, SANITIZERS, abicheck, abicheck_json, child_environment
from support.lab import codes
from support.tiny_host import record
from support.wheels import make_wheel


def cap_memory():
    if not SANITIZERS:  # AddressSanitizer reserves terabytes of address space.
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


def checked(*arguments):
    status, report = abicheck_json(*arguments, preexec_fn=cap_memory)
    checks = report["checks"]
    verdicts = {os.path.basename(e["path"]): e["verdict"] for c in checks for e in c["libraries"]}
    return status, verdicts, [f for c in checks for f in c["findings"]], report["errors"]


def overwrite(contents):
    return lambda path: path.write_bytes(contents)


def point(tag, value):
    return lambda path: elf_edit.poke(path, elf_edit.dynamic_entry(path, tag) + 8, "Q", value)


def loop_sysv_chains(path):
    start, size = elf_edit.section(path, ".hash")
    elf_edit.poke(path, start + 8, f"{size // 4 - 2}I", *[1] * (size // 4 - 2))


def edit_section(name, offset, layout, value):
    return lambda path: elf_edit.poke(path, elf_edit.section(path, name)[0] + offset, layout, value)


DAMAGE = {
    "empty": (overwrite(b""), "empty file"),
    "cut in the header": (lambda path: elf_edit.truncate(path, 30), "truncated"),
    "cut in a segment": (lambda path: elf_edit.truncate(path, 5000), "truncated"),
    "lfs": (overwrite(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "Git LFS"),
    "html": (overwrite(b"<html>404</html>"), "not an ELF file"),
    "fifo": (lambda path: (path.unlink(), os.mkfifo(path)), "FIFO"),
    "program headers": (lambda path: elf_edit.poke(path, 32, "Q", 2**63), "past the end"),
    "string table": (point("DT_STRTAB", 2**40), "outside its segments"),
    "string size": (point("DT_STRSZ", 2**64 - 1), "outside its segments"),
    "needed name": (point("DT_NEEDED", 2**31), "out of range"),
    "relocations": (point("DT_RELASZ", 2**62), "outside its segments"),
    "symbol index": (edit_section(".rela.plt", 12, "I", 2**31), "names no symbol"),
    "version list": (edit_section(".gnu.version_r", 12, "I", 2**32 - 16), "out of range"),
    "bucket count": (edit_section(".hash", 0, "I", 2**32 - 1), "out of range"),
    "hash loop": (loop_sysv_chains, "loops"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_library(host, kind):
    damage, words = DAMAGE[kind]
    host.op(at="myop/good.so")
    damage(host.op('TinyName("")', "-Wl,--hash-style=sysv", at="myop/bad.so"))
    host.own()
    status, verdicts, findings, _ = checked(host.site)
    assert (status, verdicts) == (1, {"bad.so": "fails", "good.so": "loads"})
    assert [each["code"] for each in findings] == ["damaged"]
    assert "myop/bad.so" in findings[0]["message"]
    assert words in findings[0]["message"]


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"\xcf\xfa\xed\xfe" + bytes(99), "Mach-O"),
        (b"MZ" + bytes(99), "PE"),
        (b"INPUT(-lx)", "script"),
    ],
)
def test_a_file_that_is_not_for_this_loader(host, contents, words):
    path = host.lab.write(host.site / "myop/_op.so", contents)
    host.own()
    assert words in checked(host.site)[2][0]["message"]
    assert checked(path)[0] == 1
    host.lab.write(host.site / "myop/__init__.py", 'tf.load_op_library("_op.so")')
    host.own()
    assert checked(host.site)[0] == 1


def test_symlink_loops(host):
    host.op()
    os.symlink("self.so", host.site / "myop/self.so")
    os.symlink("..", host.site / "myop/up")
    _, verdicts, findings, _ = checked(host.site)
    assert verdicts == {"op.so": "loads", "self.so": "fails"}
    assert "symlink" in findings[0]["message"]
    assert checked(host.site / "myop/self.so")[0] == 2


def test_unreadable_files_and_folders(host):
    host.op(at="myop/good.so")
    host.op(at="myop/secret.so").chmod(0)
    host.op(at="locked/op.so").parent.chmod(0)
    # Root reads anything, until it gives up the right to.
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*drop, *COMMAND, "site-packages"]
    result = subprocess.run(
        command, capture_output=True, text=True, env=child_environment(), check=False
    )
    (host.site / "locked").chmod(0o700)
    assert result.returncode == 2
    assert "site-packages/myop/secret.so: cannot be read: Permission denied" in result.stderr
    assert "site-packages/locked: cannot be listed" in result.stderr
    assert "1 op library checked" in result.stdout


def test_metadata_that_is_junk_or_a_fifo(host):
    host.op()
    folder = host.own()
    (folder / "METADATA").unlink()
    os.mkfifo(folder / "METADATA")
    with open(folder / "RECORD", "ab") as file:
        file.write(b'"\xff\x00.so,\n' + b"x.so" * 99999)
    host.lab.write(host.site / "myop/metadata.json", "[" * 99999)
    assert checked(host.site)[:2] == (0, {"op.so": "loads"})


@pytest.mark.parametrize("change", [os.unlink, lambda path: os.truncate(path, 100)])
def test_a_file_that_vanishes_or_shrinks_after_it_is_opened(lab, change):
    path = lab.library("op.so", "int f(); void *p = f;")
    module = _core.ElfFiles().open(str(path))
    change(path)
    (binding,) = _core.bind_all([([module], [module])])
    assert binding.damage is not None


def test_a_mapped_file_that_shrinks_is_no_bus_error(lab):
    names = [f"a_function_with_a_long_name_{n}" for n in range(3000)]
    big = lab.library("libbig.so", "".join(f"char {name} = 1;" for name in names))
    op = lab.library("op.so", f"extern char {names[-1]}; void *p = &{names[-1]};")
    provider, user = _core.ElfFiles().open_all([str(big), str(op)])
    os.truncate(big, 0)
    (binding,) = _core.bind_all([([user, provider], [user])])
    assert binding.damage == (1, "it changed while it was being read")


def test_a_library_larger_than_the_memory_cap(host):
    os.truncate(host.op(), 6 << 30)
    assert checked(host.site)[:2] == (0, {"op.so": "loads"})


def doubling(levels):
    """A name whose demangling doubles in length at each level."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    pairs = "".join(f"S0_IS{digits[n]}_S{digits[n]}_E" for n in range(1, levels))
    return f"_ZN10tensorflow1fE1pIiiE{pairs}".replace("1fE1p", "1fE1q1p")


@pytest.mark.parametrize(
    "symbol",
    [doubling(36), "_ZN10tensorflow1fE" + "P" * 900 + "i", "_ZN10tensorflow1f" + "I1a" * 50000],
    ids=["doubling", "deep", "huge"],
)
def test_a_monstrous_mangled_name(host, symbol):
    host.op("Named()", source=f'void Named() __asm__("{symbol}");')
    assert checked(host.site)[:2] == (1, {"op.so": "fails"})
    assert len(abicheck(host.site, preexec_fn=cap_memory).stdout) < 5000


def test_hostile_names_stay_text(host):
    name = "\x1b[2J\n<b>```|$(x)\u202e" + os.fsdecode(b"\xff")
    op = host.op(needs=[host.lab.library("gone/libx.so", soname=f"{name}.so".replace(",", ""))])
    op.rename(op.with_name(f"{name}.so"))
    record(host.site, "myop", "1.0", "nothing")
    for form in ("text", "markdown", "junit"):
        output = abicheck(host.site, "-v", "--format", form).stdout
        assert "\\x1b[2J\\x0a" in output
        assert not {"\x1b", "\u202e"} & set(output)
    ElementTree.fromstring(output)
    markdown = abicheck(host.site, "--format", "markdown").stdout
    assert "<b>" not in markdown.partition("````text")[0]
    assert f"{name}.so" in checked(host.site)[1]


def test_a_suggested_command_is_one_safe_shell_line(host):
    elf_edit.truncate(host.op(), 3000)
    folder = host.own()
    (folder / "METADATA").write_text("Name: --index-url=x; touch pwned\nVersion: $(id)\n")
    (finding,) = abicheck_ops.check(host.site).findings
    assert shlex.split(finding.fixes[0].command)[-1] == "index-url=x; touch pwned==$(id)"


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
