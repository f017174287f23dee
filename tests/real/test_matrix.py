"""A matrix of releases and op wheels, against the real loader. It needs about 25 GB."""

import pytest

import abicheck_ops
from support import downloads, frameworks
from support.lab import assert_names_the_same_thing

pytestmark = [pytest.mark.download, pytest.mark.slow]

HOSTS = [
    *(f"tensorflow-cpu=={each}" for each in frameworks.TENSORFLOW if each != "2.10.0"),
    *(f"tensorflow=={each}" for each in ("2.10.0", "2.15.0", "2.19.0")),
]
PACKAGES = {
    "sagemaker-tensorflow": "2.8.0.1.14.0 2.9.1.1.15.0 2.10.0.1.16.0 2.11.0.1.17.0 2.12.0.1.18.1 "
    "2.13.0.1.19.1 2.14.0.1.20.0",
    "tensorflow-addons": "0.18.0 0.23.0",
    "tensorflow-io": "0.27.0 0.37.1",
    "tensorflow-text": "2.8.2 2.10.0 2.13.0 2.15.0 2.19.0",
}


@pytest.mark.parametrize("host", HOSTS)
def test_the_installed_and_the_catalogued_release_agree_with_the_real_loader(host):
    name, version = host.split("==")
    prefix = frameworks.tensorflow(version, name)
    folders = [
        downloads.unpacked(f"{n}=={v}") for n, each in PACKAGES.items() for v in each.split()
    ]
    reports = [abicheck_ops.check(folders, against=each, all=True) for each in (prefix, host)]
    libraries = [each for report in reports for check in report.checks for each in check.libraries]
    real = frameworks.load_op_libraries(prefix, sorted({each.path for each in libraries}))
    assert len(real) == 167
    for library in libraries:
        assert library.verdict == ("fails" if real[library.path] else "loads"), library.path
        assert_names_the_same_thing(library, real[library.path] or "")
