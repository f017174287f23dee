"""An environment, its pins and its log get the same findings and the same plan, and that works."""

import random
import re

import pytest

from support.tiny_world import FRAMEWORKS, OP_PACKAGES, import_errors


def random_pins(seed):
    choose = random.Random(seed)
    pins = [f"tensorflow=={choose.choice(FRAMEWORKS)}"]
    for name in choose.sample(list(OP_PACKAGES), choose.randint(1, 4)):
        releases = [version for version, (*_, python) in OP_PACKAGES[name].items() if not python]
        pins.append(f"{name}=={choose.choice(releases)}")
    return pins


def errors_in(report):
    assert not report.errors
    errors = [finding for finding in report.findings if finding.severity == "error"]
    return {finding.package.name: finding.code for finding in errors}


def after(command, pins):
    """Returns what is installed once a command has run."""
    versions = dict(pin.split("==") for pin in [*pins, *re.findall(r"[\w-]+==[\d.]+", command)])
    return {f"{name}=={version}" for name, version in versions.items()}


@pytest.mark.parametrize("seed", range(30))
def test_a_random_stack(world, lab, seed):
    pins = random_pins(seed)
    names = [pin.partition("==")[0] for pin in pins[1:]]
    world.environment("env", pins)
    tracebacks = import_errors("env/bin/python", names)
    installed = world.check("env")
    pinned = world.check(lab.write("requirements.txt", "\n".join(pins)))
    log = "\n".join([*pins, *tracebacks.values()])
    failures = world.explain(log.replace(str(lab.root), "/elsewhere")).failures

    assert errors_in(installed).keys() == tracebacks.keys()
    assert errors_in(pinned) == errors_in(installed)
    assert {failure.package: failure.codes[0] for failure in failures} == errors_in(installed)
    if not tracebacks:
        # Only an installer cares whether the metadata of a working stack agrees.
        conflicts = [found for found in pinned.findings if found.code == "requirement-conflict"]
        assert not (conflicts and world.resolves(pins))
        assert not installed.plans[0].commands
        return

    (plan,) = installed.plans
    assert set(pinned.plans[0].pins) == set(plan.pins) == set(world.plan("env").public.pins)
    for failure in failures:
        first = next(fix.command for fix in failure.fixes if "pip install" in (fix.command or ""))
        assert after(first, pins) == set(plan.pins)

    for failure in world.explain(log).failures:  # Here it finds the environment.
        assert failure.finding.code == errors_in(installed)[failure.package]
        assert failure.fixes[0].command == " && ".join(plan.commands)

    assert world.resolves(plan.pins)
    assert not world.check(lab.write("planned.txt", "\n".join(plan.pins))).findings
    for command in plan.commands:
        world.shell(command)
    assert not import_errors("env/bin/python", names)
    assert not world.check("env").findings


def test_the_seeds_reach_every_kind_of_case(world, lab):
    moved, healthy = set(), 0
    for seed in range(30):
        pins = random_pins(seed)
        planned = world.plan(lab.write("requirements.txt", "\n".join(pins))).public.pins
        moved.update(pin.partition("==")[0] for pin in set(planned) - set(pins))
        healthy += set(planned) == set(pins)
    assert moved == {"tensorflow", *OP_PACKAGES}
    assert 0 < healthy < 10
