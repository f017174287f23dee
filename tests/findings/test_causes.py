"""Each cause, on a tiny host. `host.check` holds every verdict against a real dlopen."""

import shlex

import pytest

from support.command import abicheck
from support.lab import codes, only_finding
from support.tiny_host import OLD_STRINGS, OTHER_ABSEIL, TinyHost


def causes(report):
    return {s.cause for c in report.checks for each in c.libraries for s in each.missing_symbols}


def by_name(symbol):
    """Source and a call for a function that has exactly this symbol."""
    return {"source": f'void Named() __asm__("{symbol}");', "calls": "Named()"}


@pytest.mark.parametrize(
    ("call", "flags", "code", "words"),
    [
        ('TinyName("")', [OLD_STRINGS], "cxx11-abi", "the old C++ string ABI"),
        (
            "TinyShape({})",
            [OTHER_ABSEIL],
            "abseil-lts",
            "lts_20210324; this TensorFlow has lts_20220623",
        ),
        ("TinyShape({})", ["-DLTS=lts_2020_02_25"], "abseil-lts", "lts_2020_02_25"),
        ("TinyView({})", ["-std=c++14"], "cxx-standard", "C++14 or older"),
        ("TinyFail({})", ["-DHOME=tsl"], "moved-symbol", "under other namespaces"),
        ("TinySize(1, 2)", ["-DEXTRA=,long"], "changed-signature", "with other parameters"),
        ("TinyInternal()", [], "not-linked", "_pywrap_tensorflow_internal.so"),
    ],
)
def test_cause(host, call, flags, code, words):
    host.op(call, *flags)
    report = host.check()
    finding = only_finding(report)
    assert (finding.code, finding.severity) == (code, "error")
    assert words in finding.message
    (symbol,) = report.checks[0].libraries[0].missing_symbols
    assert symbol.cause == code
    assert symbol.demangled.startswith(f"tensorflow::{call.partition('(')[0]}(")
    assert call.partition("(")[0] in symbol.host_has


@pytest.mark.parametrize(
    ("wanted", "exported", "code"),
    [
        ("_ZN10tensorflow4GoneEv", "unrelated", "absent-symbol"),
        ("_ZN10tensorflow1A3RunEv", "_ZN10tensorflow1B3RunEv", "absent-symbol"),
        ("_ZN10tensorflow3EnvC1Ev", "_ZN10tensorflow3EnvC2Ev", "absent-symbol"),
        ("_ZN10tensorflow5Shape3DimEi", "_ZN3xla5Shape3DimEb", "absent-symbol"),
        ("_ZN10tensorflow3Env7DefaultEv", "_ZN3tsl3Env7DefaultEv", "moved-symbol"),
        ("_ZN10tensorflow5mutex4lockEv", "_ZN7newhome5mutex4lockEv", "moved-symbol"),
        ("_ZN10tensorflow1AlsEi", "_ZN3tsl1AlsEi", "moved-symbol"),
        (
            "_ZN10tensorflow1fEN3c108optionalIiEE",
            "_ZN10tensorflow1fESt8optionalIiE",
            "moved-symbol",
        ),
        ("_ZN10tensorflow9TinyShapeEN4absl4SpanE", "unrelated", "abseil-lts"),
        ("AbslWake_lts_20210324", "AbslWake_lts_20220623", "abseil-lts"),
        ("_ZN4absl12lts_202103245Mutex4LockEv", "unrelated", "abseil-lts"),
        ("_ZN10tensorflow5TraceEv", "_ZN10tensorflow5TraceB5cxx11Ev", "cxx11-abi"),
        (
            "_ZN10tensorflow8TinyNameERKNSt3__112basic_stringIcNS0_11char_traitsIcEENS0_9allocatorIcEEEE",
            "unrelated",
            "cxx11-abi",
        ),
        (
            "_ZN10tensorflow3Log3PutIiTnNSt9enable_ifIXsrT_5valueEiE4typeELi0EEEvRKS3_",
            "_ZN10tensorflow3Log3PutIiLi0EEEvRKT_",
            "compiler-mangling",
        ),
        (
            "_ZN10tensorflow3Log3PutIiLi0EEEvRKT_",
            "_ZN10tensorflow3Log3PutIiTnNSt9enable_ifIXsrT_5valueEiE4typeELi0EEEvRKS3_",
            "compiler-mangling",
        ),
        ("__cudaRegisterFatBinary", "unrelated", "host-variant"),
    ],
)
def test_spelling(lab, wanted, exported, code):
    host = TinyHost(lab, source=f'void Named() __asm__("{exported}"); void Named() {{}}')
    host.op(**by_name(wanted))
    report = host.check()
    assert codes(report) == [code]
    assert causes(report) == {code}


