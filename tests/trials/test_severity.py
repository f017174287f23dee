"""Which failures break a package."""

import pytest

import abicheck_ops
from support import elf_edit
from support.lab import codes, really_runs


def test_a_failing_variant_is_a_note_while_another_library_loads(host, gone):
    host.op(at="myop/ffmpeg.so", needs=[gone("libavformat.so.58")])
    assert codes(host.check()) == ["missing-library"]
    host.op()
    report = host.check()
    assert (codes(report), codes(report, "note")) == ([], ["missing-library"])


def test_lacking_a_host_symbol_is_an_error_even_so(host):
    host.op()
    host.op("TinyInternal()", at="myop/second.so")
    assert codes(host.check()) == ["not-linked"]


def test_an_unlinked_leftover_is_a_note_unless_python_names_it(host):
    host.op()
    host.op(at="myop/libleftover.so", link=False)
    assert codes(host.check(), "note") == ["not-linked"]
    host.lab.write(host.site / "myop/__init__.py", 'load("libleftover.so")')
    assert codes(host.check(), "error") == ["not-linked"]


def test_a_library_may_rely_on_what_the_library_that_needs_it_links(host):
    inner = host.op("TinyInternal()", at="myop/libinner.so")
    host.op(needs=[inner, host.entry], runpath="$ORIGIN")
    load = "import tensorflow as tf\ntf.load_op_library(__path__[0] + '/op.so')\n"
    host.lab.write(host.site / "myop/__init__.py", load)
    assert really_runs("import myop", host.site)
    report = host.check()
    assert (codes(report), codes(report, "note")) == ([], ["not-linked"])


def test_a_failing_file_named_as_path_is_an_error(host, gone):
    host.op()
    variant = host.op(at="myop/ffmpeg.so", needs=[gone("libavformat.so.58")])
    assert codes(abicheck_ops.check(variant)) == ["missing-library"]


def test_a_missing_libc_version_is_an_error(host):
    host.op()
    future = host.lab.versioned("future/libm.so.6", "int f() {}", "GLIBC_9.9 { f; };", "-nostdlib")
    host.op("f()", source='extern "C" int f();', at="myop/new.so", needs=[future])
    assert codes(host.check()) == ["symbol-version"]


def test_the_gpu_driver_is_only_ever_a_note(host, gone):
    driver = gone("libnvidia-tiny.so.1", "void cuInit() {}")
    op = host.op("cuInit()", source='extern "C" void cuInit();', needs=[driver])
    assert host.verdict(op) == "fails"
    for report in (host.check(), abicheck_ops.check(op)):
        assert (codes(report), codes(report, "note")) == ([], ["missing-library"])


def test_a_bad_plugin_is_an_error(host, gone):
    host.op(at="tensorflow-plugins/good.so")
    bad = host.lab.library(host.site / "tensorflow-plugins/bad.so", needs=[gone("libgone.so")])
    (finding,) = abicheck_ops.check(host.site).findings
    assert (finding.severity, finding.libraries) == ("error", (str(bad),))


def test_a_library_in_record_is_taken_as_loaded_first(host):
    op = host.op(needs=[host.lab.library(host.site / "myop/lib/libhelper.so")])
    assert host.verdict(op) == "fails"
    host.own()
    report = abicheck_ops.check(host.site)
    assert report.checks[0].libraries[0].verdict == "loads"
    assert (codes(report), codes(report, "note")) == ([], ["missing-library"])


def test_all_raises_no_alarm_over_ordinary_packages(host, gone):
    host.lab.library(host.site / "science/optional.so", needs=[gone("libtbb.so.12")])
    host.lab.library(host.site / "science/late.so", "void blas(); void *p = blas;")
    host.lab.write(host.site / "science/libscript.so", "INPUT(libscript.so.1)" + " " * 64)
    elf_edit.set_machine(host.lab.library(host.site / "science/helper_s390.so"), 22)
    host.own("science")
    report = host.check(all=True)
    assert codes(report) == []
    assert len(codes(report, "note")) == 4


def test_an_op_for_another_processor(host):
    elf_edit.set_machine(host.op(), 22)
    assert codes(host.check()) == ["wrong-platform"]


@pytest.mark.parametrize("contents", ["", "a stub, for the tests"])
def test_a_placeholder_in_an_ordinary_package_is_a_note(host, contents):
    stub = host.lab.write(host.site / "science/data/stub.so", contents)
    host.own("science")
    report = host.check()
    assert (codes(report), codes(report, "note")) == ([], ["damaged"])
    stub.write_text("overwritten since")
    assert codes(host.check()) == ["damaged"]
    host.lab.write(host.site / "science/__init__.py", "tf.load_op_library(path)")
    host.own("science")
    assert codes(host.check()) == ["damaged"]


def test_a_library_is_called_what_it_is(host, gone):
    host.op(at="driven/op.so", needs=[gone("libnvidia-tiny.so.1")])
    host.op("TinyInternal()", at="store/op.so", needs=[gone("librocksdb.so.tiny")])
    messages = {
        finding.message.partition(". ")[0]: finding.message for finding in host.check().findings
    }
    assert "1 library of driven can load only where there is a GPU driver" in messages
    assert any("needs librocksdb.so.tiny" in message for message in messages.values())


@pytest.mark.parametrize(
    ("flag", "errors"), [("RTLD_GLOBAL", []), ("RTLD_LOCAL", ["absent-symbol"])]
)
def test_a_library_may_leave_ffmpeg_for_its_package_to_open(host, gone, flag, errors):
    host.op()
    host.op("av_free()", at="myop/video.so", source='extern "C" void av_free();')
    ffmpeg = gone("libavutil.so.56", "void av_free() {}")
    opens = (
        f"ctypes.CDLL({str(ffmpeg)!r}, ctypes.{flag}); ctypes.CDLL(myop.__path__[0] + '/video.so')"
    )
    host.lab.write(host.site / "myop/__init__.py")
    host.lab.write(host.site / "myop/decoding.py", f"import ctypes, myop; {opens}")
    assert really_runs("import tensorflow, myop.decoding", host.site) == (not errors)
    assert codes(host.check()) == errors


def test_an_underlinked_library_loads_with_the_one_that_needs_it(host):
    base = host.op(at="myop/base.so", source='void Config() {} const char* base = "Base";')
    common = host.op("Config()", at="myop/common.so", source="void Config();")
    host.op(source='const char* name = "Op";', needs=[common, base], runpath="$ORIGIN")
    host.lab.write(host.site / "myop/__init__.py")
    loads = "[ctypes.CDLL(f'{myop.__path__[0]}/{name}') for name in ('op.so', 'common.so')]"
    host.lab.write(host.site / "myop/ops.py", f"import ctypes, myop; {loads}")
    assert really_runs("import tensorflow, myop.ops", host.site)
    assert not codes(host.check())
