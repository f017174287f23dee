"""Seeded random packages, each held against its real import."""

import subprocess
from collections import Counter

import pytest

import abicheck_ops
from support.random_packages import RandomPackages, importer_command

# These say that the import dies, or may. Any other finding is about a library that it survives.
ALARMS = ("will fail", "` fails ", "cannot tell whether")


def outcomes(host, seeds):
    """For each package: its text, whether it really imports, and what abicheck says of that."""
    packages = RandomPackages(host)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(importer_command(host.site), **pipes) as importer:
        for seed in seeds:
            text = packages.write(seed)
            print(file=importer.stdin, flush=True)
            report = abicheck_ops.check(host.site)
            assert not report.errors, text
            yield f"seed {seed}\n{text}", importer.stdout.readline() == "True\n", claim(report)


def claim(report):
    messages = [finding.message for finding in report.findings if finding.severity != "note"]
    if any("`import myop` will fail" in finding.message for finding in report.findings):
        assert report.exit_status() == 1
        return "will fail"
    return "may fail" if any(alarm in text for text in messages for alarm in ALARMS) else "works"


@pytest.mark.parametrize(
    "seeds",
    [range(150), pytest.param(range(150, 2150), marks=pytest.mark.slow)],
    ids=["quick", "2000"],
)
def test_will_fail_is_never_false_and_no_death_goes_unsaid(host, seeds):
    counts, wrong = Counter(), []
    for text, imports, said in outcomes(host, seeds):
        counts[imports, said] += 1
        if (imports, said) in ((True, "will fail"), (False, "works")):
            wrong.append(f"it imports: {imports}, and abicheck says that it {said}; {text}")
    print(dict(counts))
    assert not wrong, f"{len(wrong)} are wrong. The shortest:\n{min(wrong, key=len)}"
    # A warning for everything would pass the above, so most answers must be definite.
    assert counts[False, "will fail"] > 2 * counts[False, "may fail"]
    assert counts[True, "works"] > counts[True, "may fail"]
