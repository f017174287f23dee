"""Rules 1 to 8 of loader/__init__.py. `lab.judge` returns the real loader's verdict."""

import os
import subprocess

import pytest

from abicheck_ops import _core
from abicheck_ops.files.root import LoaderConfig, Root
from support.elf_edit import dynamic_entry, poke
from support.tiny_host import TinyHost
from support.tools import need

DEFINES = "int f(void) { return 1; }"
USES = "int f(void); int g(void) { return f(); }"


def test_an_unused_dependency_must_still_be_found(lab):
    op = lab.library("op.so", needs=[lab.library("elsewhere/liba.so")])
    assert lab.judge(op) == "fails"
    assert lab.result.missing_libraries == ("liba.so",)


def test_all_that_dependencies_lack_is_listed(lab):
    gone = [lab.library(f"elsewhere/lib{name}.so") for name in "bd"]
    middle = lab.library("liba.so", USES, needs=gone[:1])
    op = lab.library("op.so", needs=[middle, gone[1]], runpath="$ORIGIN")
    assert lab.judge(op) == "fails"
    assert set(lab.result.missing_libraries) == {"libb.so", "libd.so"}
    assert [(s.name, s.needed_by) for s in lab.result.missing_symbols] == [("f", str(middle))]


def test_a_cycle_loads(lab):
    first = lab.library("liba.so")
    second = lab.library("libb.so", needs=[first], runpath="$ORIGIN")
    lab.library("liba.so", needs=[second], runpath="$ORIGIN")
    assert lab.judge(first) == "loads"


def test_breadth_first_order_decides_which_copy_is_reused(lab):
    good = lab.library("good/libshared.so", DEFINES)
    lab.library("stale/libshared.so")
    deep = lab.library("libdeep.so", USES, needs=[good], runpath="$ORIGIN/good")
    op = lab.library("op.so", needs=[deep, good], runpath="$ORIGIN:$ORIGIN/stale")
    assert lab.judge(op) == "fails"


def test_a_loaded_soname_is_reused_without_a_search(lab):
    wanted = lab.library("elsewhere/libreal.so.1", DEFINES)
    alias = lab.library("libalias.so")
    op = lab.library("op.so", USES, needs=[alias, wanted], runpath="$ORIGIN")
    lab.library("libalias.so", DEFINES, soname="libreal.so.1")
    assert lab.judge(op) == "loads"


def test_the_hosts_stale_copy_beats_a_bundled_one(lab):
    stale = lab.library("site-packages/tensorflow/libshared.so")
    host = TinyHost(lab, needs=[stale], runpath="$ORIGIN")
    bundled = lab.library("site-packages/myop/libshared.so", DEFINES)
    op = host.op("f()", source='extern "C" int f();', needs=[bundled], runpath="$ORIGIN")
    assert host.verdict(op) == "fails"


def test_one_inode_loads_once_with_its_first_origin(lab):
    leaf = lab.library("first/libleaf.so")
    first = lab.library("first/liba.so", needs=[leaf], runpath="$ORIGIN", soname=False)
    os.makedirs("second")
    os.link(first, "second/libb.so")
    flags = ["-Lfirst", "-la", "-Lsecond", "-lb"]
    assert (
        lab.judge(lab.library("op.so", "", *flags, runpath="$ORIGIN/first:$ORIGIN/second"))
        == "loads"
    )


@pytest.mark.parametrize(
    ("name", "folder", "verdict"),
    [
        ("$ORIGIN/sub/liba.so", "/", "loads"),
        ("${ORIGIN}/sub/liba.so", "/", "loads"),
        ("sub/liba.so", ".", "loads"),
        ("sub/liba.so", "sub", "fails"),
    ],
)
def test_a_name_with_a_slash_is_a_path(lab, monkeypatch, name, folder, verdict):
    op = lab.library("op.so", needs=[lab.library("sub/liba.so", soname=name)], runpath="$ORIGIN")
    monkeypatch.chdir(folder)
    assert lab.judge(op) == verdict


@pytest.mark.parametrize(("kind", "verdict"), [("rpath", "loads"), ("runpath", "fails")])
def test_ld_library_path_comes_between_rpath_and_runpath(lab, monkeypatch, kind, verdict):
    op = lab.library(
        "op.so", USES, needs=[lab.library("own/liba.so", DEFINES)], **{kind: "$ORIGIN/own"}
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(lab.library("other/liba.so").parent))
    assert lab.judge(op) == verdict


def test_the_plugins_own_folder_is_not_searched(lab):
    assert lab.judge(lab.library("sub/op.so", needs=[lab.library("sub/liba.so")])) == "fails"


@pytest.mark.parametrize("entry", ["/nowhere:", ".", "/nowhere;."])
def test_empty_and_relative_entries_use_the_working_directory(lab, monkeypatch, entry):
    op = lab.library("sub/op.so", needs=[lab.library("liba.so")])
    monkeypatch.setenv("LD_LIBRARY_PATH", entry)
    assert lab.judge(op) == "loads"


def test_runpath_beats_the_system(lab):
    lab.library("own/libresolv.so.2", DEFINES)
    op = lab.library("op.so", USES, "-l:libresolv.so.2", runpath="$ORIGIN/own")
    assert lab.judge(op) == "loads"


