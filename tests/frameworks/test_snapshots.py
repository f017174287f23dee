"""A snapshot answers as its host does, in this release and in every later one."""

import json
import os
import shutil
import venv
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

import abicheck_ops
from abicheck_ops import _core
from abicheck_ops.cli.facts import capture_host
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.snapshots import Snapshot, write_snapshot
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.session import Session
from support.command import abicheck
from support.lab import codes
from support.tiny_host import TinyHost
from support.virtuals import host_source, op_source
from support.wheels import make_wheel

# Made from the wheel of `virtual_host`. It is released: never regenerate it.
FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1.abi"


def virtual_host(lab, **options):
    return TinyHost(lab, source=host_source(["First", "Added", "Second", "Third"]), **options)


def one_op_of_each_kind(host):
    host.op(at="fine/op.so")
    host.op("TinyShape({})", "-DLTS=lts_20210324", at="abseil/op.so")
    host.op("TinyFail({})", "-DHOME=tsl", at="moved/op.so")
    host.op("TinyInternal()", at="scope/op.so")
    host.op("PyNot()", source='extern "C" void PyNot();', at="python/op.so")
    host.op(source=op_source("struct Op : Base {};"), at="virtual/op.so")


def answers(report):
    (check,) = report.checks
    return check.libraries, [(each.code, each.message) for each in check.findings]


@pytest.mark.parametrize("layout", ["target folder", "venv", "global"])
def test_a_snapshot_gives_its_hosts_answers(lab, layout):
    site = "site-packages"
    if layout == "venv":
        venv.create("env", symlinks=True)
        site = next(Path("env/lib").glob("*/site-packages"))
    host = virtual_host(lab, site=site)
    if layout == "global":
        lab.write(host.site / "tensorflow/python/pywrap_dlopen_global_flags.py")
    one_op_of_each_kind(host)
    live = abicheck_ops.check(host.site)
    assert abicheck("snapshot", host.site, "-o", "host.abi").returncode == 0
    shutil.rmtree(host.site / "tensorflow")
    stored = abicheck_ops.check(host.site, against="host.abi")
    assert answers(stored) == answers(live)
    assert "vtable-mismatch" in codes(stored)
    local = {"source": "", "compile_flags": (), "link_flags": ()}
    assert replace(stored.checks[0].host, **local) == replace(live.checks[0].host, **local)


def test_format_1_still_opens_whole(lab):
    host = virtual_host(lab)
    one_op_of_each_kind(host)
    stored = abicheck_ops.check(host.site, against=FORMAT_1)
    assert answers(stored) == answers(abicheck_ops.check(host.site))
    assert sorted(codes(stored)) == ["abseil-lts", "moved-symbol", "not-linked", "vtable-mismatch"]
    result = abicheck("flags", "--against", FORMAT_1)
    assert result.stdout.split() == [
        "-D_GLIBCXX_USE_CXX11_ABI=1",
        "-std=c++17",
        "-DEIGEN_MAX_ALIGN_BYTES=64",
        "-DNDEBUG",
        "-l:libtensorflow_framework.so.2",
    ]
    assert "no -I or -L" in result.stderr


def test_adding_hosts_in_any_order_gives_the_same_bytes(lab):
    wheels = [
        make_wheel(TinyHost(lab, source=f"int only_{n};").site, "tensorflow", f"2.{n}")
        for n in (1, 2)
    ]
    for path, order in (("forwards", wheels), ("backwards", wheels[::-1])):
        writer, records = _core.StoreWriter(), []
        for wheel in order:
            with Session(Root(), SUPPORTED) as session:
                records.append(capture_host(str(wheel), session, writer))
            write_snapshot(path, writer, sorted(records, key=lambda record: record.host.version))
            saved = Snapshot(Root(), path, SUPPORTED)
            writer, records = _core.StoreWriter(saved.store), saved.records
    assert Path("forwards").read_bytes() == Path("backwards").read_bytes()


def rewritten(change):
    with zipfile.ZipFile(FORMAT_1) as source, zipfile.ZipFile("changed.abi", "w") as target:
        members = {name: source.read(name) for name in source.namelist()}
        manifest = json.loads(members.pop("abicheck-snapshot.json"))
        change(manifest, members)
        for name, contents in {"abicheck-snapshot.json": json.dumps(manifest), **members}.items():
            target.writestr(name, contents)
    return "changed.abi"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda manifest, _: manifest.update(format=2), "from a newer abicheck"),
        (lambda manifest, _: manifest.update(hosts=[]), "damaged"),
        (lambda manifest, _: manifest.update(hosts=[7]), "damaged"),
        (lambda manifest, _: manifest["hosts"][0].pop("version"), "lacks 'version'"),
        (lambda manifest, _: manifest["hosts"][0].update(framework="jax"), "does not know"),
        (lambda manifest, _: manifest["hosts"][0]["libraries"][0].update(module=9), "damaged"),
        (lambda manifest, _: manifest["hosts"][0]["libraries"][0].update(module=-1), "damaged"),
        (lambda _, members: members.pop("names/0"), "damaged"),
        (lambda _, members: members.update(index=members["index"][:-3]), "damaged"),
        (lambda _, members: members.update({"names/0": members["names/0"][:-1]}), "damaged"),
    ],
)
def test_a_bad_snapshot_is_an_error(host, change, words):
    host.op()
    (error,) = abicheck_ops.check(host.site, against=rewritten(change)).errors
    assert error.path == "changed.abi"
    assert words in error.message


def test_any_cut_or_flipped_byte_is_refused_or_harmless(host):
    host.op()
    whole = FORMAT_1.read_bytes()
    expected = answers(abicheck_ops.check(host.site, against=FORMAT_1))
    for place in range(0, len(whole), 7):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :],
        ):
            report = abicheck_ops.check(host.site, against=host.lab.write("damaged.abi", damaged))
            assert report.errors or answers(report) == expected


def test_a_failed_snapshot_leaves_the_old_file(lab):
    lab.write("out/host.abi", "earlier")
    assert abicheck("snapshot", "out", "-o", "out/host.abi").returncode == 2
    assert "cannot be written" in abicheck("snapshot", FORMAT_1, "-o", "no/folder/x.abi").stderr
    assert (os.listdir("out"), Path("out/host.abi").read_text()) == (["host.abi"], "earlier")
