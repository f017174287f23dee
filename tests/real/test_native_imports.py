"""Holds abicheck to the real import of popular native distributions, whole and broken."""

import random
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice

import pytest

from support.command import abicheck_json
from support.images import findings, may_chroot
from support.native_packages import MODULES, PARTS, TWINS, Venv, normalised
from support.tools import lack

pytestmark = pytest.mark.slow

LAST_DAY_OF_NUMPY_1 = "2024-01-31"  # No wheel had yet been built for NumPy 2.
NEWER_THAN_NUMPY_1 = {"pymupdf", "xgboost-cpu"}  # Neither had its present name or module then.
SAYS_NUMPY = re.compile(r"multiarray failed to import|dtype size changed|_ARRAY_API|NumPy 1\.x")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Returns a venv with one part of the list."""
    made = {}

    def whole(part):
        if part not in made:
            made[part] = Venv(tmp_path_factory.mktemp("whole") / "env", *PARTS[part])
        return made[part]

    yield whole
    for venv in made.values():
        shutil.rmtree(venv.prefix)


@pytest.fixture(autouse=True)
def _tidy(tmp_path):
    yield
    for name in ("env", "root"):
        shutil.rmtree(tmp_path / name, ignore_errors=True)


def flagged(*arguments):
    """Returns the codes of each distribution's errors and warnings."""
    _, report = abicheck_json(*arguments)
    assert report["errors"] == []
    codes = {}
    for finding in findings(report):
        if finding["severity"] != "note":
            print(f"{finding['severity']}[{finding['code']}] {finding['message'][:600]}")
            codes.setdefault(normalised(finding["package"]["name"]), set()).add(finding["code"])
    return codes


@pytest.mark.parametrize("part", PARTS)
def test_as_installed(whole, part):
    venv, modules = whole(part), PARTS[part]
    with ThreadPoolExecutor(2) as pool:
        failures = dict(zip(modules, pool.map(venv.failure, modules.values())))
    failing = {name: said for name, said in failures.items() if said}
    print(failing)
    assert set(flagged(venv.prefix)) == set(failing)
    assert set(flagged(venv.prefix, "--all")) == set(failing)


def assert_agrees(venv, name, failure, *arguments):
    """A failure is blamed on the distribution or on one that it requires, and else on none."""
    print(f"{name} {venv.version(name)}: {failure or 'imports'}")
    codes = flagged(*(arguments or [venv.prefix]))
    if failure:
        assert codes
    else:
        assert name not in codes
    return codes


def assert_plan_fixes(venv, module):
    status, report = abicheck_json("plan", venv.prefix, schema="plan")
    (plan,) = report["plans"]
    print(plan["commands"])
    assert status == 0
    for command in plan["commands"]:
        subprocess.run(command, shell=True, check=True)
    assert venv.failure(module) is None
    assert flagged(venv.prefix) == {}


def seeded(test):
    """Twelve cases, of which a third come from the last third of the list."""
    first, *later = PARTS
    cases = [(first, number) for number in range(8)]
    cases += [(part, number) for part in later for number in range(4)]
    return pytest.mark.parametrize(("part", "number"), cases)(test)


def shuffled(items, seed):
    return random.Random(seed).sample(sorted(items), len(items))


@cache
def importable(venv, part):
    """Those that have libraries of their own, and none that this machine lacks a library for."""
    lacking = flagged(venv.prefix)
    return [name for name in PARTS[part] if venv.libraries(name) and name not in lacking]


def alone(tmp_path, venv, name):
    return Venv(tmp_path / "env", f"{name}=={venv.version(name)}")


@seeded
def test_an_old_release_on_numpy_2(whole, tmp_path, part, number):
    users = []
    for name in PARTS[part]:
        metadata = whole(part).records[name].with_name("METADATA").read_text()
        if re.search(r"^Requires-Dist: numpy\b(?!.*extra)", metadata, re.MULTILINE | re.I):
            users.append(name)
    name = shuffled(set(users) - NEWER_THAN_NUMPY_1, "numpy")[number]
    venv = Venv(tmp_path / "env", name, f"--exclude-newer={LAST_DAY_OF_NUMPY_1}")
    assert venv.failure(MODULES[name]) is None
    venv.install("numpy==2.1.3")
    failure = venv.failure(MODULES[name])
    if failure and not SAYS_NUMPY.search(failure):
        pytest.skip(f"it dies in Python, before any module can: {failure[-200:]}")
    if assert_agrees(venv, name, failure):
        assert_plan_fixes(venv, MODULES[name])


@seeded
def test_installed_for_another_python(whole, tmp_path, part, number):
    name = shuffled(importable(whole(part), part), "python")[number]
    venv = Venv(tmp_path / "env", name)
    venv.replace_for_other_python(name)
    codes = assert_agrees(venv, name, venv.failure(MODULES[name]))
    if codes:
        assert codes == {name: {"wrong-python"}}
        assert_plan_fixes(venv, MODULES[name])


@seeded
def test_a_deleted_library(whole, tmp_path, part, number):
    name = shuffled(importable(whole(part), part), "deleted")[number]
    venv = alone(tmp_path, whole(part), name)
    library = shuffled(venv.libraries(name), name)[0]
    print(library)
    library.unlink()
    codes = assert_agrees(venv, name, venv.failure(MODULES[name]))
    if codes:
        assert codes == {name: {"damaged"}}
        assert_plan_fixes(venv, MODULES[name])


@seeded
def test_a_removed_system_library(whole, tmp_path, part, number):
    if not may_chroot():
        lack("the right to chroot")
    users = filter(whole(part).system_libraries, shuffled(importable(whole(part), part), "system"))
    name = next(islice(users, number, None))
    venv = alone(tmp_path, whole(part), name)
    library = shuffled(venv.system_libraries(name), name)[0]
    print(library)
    root = venv.as_root(tmp_path / "root", without=library)
    failure = venv.failure(MODULES[name], root)
    assert failure is None or library.rpartition("/")[2] in failure
    codes = assert_agrees(venv, name, failure, venv.prefix, "--root", root)
    assert all(found == {"missing-library"} for found in codes.values())


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.parametrize(("first", "second", "module"), TWINS)
def test_twins(tmp_path, first, second, module, is_removed):
    venv = Venv(tmp_path / "env", first)
    venv.install(second)
    first, second = (pin.partition("=")[0] for pin in (first, second))
    if is_removed:
        venv.uv("uninstall", first)
    failure = venv.failure(module)
    print(failure)
    codes = flagged(venv.prefix)
    if is_removed:
        assert failure
        assert codes == {second: {"damaged"}}
        assert_plan_fixes(venv, module)
    else:
        assert failure is None
        assert list(codes.values()) == [{"file-clash"}]
        (finding,) = findings(abicheck_json(venv.prefix)[1])
        subprocess.run(finding["fixes"][0]["command"], shell=True, check=True)
        assert venv.failure(module) is None
        assert flagged(venv.prefix) == {}


@pytest.mark.parametrize(
    ("pin", "module"),
    [
        ("pandas==2.0.3", "pandas"),
        ("pyarrow==12.0.1", "pyarrow"),
        ("opencv-python-headless==4.9.0.80", "cv2"),
    ],
)
def test_well_known_releases_for_numpy_1(tmp_path, pin, module):
    venv = Venv(tmp_path / "env", pin, "numpy==2.1.3")
    assert SAYS_NUMPY.search(venv.failure(module))
    assert flagged(venv.prefix) == {pin.partition("=")[0]: {"numpy-abi"}}
    assert_plan_fixes(venv, module)
