"""`abicheck catalog add`, and the folders that it writes."""

import json
import shutil

import pytest

from support.command import ROOT
from support.fetching import FAILS, FITS, TENSORFLOW, assert_fails, assert_fits, wheel_name

FORMAT_1 = ROOT / "tests/fixtures/catalog1"
PIN = f"our-ops=={FITS}"


@pytest.fixture
def team(lab):
    """A folder with TensorFlow 2.98.0 and 2.99.0, and with our-ops 1.0 and 2.0."""
    return shutil.copytree(FORMAT_1, lab.root / "team")


def test_what_is_added_serves_every_command_offline(lab, index, run, pins):
    wanted = "tensorflow>=2.98", "our-ops>=1,<2.1"
    added = run("catalog", "add", *wanted, "--catalog=ci/catalog")
    assert (added.status, added.stderr) == (0, "")
    assert added.stdout.splitlines() == [
        "tensorflow 2.98.0",
        "tensorflow 2.99.0",
        "our-ops 1.0 fits tensorflow 2.98.0",
        "our-ops 1.1 fits tensorflow 2.98.0",
        "our-ops 2.0 fits tensorflow 2.99.0",
        f"stored 5 releases in {lab.root}/ci/catalog",
    ]
    shutil.rmtree(".cache")
    shutil.move("ci/catalog", "moved")
    connections, folder = index.connections, "--catalog=moved"

    assert_fits(run(pins(PIN), folder))
    assert_fails(run(pins(f"our-ops=={FAILS}"), folder))
    assert "2.0 -> 1.1" in run("plan", pins(f"our-ops=={FAILS}"), folder).text
    assert "2.99.0" in run("catalog", "our-ops", folder).stdout
    assert "our-ops" in run("catalog", folder).stdout
    wheel = index.folder / wheel_name(FAILS)
    assert_fits(run(wheel, "--against=tensorflow==2.99.0", folder))
    assert_fails(run(wheel, f"--against={TENSORFLOW}", folder))
    symbol = "_ZN10tensorflow9TinyShapeEN4absl12lts_202301254SpanE"
    assert "2.99.0" in run("explain", symbol, folder).stdout
    assert index.connections == connections
    assert run(pins(PIN)).status == 2


def test_the_users_own_folder_is_always_read(lab, run, pins, monkeypatch):
    monkeypatch.delenv("XDG_DATA_HOME")
    added = run("catalog", "add", TENSORFLOW, f"our-ops=={FAILS}")
    assert f"in {lab.root}/home/.local/share/abicheck/catalog" in added.stdout
    assert_fails(run(pins(f"our-ops=={FAILS}")))


def test_the_setting_names_a_folder_from_its_own_file(lab, team, run, pins, monkeypatch):
    lab.write("pyproject.toml", '[tool.abicheck]\ncatalog = ["team"]\n')
    file = lab.root / pins(f"our-ops=={FAILS}")
    monkeypatch.chdir(lab.write("deeper/file").parent)
    assert_fails(run(file))


def test_wheels_on_disk_are_added_without_a_connection(index, run, pins):
    names = wheel_name("2.98.0", "tensorflow"), wheel_name(FAILS)
    assert run("catalog", "add", *(f"servers/index/{name}" for name in names)).status == 0
    assert_fails(run(pins(f"our-ops=={FAILS}")))
    assert index.connections == 0


def test_adding_a_rebuilt_wheel_replaces_it(index, wheels, run, pins):
    assert run("catalog", "add", TENSORFLOW, PIN).status == 0
    wheels.publish(index, FITS, code_of=FAILS)
    assert run("catalog", "add", PIN).status == 0
    assert_fails(run(pins(PIN)))


def test_a_framework_that_is_added_later_gets_its_fits(run):
    assert run("catalog", "add", f"our-ops=={FAILS}").status == 0
    assert "2.99.0" not in run("catalog", "our-ops").stdout
    assert run("catalog", "add", "tensorflow==2.99.0").status == 0
    assert "2.99.0" in run("catalog", "our-ops").stdout


