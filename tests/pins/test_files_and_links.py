"""What each reader says of a pin's files, and of which indexes are find-links pages."""

import json

import pytest

from abicheck_ops.environments.stack import PYPI, LockedFile, Target
from abicheck_ops.files.root import Root
from abicheck_ops.pins.reading import pins_for, read_locks

SHA, OTHER = "ab" * 32, "cd" * 32
INDEX, PAGE = "https://example.test/simple", "https://example.test/wheels.html"
WHEEL = "ops-1.0+cpu-py3-none-any.whl"
URL = "https://example.test/files/ops-1.0%2Bcpu-py3-none-any.whl"
SDIST = "https://example.test/files/ops-1.0.tar.gz"
WHOLE, UNSIZED = LockedFile(WHEEL, SHA, 7, URL), LockedFile(WHEEL, SHA, None, URL)
NAMED, HASHED = LockedFile(WHEEL, SHA), LockedFile(sha256=SHA)

PACKAGE = '[[package]]\nname = "ops"\nversion = "1.0"\n'
UV = f"version = 1\n{PACKAGE}"
UV_WHEELS = f'wheels = [{{ url = "{URL}", hash = "sha256:{SHA}", size = 7 }}]\n'
UV_SDIST = f'sdist = {{ url = "{SDIST}", hash = "sha256:{OTHER}" }}\n'
PYLOCK = 'lock-version = "1.0"\n[[packages]]\nname = "ops"\n'
PYLOCK_FILE = f'{{ url = "{URL}", size = 7, hashes = {{ md5 = "0", sha256 = "{SHA.upper()}" }} }}'
POETRY = '[metadata]\nlock-version = "2.1"\n' + PACKAGE
OLD_POETRY = f'{PACKAGE}[metadata]\nlock-version = "1.1"\n[metadata.files]\n'
PDM = '[metadata]\nlock_version = "4.5.0"\n' + PACKAGE
FILES = f'[{{ file = "{WHEEL}", hash = "sha256:{SHA}" }}, {{ file = "ops-1.0.tar.gz" }}]\n'
PIXI = f"""version: 6
environments:
  default:
    packages:
      linux-64:
      - pypi: {URL}
packages:
- pypi: {URL}
  name: ops
  version: '1.0'
  sha256: {SHA}
"""
PIPFILE_LOCK = {
    "_meta": {"pipfile-spec": 6},
    "default": {"ops": {"version": "==1.0", "hashes": [f"sha256:{SHA}", "md5:00"]}},
}
PROJECT = '[project]\nname = "job"\ndependencies = ["ops"]\n'
PDM_LINKS = '[[tool.pdm.source]]\nname = "ours"\ntype = "find_links"\n'


@pytest.fixture(autouse=True)
def in_the_lab(lab, monkeypatch):
    monkeypatch.chdir(lab.root)


def only_pin(lab, name, text):
    lab.write(f"job/{name}", text)
    (lock,) = read_locks(Root({"HOME": "/home/ann"}), f"job/{name}").values()
    (pin,) = pins_for(lock, Target("x86_64", ("3.11",)))
    return pin


@pytest.mark.parametrize(
    ("name", "text", "files"),
    [
        ("uv.lock", f'{UV}source = {{ registry = "{INDEX}" }}\n{UV_SDIST}{UV_WHEELS}', [WHOLE]),
        ("uv.lock", f'{UV}source = {{ url = "{URL}" }}\n{UV_WHEELS}', [WHOLE]),
        ("uv.lock", f'{UV}source = {{ registry = "{INDEX}" }}\n{UV_SDIST}', []),
        ("pylock.toml", f"{PYLOCK}wheels = [{PYLOCK_FILE}]", [WHOLE]),
        ("pylock.toml", f"{PYLOCK}archive = {PYLOCK_FILE}", [WHOLE]),
        ("poetry.lock", f"{POETRY}files = {FILES}", [NAMED]),
        ("poetry.lock", f"{POETRY}files = {FILES}".replace("sha256", "md5"), [LockedFile(WHEEL)]),
        ("poetry.lock", f"{OLD_POETRY}ops = {FILES}", [NAMED]),
        ("pdm.lock", f"{PDM}files = {FILES}", [NAMED]),
        ("pdm.lock", f'{PDM}files = [{{ url = "{URL}", hash = "sha256:{SHA}" }}]', [UNSIZED]),
        ("pixi.lock", PIXI, [UNSIZED]),
        ("pixi.lock", PIXI.replace("pypi: ", "pypi: direct+"), [UNSIZED]),
        ("Pipfile.lock", json.dumps(PIPFILE_LOCK), [HASHED]),
        (
            "requirements.txt",
            f"ops==1.0 \\\n --hash=sha256:{SHA.upper()} --hash=sha512:00 --hash sha256:{OTHER}",
            [HASHED, LockedFile(sha256=OTHER)],
        ),
        ("requirements.txt", f"ops @ {URL}#sha256={SHA}", [UNSIZED]),
        ("requirements.txt", f"{URL}#egg=ops&sha256={SHA}", [UNSIZED]),
        ("requirements.txt", f"ops @ {URL}?a=1&sha256={SHA}", []),
        ("pyproject.toml", PROJECT.replace('"ops"', f'"ops @ {URL}#sha256={SHA}"'), [UNSIZED]),
        ("Dockerfile", f"FROM python:3.11\nRUN pip install '{URL}#sha256={SHA}'", [UNSIZED]),
    ],
)
def test_a_pin_has_the_files_that_its_lock_allows(lab, name, text, files):
    pin = only_pin(lab, name, text)
    assert pin.files == tuple(files)
    assert pin in {pin._replace()}  # It can be hashed.


