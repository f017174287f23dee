"""The solver's choices, on a made-up catalog that has only an index.

The proof is given here, so that each test decides what a check would say. test_agreement.py has
the real one.
"""

import json

import pytest
from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.stack import Libraries, Pin, PinsFile, Stack, Target
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.report.plans import word_plan
from abicheck_ops.solve.goal import parse_goal
from abicheck_ops.solve.managers import FileEditor
from abicheck_ops.solve.options import Rules
from abicheck_ops.solve.problem import Fit, Group, Member, Problem
from abicheck_ops.solve.solver import Solver
from abicheck_ops.versions import Channel, Release

TORCH = {"1.0.0": {"numpy": 1}, "1.1.0": {}, "1.1.1": {}, "1.2.0": {}, "1.3.0": {}}
ONE_ONE = ["1.1.0", "1.1.1"]
# For each release: the versions of torch that it fits, what it requires, and any other facts.
OPS = {
    "vision": {
        "0.0": (["1.0.0"], ["torch==1.0.0"]),
        "0.1": (ONE_ONE, ["torch==1.1.0"]),
        "0.1.1": (ONE_ONE, ["torch==1.1.1"]),
        "0.2": (["1.2.0"], ["torch==1.2.0"]),
        "0.3": (["1.3.0"], ["torch==1.3.0"]),
    },
    "audio": {
        "2.0": (["1.0.0"], []),
        "2.1": (ONE_ONE, ["codec<2"]),
        "2.2": (["1.2.0"], []),
        "2.2.1": (["1.2.0"], [], {"requires_python": "<3.11"}),
        "2.2.2": (["1.2.0"], [], {"is_yanked": True}),
        "2.2.3": (["1.2.0"], [], {"wheels": ["cp39-cp39-manylinux2014_x86_64"]}),
    },
    "attention": {"7.0": (ONE_ONE, []), "7.1": (ONE_ONE, ["codec>=2"]), "7.2": (["1.2.0"], [])},
    "server": {"5.0": (["1.2.0", "1.3.0"], ["torch==1.2.0", "vision==0.2"])},
}


def entry(version, requires=(), **facts):
    return {
        "version": version,
        "architecture": "x86_64",
        "date": "2030-01-01",
        "wheels": ["py3-none-manylinux2014_x86_64"],
        "is_yanked": False,
        "requires": requires,
        **facts,
    }


@pytest.fixture
def catalog(lab):
    lab.write("data/packages.json", json.dumps({name: {"framework": "pytorch"} for name in OPS}))
    releases = [entry(version, ["numpy"], **facts) for version, facts in TORCH.items()]
    lab.write("data/catalog/torch.json", json.dumps(releases))
    for name, table in OPS.items():
        releases = []
        for version, (fits, requires, *more) in table.items():
            releases.append({**entry(version, requires, fits={"torch": fits}), **dict(*more)})
        lab.write(f"data/catalog/{name}.json", json.dumps(releases))
    return Catalog(SUPPORTED, "data")


def private(name, fits, unsure=(), requires=()):
    """A package that works now, and whose other releases cannot be had."""

    def fit(build):
        if build.version in unsure:
            return Fit.UNSURE
        return Fit.YES if build.version in fits else Fit.NO

    release = Release(name, "1")
    return Member(name, release, Channel.FILES, requires=requires, works=True, fit=fit)


def solve(catalog, pins, *others, to=(), keep=(), ranges=(), fails=lambda solution: ()):
    """Returns the plan in words. `pins` are those of torch, and then of catalogued packages."""
    (_, version), *ops = (pin.split("==") for pin in pins.split())
    framework = catalog.framework_named("torch")
    current = catalog.builds_of(framework, 62).find(Release("torch", version))
    members = list(others)
    for release in (Release(*op) for op in ops):
        published = catalog.find(release, "x86_64")

        def fit(build, published=published):
            return Fit.YES if published.suits(build) else Fit.NO

        works = published.suits(current)
        members.append(
            Member(release.name, release, requires=published.requires, works=works, fit=fit)
        )
    group = Group(framework, "torch", members, current.release, current, is_upset=True)
    target, file = Target("x86_64", ("3.11",)), PinsFile("pins.txt")
    limits = [Pin(name, SpecifierSet(versions)) for name, versions in ranges]
    stack = Stack("pins.txt", target, [Libraries(EnvironmentFinder(Root()).empty)], limits)
    problem = Problem(stack, [group], target)
    rules = Rules(problem, parse_goal(to, keep), FileEditor(problem, catalog, file), catalog)
    return word_plan(Solver(rules, lambda solutions: fails(solutions[-1])).plan(), catalog)


def chosen(plan):
    return " ".join(sorted(plan.public.pins))


def reasons(plan):
    return " ".join(blocker.message for blocker in plan.public.blockers)