def test_the_order_of_the_arguments_does_not_matter(run):
    assert "our-ops 1.0 fits tensorflow 2.98.0" in run("catalog", "add", PIN, TENSORFLOW).stdout


def test_adding_again_writes_the_same_bytes(lab, run):
    contents = []
    for name in ("first", "second"):
        run("catalog", "add", TENSORFLOW, PIN, f"--catalog={name}", f"--cache-dir={name}-cache")
        contents.append([path.read_bytes() for path in sorted(lab.root.glob(f"{name}/*/*"))])
    assert len(contents[0]) == 4
    assert contents[0] == contents[1]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("no-such-ops", "no index that was asked has that name"),
        ("our-ops>=9", "no release that meets it has a wheel for Linux"),
        ("our ops!", "it is neither a requirement"),
        (f"gone/{wheel_name('3.0')}", "there is no file gone/"),
    ],
)
def test_what_cannot_be_added_does_not_stop_the_rest(run, typed, cause):
    result = run("catalog", "add", typed, TENSORFLOW)
    assert result.status == 2
    assert cause in result.stderr
    assert "stored 1 release" in result.stdout


def test_a_framework_newer_than_the_catalog_is_fetched(index, run):
    wheel = index.folder / wheel_name(FAILS)
    assert run(wheel, "--against=tensorflow==2.99.0").status == 2
    assert_fits(run(wheel, "--against=tensorflow==2.99.0", "--fetch"))
    assert_fails(run(wheel, f"--against={TENSORFLOW}", "--fetch"))
    assert "2.99.0" in run("catalog", "tensorflow", "--fetch").stdout


def test_format_1_opens(run, pins):
    assert_fits(run(pins(PIN), "--catalog", FORMAT_1))
    assert_fails(run(pins(f"our-ops=={FAILS}"), "--catalog", FORMAT_1))


def test_a_folder_that_is_not_there(run, pins):
    result = run(pins(PIN), "--catalog=mistyped")
    assert result.status == 2
    assert "mistyped: no such folder" in result.stderr


def test_a_newer_format(team, run, pins):
    (path,) = team.glob("our-ops/our_ops-1.0-*.json")
    path.write_text('{"format": 2}')
    result = run(pins(PIN), "--catalog=team")
    assert result.status == 2
    assert f"{path}: it has format 2, and this abicheck reads up to 1; upgrade" in result.stderr


@pytest.mark.parametrize(
    "files", ["our-ops/*-1.0-*.json", "our-ops/*-1.0-*.ops", "tensorflow/*-2.98.0-*.abi"]
)
def test_a_damaged_file_is_named_and_adding_again_fixes_it(team, run, pins, files):
    (path,) = team.glob(files)
    path.write_bytes(path.read_bytes()[:200])
    result = run(pins(PIN), "--catalog=team")
    assert result.status == 2
    assert f"{path}: it is damaged" in result.stderr
    assert "add that release again" in result.stderr
    assert run("catalog", "add", TENSORFLOW, PIN, "--catalog=team").status == 0
    assert_fits(run(pins(PIN), "--catalog=team"))


def test_a_record_that_was_not_committed(team, run, pins):
    (path,) = team.glob("our-ops/*-1.0-*.ops")
    path.unlink()
    result = run(pins(PIN), "--catalog=team")
    assert result.status == 2
    assert f"{path}: it is missing" in result.stderr


def test_a_field_of_the_wrong_kind_is_damage(team, run, pins):
    (path,) = team.glob("our-ops/*-1.0-*.json")
    stored = json.loads(path.read_text())
    wrong = {"requires": [1], "fits": {"tensorflow": 1}, "wheels": [], "source": 1, "glibc": 2}
    wrong |= {"version": "2.0"}
    wrong |= {"architecture": "vax", "date": "soon", "numpy": "2", "built_for": [], "more": 1}
    for field, value in wrong.items():
        path.write_text(json.dumps({**stored, "release": {**stored["release"], field: value}}))
        result = run(pins(PIN), "--catalog=team")
        assert result.status == 2, field
        assert f"{path}: it is damaged" in result.stderr, field