def test_ld_preload_is_global(lab, monkeypatch):
    op = lab.library("op.so", USES)
    monkeypatch.setenv("LD_PRELOAD", str(lab.library("liba.so", DEFINES)))
    assert lab.judge(op) == "loads"


@pytest.mark.parametrize(("kind", "verdict"), [("rpath", "loads"), ("runpath", "fails")])
def test_only_rpath_is_inherited(lab, kind, verdict):
    middle = lab.library("deps/liba.so", needs=[lab.library("deps/libb.so")])
    assert lab.judge(lab.library("op.so", needs=[middle], **{kind: "$ORIGIN/deps"})) == verdict


def test_runpath_turns_off_inherited_rpath(lab):
    middle = lab.library("deps/liba.so", needs=[lab.library("deps/libb.so")], runpath="/nowhere")
    assert lab.judge(lab.library("op.so", needs=[middle], rpath="$ORIGIN/deps")) == "fails"


def test_an_ancestors_rpath_reaches_past_a_runpath(lab):
    lower = lab.library("own/libb.so", needs=[lab.library("deps/libleaf.so")])
    middle = lab.library("deps/liba.so", needs=[lower], runpath="$ORIGIN/../own")
    assert lab.judge(lab.library("op.so", needs=[middle], rpath="$ORIGIN/deps")) == "loads"


def test_origin_is_the_folder_of_the_symlink(lab):
    real = lab.library("real/op.so", needs=[lab.library("real/liba.so")], runpath="$ORIGIN")
    os.symlink(real, "link.so")
    assert lab.judge(real) == "loads"
    assert lab.judge(lab.root / "link.so") == "fails"


def test_dot_dot_is_followed_on_disk(lab):
    dependency = lab.library("far/liba.so")
    os.makedirs("far/inner")
    os.symlink("far/inner", "link")
    assert lab.judge(lab.library("op.so", needs=[dependency], runpath="$ORIGIN/link/..")) == "loads"
    assert (
        lab.judge(lab.library("op.so", needs=[dependency], runpath="$ORIGIN/no/../far")) == "fails"
    )


@pytest.mark.parametrize("token", ["LIB", "PLATFORM"])
def test_lib_and_platform_expand(lab, token):
    value = getattr(Root({}).loader, token.lower())
    op = lab.library("op.so", needs=[lab.library(f"{value}/liba.so")], runpath=f"$ORIGIN/${token}")
    assert lab.judge(op) == "loads"


@pytest.mark.parametrize(
    "subfolder",
    ["glibc-hwcaps/x86-64-v2", "glibc-hwcaps/x86-64-v4", "glibc-hwcaps/other", "tls", "tls/x86_64"],
)
def test_supported_subfolders_beat_the_folder(lab, subfolder):
    """Which are supported depends on the machine, so only agreement is required."""
    good = lab.library(f"deps/{subfolder}/liba.so", DEFINES)
    lab.library("deps/liba.so")
    verdict = lab.judge(lab.library("op.so", USES, needs=[good], runpath="$ORIGIN/deps"))
    assert verdict == "fails" or not subfolder.endswith("other")


def test_nodeflib_removes_the_system_folders(lab):
    assert lab.judge(lab.library("op.so", "", "-l:libresolv.so.2")) == "loads"
    assert (
        lab.judge(lab.library("op.so", "", "-l:libresolv.so.2", "-Wl,-z,nodefaultlib")) == "fails"
    )


@pytest.mark.parametrize(("option", "verdict"), [("filter", "fails"), ("auxiliary", "loads")])
def test_a_missing_filter_is_fatal_and_an_auxiliary_is_not(lab, option, verdict):
    assert lab.judge(lab.library("op.so", "", f"-Wl,--{option}=libgone.so")) == verdict


def test_runpath_hides_an_rpath_in_the_same_file(lab):
    op = lab.library("op.so", needs=[lab.library("deps/liba.so")], rpath="$ORIGIN/deps")
    poke(op, dynamic_entry(op, "DT_SONAME"), "q", 29)  # DT_RUNPATH
    assert lab.judge(op) == "fails"


@pytest.mark.parametrize("form", ["new", "compat"])
def test_the_cache_is_read_as_ldconfig_prints_it(lab, form):
    lab.library("deps/libcached.so.1")
    lab.write("ld.so.conf", str(lab.root / "deps"))
    ldconfig = [need("ldconfig"), "-C", lab.root / "cache"]
    subprocess.run([*ldconfig, "-X", "-i", "-c", form, "-f", lab.root / "ld.so.conf"], check=True)
    printed = subprocess.run([*ldconfig, "-p"], capture_output=True, text=True, check=True).stdout
    expected = [
        (line.split()[0], line.split()[-1]) for line in printed.splitlines() if "=>" in line
    ]
    assert _core.read_ld_cache((lab.root / "cache").read_bytes()) == expected
    machine = LoaderConfig(Root({}), str(lab.root / "cache"))
    assert machine.cached_paths("libcached.so.1") == [str(lab.root / "deps/libcached.so.1")]