@pytest.mark.parametrize(
    ("name", "text", "indexes", "links"),
    [
        ("requirements.txt", f"-i {INDEX}\n-f {PAGE}\nops", [INDEX, PAGE], [PAGE]),
        ("requirements.txt", "-f ./wheels\nops", [PYPI, "job/wheels"], ["job/wheels"]),
        ("requirements.txt", "--no-index\n-f job/wheels\nops", ["job/wheels"], ["job/wheels"]),
        ("requirements.txt", "-f ~/w\nops", [PYPI, "/home/ann/w"], ["/home/ann/w"]),
        (
            "environment.yml",
            "dependencies:\n- pip:\n  - -f wheels\n  - ops",
            [PYPI, "job/wheels"],
            ["job/wheels"],
        ),
        (
            "Dockerfile",
            f"FROM python:3.11\nWORKDIR /app\nCOPY wheels w\nENV PIP_FIND_LINKS={PAGE}\n"
            "RUN pip install -f w -f built ops",
            [PYPI, PAGE, "job/wheels", "/app/built"],
            [PAGE, "job/wheels", "/app/built"],
        ),
        (
            "pyproject.toml",
            f'{PROJECT}[tool.uv]\nfind-links = ["wheels"]\nindex = [{{ url = "{INDEX}" }}]',
            ["job/wheels", INDEX, PYPI],
            ["job/wheels"],
        ),
        (
            "pyproject.toml",
            f'{PROJECT}[tool.uv]\nsources.ops.index = "ours"\n'
            'index = [{ name = "ours", url = "wheels", format = "flat", explicit = true }]',
            ["job/wheels"],
            ["job/wheels"],
        ),
        (
            "pyproject.toml",
            PROJECT + PDM_LINKS + 'url = "file:///${PROJECT_ROOT}/wheels"',
            [PYPI, "job/wheels"],
            ["job/wheels"],
        ),
        (
            "pyproject.toml",
            f'{PROJECT}[[tool.poetry.source]]\nname = "ours"\nurl = "{PAGE}"',
            [PAGE],
            [PAGE],
        ),
        ("poetry.lock", f'{POETRY}source = {{ type = "legacy", url = "{PAGE}" }}', [PAGE], [PAGE]),
        ("uv.lock", f'{UV}source = {{ registry = "wheels" }}', ["job/wheels"], ["job/wheels"]),
        ("uv.lock", f'{UV}source = {{ registry = "{PAGE}" }}', [PAGE], [PAGE]),
        ("uv.lock", f'{UV}source = {{ registry = "{INDEX}" }}', [INDEX], []),
    ],
)
def test_find_links_pages_are_told_from_indexes(lab, name, text, indexes, links):
    lab.write("job/wheels/README")
    pin = only_pin(lab, name, text)
    assert (pin.indexes, pin.command.links) == (tuple(indexes), tuple(links))


def test_pdms_lock_has_the_find_links_pages_of_its_project(lab):
    lab.write("job/pyproject.toml", f'{PDM_LINKS}url = "{PAGE}"\ninclude_packages = ["ops"]')
    pin = only_pin(lab, "pdm.lock", PDM)
    assert (pin.indexes, pin.command.links) == ((PAGE,), (PAGE,))
