"""Which release or rebuild is advised."""

import shlex

import pytest

import abicheck_ops
from support.lab import only_finding
from support.tiny_host import BAD, OLD_STRINGS, UP_TO_2_10, TinyHost, record
from support.wheels import make_wheel


def test_an_abi_flag_is_not_advised_when_the_gap_is_the_release(host):
    host.op('TinyName("")', OLD_STRINGS)
    host.own(requires=["tensorflow~=2.8.0"])
    finding = only_finding(host.check())
    assert "built for another release" in finding.message
    assert not any("CXX11_ABI" in fix.text for fix in finding.fixes)


def test_the_advised_link_flags_work(host):
    host.op("TinyInternal()")
    advice = only_finding(host.check()).fixes[0].text.partition(", with ")[2]
    host.op("TinyInternal()", *shlex.split(advice), link=False)
    assert not host.check().findings


def test_a_known_package_gets_its_own_fix(host):
    host.op("TinyFail({})", "-DHOME=tsl", at="horovod/tensorflow/mpi_lib.so")
    host.lab.write(host.site / "horovod/metadata.json", '{"tensorflow": "2.11.0"}')
    host.own("horovod", "0.28.1", requires=['tensorflow; extra == "tensorflow"'])
    finding = only_finding(host.check())
    assert "names TensorFlow 2.11" in finding.message
    assert "HOROVOD_WITH_TENSORFLOW=1 pip install --no-cache-dir" in finding.fixes[0].command


def test_a_pip_package_on_a_conda_framework_should_come_from_conda(host):
    record(host.site, "tensorflow", "2.99.0", "tensorflow", installer="conda")
    host.op(*BAD)
    host.own()
    (finding,) = host.check().findings
    assert "from the same source as TensorFlow (conda)" in finding.fixes[0].text


def test_no_pin_is_advised_against_the_metadata(host):
    host.op(**UP_TO_2_10)
    wheel = make_wheel(host.site, "myop", requires=["tensorflow~=2.12.0"])
    (finding,) = abicheck_ops.check(wheel, against="tensorflow==2.12.0").findings
    assert "no pin is advised" in finding.message
    assert not any(fix.command for fix in finding.fixes)


def test_a_pin_meets_the_exact_requirement(host):
    host.op(**UP_TO_2_10)
    wheel = make_wheel(host.site, "myop", requires=["tensorflow==2.10.0"])
    (finding,) = abicheck_ops.check(wheel, against="tensorflow==2.12.0").findings
    assert finding.fixes[0].command == "pip install tensorflow==2.10.0 'numpy<2'"


@pytest.mark.parametrize(
    ("python", "text", "command"),
    [
        ("3.6", "use tensorflow 2.6.2", "pip install tensorflow==2.6.2 'numpy<2' 'protobuf<3.20'"),
        ("3.10", "use tensorflow 2.10.1", "pip install tensorflow==2.10.1 'numpy<2'"),
        ("3.11", "use tensorflow 2.10.1 with Python 3.7 to 3.10; it has no wheel for 3.11", None),
    ],
)
def test_a_pin_has_a_wheel_for_the_environments_python(lab, python, text, command):
    host = TinyHost(lab, site=f"env/lib/python{python}/site-packages")
    host.op(**UP_TO_2_10)
    (finding,) = host.check().findings
    assert (finding.fixes[0].text, finding.fixes[0].command) == (text, command)
