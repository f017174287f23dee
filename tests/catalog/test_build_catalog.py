"""scripts/build_catalog.py, on an index of tiny wheels. The real loader says what fits."""

import shutil
import subprocess
import sys

import pytest

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.run import Options, run
from abicheck_ops.session import Session
from support.command import ROOT
from support.lab import codes, really_runs
from support.package_index import PackageIndex
from support.tiny_host import TinyHost, record
from support.tiny_torch import REQUIRES, TinyTorch
from support.virtuals import BEFORE, host_source, op_source
from support.wheels import make_wheel

ABSEIL = {"2.10.0": "-DLTS=lts_20210324", "2.11.0": "-DLTS=lts_20220623"}


@pytest.fixture
def index(lab):
    lab.write("data/packages.json", '{"myop": {"framework": "tensorflow"}}')
    shutil.copy(ROOT / "data/conventions.json", "data")
    with PackageIndex(lab.root / "dist") as server:
        yield server
        server.shutdown()


def update(index):
    index.fetched.clear()
    options = ["--data", "data", "--cache", "cache", "--index-url", index.url]
    command = [sys.executable, ROOT / "scripts/build_catalog.py", *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def check(*paths, **options):
    with Session(Root(), SUPPORTED, Catalog(SUPPORTED, "data")) as session:
        return run(list(map(str, paths)), Options(**options), session).public


def publish_tensorflow(lab, version, *flags, **options):
    host = TinyHost(lab, *flags, site=f"{version}-site-packages", version=version, **options)
    make_wheel(host.site, "tensorflow", version)
    return host


def publish_op(host, version, *flags):
    op = host.op("TinyShape({})", *flags)
    return op, make_wheel(host.site, "myop", version, requires=["tensorflow"])


def test_what_fits_is_what_really_loads(lab, index):
    hosts = {version: publish_tensorflow(lab, version, flag) for version, flag in ABSEIL.items()}
    ops = {f"1.{n}": publish_op(hosts[v], f"1.{n}", ABSEIL[v])[0] for n, v in enumerate(hosts)}
    assert update(index).returncode == 0
    for release in Catalog(SUPPORTED, "data").published("myop"):
        loading = [v for v, host in hosts.items() if host.real(ops[release.version])[0] == "loads"]
        assert release.fits == {"tensorflow": loading}
        assert len(loading) == 1
        for version in hosts:
            pins = lab.write("pins.txt", f"tensorflow=={version}\nmyop=={release.version}")
            assert codes(check(pins)) == ([] if version in loading else ["abseil-lts"])


def test_a_recorded_release_is_tried_on_the_installed_build_and_is_not_advised_if_yanked(
    lab, index
):
    old, new = (publish_tensorflow(lab, version, flag) for version, flag in ABSEIL.items())
    publish_op(old, "1.0", ABSEIL["2.10.0"])
    publish_op(new, "1.1")
    _, last = publish_op(new, "1.2")
    update(index)
    shutil.copy(old.site / "myop/op.so", new.site / "myop")
    new.own("myop", "1.0")

    def commands():
        return [fix.command for fix in check(new.site).findings[0].fixes if fix.command]

    assert commands()[0] == "pip install tensorflow==2.11.0 myop==1.2"
    index.yanked.add(last.name)
    update(index)
    assert commands()[0] == "pip install tensorflow==2.11.0 myop==1.1"
    TinyHost(lab, "-DLTS=lts_20990101", site=new.site, version="2.11.0")  # Built from source.
    assert not [command for command in commands() if "myop" in command]


def test_a_second_run_reads_only_what_is_new_and_rewrites_only_its_files(lab, index):
    host = publish_tensorflow(lab, "2.11.0")
    publish_op(host, "1.0")
    update(index)
    files = {path: path.read_bytes() for path in (lab.root / "data/catalog").iterdir()}
    shutil.rmtree("cache")
    publish_tensorflow(lab, "2.30.0")
    _, wheel = publish_op(host, "1.1")
    broken = lab.write("dist/myop-1.2-py3-none-manylinux2014_x86_64.whl", "cut short")
    result = update(index)
    assert (result.returncode, "could not read myop 1.2" in result.stderr) == (1, True)
    assert index.fetched == {
        wheel.name,
        broken.name,
        wheel.name.replace("myop-1.1", "tensorflow-2.30.0"),
    }
    assert [path.name for path in files if files[path] == path.read_bytes()] == [
        "tensorflow-2.4.abi"
    ]
    fits = [release.fits for release in Catalog(SUPPORTED, "data").published("myop")]
    assert fits == [{"tensorflow": ["2.11.0", "2.30.0"]}] * 2


def test_an_earlier_patch_has_only_its_metadata_until_it_is_wanted(lab, index):
    lab.write("data/packages.json", '{"myop": {"framework": "tensorflow", "wheels": "last-patch"}}')
    host = publish_tensorflow(lab, "2.11.0")
    host.op()
    requires = ["tensorflow==2.11.0", 'pytest; extra == "test"']
    make_wheel(host.site, "myop", "1.0.0", requires=requires)
    last = make_wheel(host.site, "myop", "1.0.1", requires=requires)
    assert update(index).returncode == 0
    earlier, later = Catalog(SUPPORTED, "data").published("myop")
    assert (earlier.is_read, earlier.fits, earlier.requires) == (False, {}, requires[:1])
    assert earlier.built_with == {"tensorflow": "2.11"}
    assert later.fits == {"tensorflow": ["2.11.0"]}

    index.yanked.add(last.name)
    assert update(index).returncode == 0
    earlier, later = Catalog(SUPPORTED, "data").published("myop")
    assert (earlier.is_read, earlier.fits, later.is_yanked) == (True, later.fits, True)


def test_numpy_is_listed_and_none_of_its_wheels_is_opened(lab, index):
    for version in ("1.18.5", "1.26.4", "2.0.0rc1"):
        make_wheel(lab.root / "site", "numpy", version)
    assert update(index).returncode == 0
    (release,) = Catalog(SUPPORTED, "data").published("numpy")
    assert (release.version, release.is_read, release.has_ops) == ("1.26.4", False, False)
    assert not index.fetched


def test_a_record_keeps_virtual_tables_and_what_the_import_reaches(lab, index):
    old = publish_tensorflow(lab, "2.10.0", source=host_source(BEFORE))
    publish_tensorflow(lab, "2.11.0", source=host_source(["Added", *BEFORE]))
    old.op(source=op_source("namespace { struct Op : Base { int Second() { return 2; } }; }"))
    gone = lab.library("elsewhere/libavcodec.so.1")
    old.op(at="myop/video.so", needs=[gone])
    load = "import tensorflow as tf\ntf.load_op_library(__path__[0] + '/op.so')\n"
    guarded = "try:\n    tf.load_op_library(__path__[0] + '/video.so')\nexcept Exception:\n    pass"
    lab.write(old.site / "myop/__init__.py", load + guarded)
    wheel = make_wheel(old.site, "myop", tag="py3-none-manylinux_2_34_x86_64")
    update(index)
    reports = [
        check(path, against=["tensorflow<3"]) for path in (wheel, lab.write("r.txt", "myop==1.0"))
    ]
    of_wheel, of_pin = ([(f.code, f.severity, f.message) for f in r.findings] for r in reports)
    # What a pin lacks of the machine is one note.
    assert [found for found in of_pin if found[0] != "missing-library"] == [
        found for found in of_wheel if found[0] != "missing-library"
    ]
    assert {"vtable-mismatch", "missing-library"} <= {code for code, _, _ in of_pin}


def test_a_cuda_build_includes_what_its_requirements_supply(lab, index):
    torch = TinyTorch(lab)
    make_wheel(torch.site, "torch", "2.99.0", requires=REQUIRES)
    unloaded = lab.library(torch.site / "nvidia/nccl/lib/libextra.so.1", "void extraRun() {}")
    make_wheel(torch.site, "nvidia-nccl-cu13", "2.30.7", ["nvidia/nccl"])
    make_wheel(torch.site, "nvidia-cuda-runtime", "13.0.96", ["nvidia/cu13"])
    make_wheel(
        torch.site,
        "cuda-toolkit",
        "13.0.3",
        [],
        requires=['nvidia-cuda-runtime; extra == "cudart"'],
    )
    assert update(index).returncode == 0
    for name, status in (("ncclAllReduce", 0), ("ncclFromTheFuture", 1)):
        op = torch.op("ext/op.so", f"void {name}(void); void f() {{ {name}(); }}", [torch.nccl])
        record(torch.site, "ext", "1.0", "ext")
        assert torch.loads(op) == (status == 0)
        assert (
            check(make_wheel(torch.site, "ext"), against=["torch==2.99.0"]).exit_status() == status
        )

    # The import does not load this one, so only an op's own RUNPATH finds it.
    for runpath, status in (("$ORIGIN/../nvidia/nccl/lib", 0), ("$ORIGIN", 1)):
        source = "void extraRun(void); void f() { extraRun(); }"
        op = lab.library(
            torch.site / "ext/op.so", source, needs=[torch.c10, unloaded], runpath=runpath
        )
        assert torch.loads(op) == (status == 0)
        assert (
            check(make_wheel(torch.site, "ext"), against=["torch==2.99.0"]).exit_status() == status
        )


BOX = """
namespace tensorflow {
struct Box { Box(); %s long first, second; virtual void Open(); };
}
"""


def test_layouts_come_from_each_wheels_headers_and_rule_a_pair_out(lab, index):
    hosts = {}
    for version, added in (("2.10.0", ""), ("2.11.0", "long added[2];")):
        defined = "tensorflow::Box::Box() : first(1), second(2) {} void tensorflow::Box::Open() {}"
        site = f"{version}-site-packages"
        lab.write(f"{site}/tensorflow/include/box.h", BOX % added)
        hosts[version] = publish_tensorflow(lab, version, source=BOX % added + defined)
    use = (
        'extern "C" long Second() { long room[9]{}; return (new (room) tensorflow::Box)->second; }'
    )
    op = hosts["2.10.0"].op(source=f"#include <new>\n{BOX % ''}{use}")
    wheel = make_wheel(hosts["2.10.0"].site, "myop", requires=["tensorflow>=2.10,<2.11"])
    assert update(index).returncode == 0
    for version, host in hosts.items():
        code = f"import ctypes, tensorflow; assert ctypes.CDLL({str(op)!r}).Second() == 2"
        report = check(wheel, against=[str(host.site)])
        assert codes(report) == ([] if really_runs(code, host.site) else ["layout-mismatch"]), (
            version
        )
    assert "tensorflow::Box went from 24 to 40 bytes" in report.findings[0].message