def test_a_new_return_type_is_not_blamed_on_the_string_abi(lab):
    host = TinyHost(lab, source="namespace tensorflow { const char* Trace() { return 0; } }")
    host.op("Trace()", source="namespace tensorflow { std::string Trace(); }")
    assert codes(host.check()) == ["changed-signature"]


def test_differences_stack(host):
    host.op('TinyBoth({}, "")', OLD_STRINGS, OTHER_ABSEIL)
    finding = only_finding(host.check())
    assert finding.code == "cxx11-abi"
    assert "also built against abseil lts_20210324" in finding.message


def test_many_libraries_and_causes_make_one_finding(host):
    for number in range(5):
        host.op("TinyShape({}); TinyFail({})", OTHER_ABSEIL, "-DHOME=tsl", at=f"myop/op{number}.so")
    host.op(at="myop/fine.so")
    host.own()
    report = host.check()
    finding = only_finding(report)
    assert (finding.code, len(finding.libraries)) == ("abseil-lts", 5)
    assert "5 of its 6 op libraries" in finding.message
    assert causes(report) == {"abseil-lts", "moved-symbol"}


@pytest.mark.parametrize(
    "built", [[], [OLD_STRINGS], ["-std=c++14"], ["-std=c++14", OLD_STRINGS, OTHER_ABSEIL]]
)
def test_the_flags_are_read_from_the_host_and_they_work(lab, built):
    host = TinyHost(lab, *built)
    flags = shlex.split(abicheck("flags", "--against", host.site).stdout)
    headers = [flag for flag in built if flag.startswith("-DLTS")]
    host.op('TinyBoth({}, ""); TinyView({})', *headers, *flags, link=False)
    report = host.check()
    assert not report.findings
    assert report.checks[0].host.abseil == ("lts_20210324" if headers else "lts_20220623")


def test_the_compiler_and_its_flags_are_reported(host):
    host.op("TinyView({})", "-std=c++14", "-g", "-O2")
    message = only_finding(host.check()).message
    assert "built by GCC" in message
    assert "-std=c++14" in message


def test_an_op_for_another_major_release(host):
    other = host.lab.library("old/libtensorflow_framework.so.1")
    host.op(link=False, needs=[other])
    report = host.check()
    assert codes(report) == ["missing-library"]
    assert "built for TensorFlow 1" in only_finding(report).message
    assert causes(report) == {"missing-library"}


def test_the_copy_that_wins_is_named(lab):
    old = lab.versioned("site-packages/tensorflow/libdep.so", "int f;", "DEP_1.0 { f; };")
    new = lab.versioned("site-packages/myop/libdep.so", "int g() {}", "DEP_2.0 { g; };")
    host = TinyHost(lab, needs=[old], runpath="$ORIGIN")
    host.op("g()", source='extern "C" int g();', needs=[new], runpath="$ORIGIN")
    finding = only_finding(host.check())
    assert finding.code == "symbol-version"
    assert "tensorflow/libdep.so, which is already loaded; it goes up to DEP_1.0" in finding.message


@pytest.mark.parametrize(
    ("symbol", "platform"),
    [("cudaOccupancyMaxActiveBlocksPerMultiprocessor", "CUDA"), ("hipLaunchKernel", "ROCm")],
)
def test_the_gpu_platform_is_named(host, symbol, platform):
    host.op(**by_name(symbol))
    assert f"It needs the {platform} build" in only_finding(host.check()).message