@pytest.mark.parametrize(
    ("pins", "expected"),
    [
        pytest.param("torch==1.2.0 vision==0.3", "torch==1.2.0 vision==0.2", id="keeps the host"),
        pytest.param(
            "torch==1.3.0 vision==0.2 audio==2.2",
            "audio==2.2 torch==1.2.0 vision==0.2",
            id="fewest changes",
        ),
        pytest.param("torch==1.1.0 vision==0.1.1", "torch==1.1.0 vision==0.1", id="Requires-Dist"),
        pytest.param("torch==1.2.0 audio==2.0", "audio==2.2 torch==1.2.0", id="one that installs"),
        pytest.param(
            "torch==1.3.0 vision==0.0 audio==2.0",
            "audio==2.0 numpy<2 torch==1.0.0 vision==0.0",
            id="an unstated bound",
        ),
        pytest.param(
            "torch==1.3.0 server==5.0 vision==0.3",
            "server==5.0 torch==1.2.0 vision==0.2",
            id="one package pins another",
        ),
    ],
)
def test_the_plan(catalog, pins, expected):
    assert chosen(solve(catalog, pins)) == expected


def test_a_stack_may_have_more_packages_than_python_has_frames(catalog):
    packages = [private(f"op{number}", ["1.2.0", "1.3.0"]) for number in range(1200)]
    plan = solve(catalog, "torch==1.3.0 audio==2.2", *packages)
    assert chosen(plan) == "audio==2.2 torch==1.2.0"


def test_it_goes_back_on_a_choice_that_leaves_a_later_package_no_release(catalog):
    """The newest attention wants a codec that the only audio for this torch cannot have."""
    plan = solve(catalog, "torch==1.1.0 attention==7.2 audio==2.2", keep=["torch"])
    assert chosen(plan) == "attention==7.0 audio==2.1 torch==1.1.0"
    assert "attention==7.1" in chosen(solve(catalog, "torch==1.1.0 attention==7.2"))


def test_what_the_check_fails_is_never_the_answer(catalog):
    def fails(solution):
        return ["attention"] if str(solution.choices[0].release) == "attention 7.1" else []

    assert "attention==7.0" in chosen(solve(catalog, "torch==1.1.0 attention==7.2", fails=fails))
    assert not solve(catalog, "torch==1.1.0 attention==7.2", fails=lambda _: ["attention"]).exists


def test_a_build_that_the_check_fails_gives_way_to_the_next(catalog):
    def fails(solution):
        return ["torch"] if solution.build.version == "1.1.1" else []

    pins = "torch==1.3.0 audio==2.1"
    assert "torch==1.1.1" in chosen(solve(catalog, pins))
    assert "torch==1.1.0" in chosen(solve(catalog, pins, fails=fails))


def test_the_one_change_that_broke_it_is_undone_although_a_package_works_now(catalog):
    mine = private("mine", ["1.3.0"], unsure=["1.2.0"])
    plan = solve(catalog, "torch==1.3.0 vision==0.2 attention==7.2", mine)
    assert [name for name, *_ in plan.changes] == ["torch"]


def test_otherwise_the_framework_stays_where_such_a_package_works(catalog):
    mine = private("mine", ["1.2.0"], unsure=["1.0.0", "1.3.0"])
    plan = solve(catalog, "torch==1.2.0 audio==2.0", mine, keep=["audio"])
    assert "torch==1.0.0" in chosen(plan)  # Nothing else is left.
    plan = solve(catalog, "torch==1.2.0 vision==0.2", mine, to=["torch"])
    assert not plan.changes
    assert "mine 1 loads into torch 1.3.0 too, but nothing says" in reasons(plan)


@pytest.mark.parametrize(("to", "exists"), [("torch", True), ("torch>=1.3", False)])
def test_a_requirement_that_alone_holds_a_release_back_is_named(catalog, to, exists):
    plan = solve(catalog, "torch==1.2.0 server==5.0", to=[to])
    assert (plan.exists, plan.changes) == (exists, [])
    assert "server 5.0 requires torch==1.2.0. Only that holds it back" in reasons(plan)
    assert "it would load into torch 1.3.0" in reasons(plan)


def test_a_requirement_whose_override_would_not_help_says_so(catalog):
    plan = solve(catalog, "torch==1.2.0 vision==0.2", to=["torch"], keep=["vision"])
    assert "It requires torch==1.2.0, and an override of that would not" in reasons(plan)


def test_to_takes_a_package_as_far_as_the_others_can_follow(catalog):
    plan = solve(catalog, "torch==1.0.0 vision==0.0 audio==2.0", to=["vision"])
    assert chosen(plan) == "audio==2.2 torch==1.2.0 vision==0.2"


def test_a_range_on_another_distribution_rules_a_release_out(catalog):
    plan = solve(catalog, "torch==1.1.0 attention==7.2", ranges=[("codec", "<2")])
    assert "attention==7.0" in chosen(plan)


def test_with_no_plan_the_fewest_packages_are_given_up(catalog):
    plan = solve(catalog, "torch==1.3.0 vision==0.3 audio==2.2", private("mine", ["1.3.0"]))
    assert not plan.exists
    assert {blocker.package.name for blocker in plan.public.blockers} == {"audio", "mine"}
    assert plan.alternative[0] == "Without audio, the rest would work with torch 1.3.0."
