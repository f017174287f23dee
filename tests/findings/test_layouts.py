"""`layout-mismatch` on catalogued pairs. tests/real/test_real_layouts.py runs each for real."""

import pytest

import abicheck_ops
from support import downloads
from support.command import abicheck
from support.lab import codes, only_finding
from support.tiny_host import TinyHost, record

# A constructor of the real re2::RE2, which shrank in TensorFlow 2.14.
RE2 = 'void Make() __asm__("_ZN3re23RE2C1EPKc");'


def checked(lab, pins, python="3.9"):
    lab.write("requirements.txt", "\n".join(pins.split()))
    return abicheck_ops.check("requirements.txt", python_version=python)


@pytest.mark.parametrize(
    ("pins", "library", "change"),
    [
        (
            "tensorflow==2.14.0 tensorflow-text==2.13.0",
            "_regex_split_ops",
            "RE2 went from 216 to 152",
        ),
        (
            "tensorflow==2.14.0 tensorflow-text==2.15.0",
            "_wordpiece_tokenizer",
            "LookupInterface has",
        ),
        (
            "tensorflow==2.15.0 sagemaker-tensorflow==2.14.0.1.20.0",
            "libPipeModeOp",
            "DatasetBase went from 248 to 256 bytes",
        ),
        ("torch==2.5.1 torchvision==0.19.1", "_C", "CPU was at 48, and is at 49"),
        ("torch==2.5.1 fbgemm-gpu-cpu==0.8.0", "fbgemm_gpu_py", "PyTorch 2.4, going by its date"),
    ],
)
def test_a_pair_that_goes_wrong(lab, pins, library, change):
    report = checked(lab, pins)
    (error,) = (finding for finding in report.findings if finding.severity == "error")
    assert error.code == "layout-mismatch"
    assert [path.rpartition("/")[2] for path in error.libraries] == [f"{library}.so"]
    assert change in error.message
    host = pins.split()[0]
    advised = [it.loads_with for it in report.checks[0].libraries if it.path in error.libraries]
    assert advised[0]
    assert host not in advised[0]
    assert not set(pins.split()) <= set(report.plans[0].pins)
    assert checked(lab, " ".join(report.plans[0].pins)).exit_status() == 0


@pytest.mark.parametrize(
    ("pins", "said"),
    [
        (
            "tensorflow==2.18.0 tensorflow-text==2.19.0",
            "No class or enum that it is seen to use has",
        ),
        ("tensorflow==2.14.0 scann==1.3.0", "ResourceBase has 2 virtual methods in other slots"),
    ],
)
def test_a_pair_that_runs_is_a_warning_that_says_what_changed(lab, pins, said):
    findings = [it for it in checked(lab, pins).findings if it.code != "requirement-conflict"]
    (warning,) = (it for it in findings if it.severity != "note")
    assert (warning.severity, warning.code) == ("warning", "other-release")
    assert said in warning.message


@pytest.mark.parametrize(
    "pins",
    [
        "tensorflow==2.14.0 tensorflow-addons==0.23.0 numpy==1.26.4",
        "torch==2.14.1 torchaudio==2.11.0",
    ],
)
def test_a_pair_that_is_admitted_or_on_the_stable_abi(lab, pins):
    assert codes(checked(lab, pins, "3.11")) == []


def test_layouts_are_used_only_for_the_published_build(lab):
    host = TinyHost(lab, version="2.14.0", source=RE2 + "void Make() {}")
    host.op("Make(); TinyPlain()", source=RE2)
    host.own(requires=["tensorflow~=2.13.0"])
    assert only_finding(host.check()).code == "other-release"


@pytest.mark.download
def test_a_build_from_source_is_not_taken_for_the_wheel_of_its_version(lab):
    """The catalog knows fbgemm-gpu-cpu 0.8.0 as a build for 2.4. This one has no such record."""
    site = downloads.unpacked("fbgemm-gpu-cpu==0.8.0", "3.11")
    assert "layout-mismatch" in abicheck(site, "--against", "torch==2.5.1").stdout
    symbols = (
        "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE",
        "_ZN5torch7LibraryC1ENS0_4KindESsSt8optionalIN3c1011DispatchKeyEEPKcj",
        "_ZN3c1013get_backtraceEmmb",  # The published wheel does not import this.
    )
    source = "".join(f"void {name}(void); void *p{name} = {name};" for name in symbols)
    lab.library("site/fbgemm_gpu/op.so", source, needs=[lab.library("libtorch_cpu.so")])
    record(lab.root / "site", "fbgemm-gpu-cpu", "0.8.0", "fbgemm_gpu")
    assert codes(abicheck_ops.check("site", against="torch==2.5.1")) == []
    record(lab.root / "site", "fbgemm-gpu-cpu", "0.8.0", "fbgemm_gpu", requires=["torch==2.4.1"])
    assert codes(abicheck_ops.check("site", against="torch==2.5.1")) == ["layout-mismatch"]
