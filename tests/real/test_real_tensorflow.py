"""Real TensorFlow, real op wheels, and a real op built against its headers."""

import shlex
import subprocess

import pytest

import abicheck_ops
from support import downloads, frameworks
from support.command import ROOT, abicheck
from support.lab import assert_names_the_same_thing, codes
from support.tools import need

pytestmark = pytest.mark.download

# 2.10 can show every wrong flag, but needs Python 3.9 or 3.10.
RELEASES = ("2.10.0", "2.15.0", "2.21.0", "2.8.0")
DEFAULT = next(filter(frameworks.python_for, RELEASES), RELEASES[0])
SAGEMAKER = "sagemaker-tensorflow==2.10.0.1.16.0"

OP = """
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
using namespace tensorflow;

REGISTER_OP("Scale").Attr("factor: int").Input("x: int32").Output("y: int32");

struct ScaleOp : OpKernel {
  explicit ScaleOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("factor", &factor));
  }
  void Compute(OpKernelContext* context) override {
    Tensor* y;
    OP_REQUIRES_OK(context, context->allocate_output(0, context->input(0).shape(), &y));
    y->flat<int32_t>() = context->input(0).flat<int32_t>() * factor;
  }
  int factor;
};
REGISTER_KERNEL_BUILDER(Name("Scale").Device(DEVICE_CPU), ScaleOp);
"""
COMPUTE = """
import sys, tensorflow as tf
print(tf.load_op_library(sys.argv[1]).scale([1, 2, 3], factor=7).numpy().tolist())
"""


@pytest.fixture(
    params=[
        pytest.param(each, marks=() if each == DEFAULT else pytest.mark.slow) for each in RELEASES
    ]
)
def release(request):
    return request.param


def agreed_report(prefix, path):
    """abicheck's report, once `tf.load_op_library` is seen to agree with each verdict."""
    report = abicheck_ops.check(path, against=prefix)
    libraries = report.checks[0].libraries
    real = frameworks.load_op_libraries(prefix, [each.path for each in libraries])
    assert libraries
    for library in libraries:
        assert library.verdict == ("fails" if real[library.path] else "loads")
        assert_names_the_same_thing(library, real[library.path] or "")
    return report


def flags(prefix, *half):
    return shlex.split(abicheck("flags", "--against", prefix, *half).stdout)


def build(lab, *options):
    command = [
        need("g++"),
        "-shared",
        "-fPIC",
        "-w",
        lab.write("op.cc", OP),
        "-o",
        "op.so",
        *options,
    ]
    subprocess.run(command, check=True)
    return lab.root / "op.so"


def test_a_wheel_that_loads():
    minor = DEFAULT.rpartition(".")[0]
    text = downloads.unpacked(f"tensorflow-text=={minor}.*", frameworks.TENSORFLOW[DEFAULT][0][0])
    assert not codes(agreed_report(frameworks.tensorflow(DEFAULT), text))


def test_a_wheel_that_does_not():
    report = agreed_report(frameworks.tensorflow(DEFAULT), downloads.unpacked(SAGEMAKER))
    assert codes(report) == ["abseil-lts"]


def test_the_catalog_agrees_with_the_installed_release():
    package = downloads.unpacked(SAGEMAKER)
    installed, stored = (
        abicheck_ops.check(package, against=host).checks[0].libraries
        for host in (frameworks.tensorflow(DEFAULT), f"tensorflow-cpu=={DEFAULT}")
    )
    assert stored == installed


def test_the_manuals_example_of_a_wheel():
    result = abicheck(downloads.wheel(SAGEMAKER), "--against", "tensorflow==2.10.0")
    assert result.returncode == 1
    manual = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
    example = manual.partition("```console\n")[2].partition("```")[0]
    assert result.stdout == example.partition("\n")[2]


def test_metadata_that_offers_a_build_it_does_not_fit():
    result = abicheck(downloads.wheel("tensorflow-text==2.19.0"))
    assert result.returncode == 1
    assert "error[host-variant]" in result.stdout
    assert "although its metadata offers tensorflow-cpu" in result.stdout


def test_an_op_built_with_our_flags_alone_computes(lab, release):
    prefix = frameworks.tensorflow(release)
    op = build(lab, *flags(prefix))
    assert not abicheck_ops.check(op, against=prefix).findings
    assert frameworks.run(prefix, COMPUTE, op).stdout == "[7, 14, 21]\n"


def test_the_wrong_string_abi(lab, release):
    prefix = frameworks.tensorflow(release)
    right = flags(prefix)
    flipped = f"-D_GLIBCXX_USE_CXX11_ABI={int('-D_GLIBCXX_USE_CXX11_ABI=0' in right)}"
    report = agreed_report(prefix, build(lab, *right, "-U_GLIBCXX_USE_CXX11_ABI", flipped))
    assert codes(report) == ["cxx11-abi"]
    assert "another release" not in report.findings[0].message


def test_the_wrong_standard(lab, release):
    if release not in ("2.8.0", "2.10.0"):
        pytest.skip("its headers compile only as C++17")
    prefix = frameworks.tensorflow(release)
    wrong = "-std=c++17" if release == "2.8.0" else "-std=c++14"
    assert codes(agreed_report(prefix, build(lab, *flags(prefix), wrong))) == ["cxx-standard"]


def test_not_linking_the_framework(lab, release):
    prefix = frameworks.tensorflow(release)
    report = agreed_report(prefix, build(lab, *flags(prefix, "--compile")))
    assert codes(report) == ([] if release == "2.21.0" else ["not-linked"])  # 2.21 is global.


@pytest.mark.slow
@pytest.mark.parametrize(("version", "crashes"), [("2.14.0", False), ("2.8.0", True)])
def test_a_vtable_mismatch_is_a_real_crash(lab, version, crashes):
    """The package for 2.8.0 was built against other headers than that release's."""
    package = downloads.unpacked(f"sagemaker-tensorflow=={version}.*")
    prefix = frameworks.tensorflow(version)
    lab.write("inputdataconfig.json", '{"c": {"TrainingInputMode": "Pipe"}}')
    lab.write("c_0", "a\nb\n")
    script = f"""
import sys, tensorflow
sys.path.insert(0, {str(package)!r})
from sagemaker_tensorflow import PipeModeDataset
list(PipeModeDataset("c", record_format="TextLine", pipe_dir=".", state_dir=".", config_dir="."))
"""
    assert frameworks.run(prefix, script).returncode == (-11 if crashes else 0)
    assert codes(agreed_report(prefix, package)) == ["vtable-mismatch"] * crashes
