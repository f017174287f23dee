"""The pip hook, driven through a real pip."""

import json
import os
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from abicheck_ops.hook.installation import package_folders
from support import downloads
from support.command import abicheck
from support.plain import PlainPackages
from support.tiny_host import TinyHost
from support.wheels import make_wheel

pytestmark = pytest.mark.download
OLD_PIP = "pip==21.0.1" if sys.version_info < (3, 12) else "pip==23.1.2"
REPORT = "error[abseil-lts]: bad 1.0 cannot load into tensorflow 2.99.0"


class Target:
    """A venv with pip, and with no abicheck."""

    def __init__(self, lab, pip, sees_system=False):
        venv.create("env", symlinks=True, system_site_packages=sees_system)
        self.python = str(lab.root / "env/bin/python")
        self.site = next((lab.root / "env/lib").glob("*/site-packages"))
        shutil.copytree(downloads.compiled(pip), self.site, dirs_exist_ok=True)
        self.hook_file = self.site / "abicheck_ops_hook.pth"
        host = TinyHost(lab, site="build")
        host.op(at="good/op.so")
        host.op("TinyShape({})", "-DLTS=lts_20210324", at="bad/op.so")
        self.build = host.site
        self.framework = make_wheel(host.site, "tensorflow", "2.99.0", tag="py3-none-any")
        self.good, self.bad = (
            make_wheel(host.site, n, tag="py3-none-any") for n in ("good", "bad")
        )

    def hook(self, *arguments):
        result = abicheck("hook", *arguments, "--python", self.python)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def pip(self, action, *arguments, program=("-m", "pip"), **variables):
        """Its exit status, and what it printed."""
        options = {"install": ["--no-index"], "uninstall": ["-y"]}.get(action, [])
        result = subprocess.run(
            [self.python, *program, action, *options, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={**os.environ, "PIP_DISABLE_PIP_VERSION_CHECK": "1", **variables},
            check=False,
        )
        assert "Traceback" not in result.stdout
        return result.returncode, result.stdout

    def is_silent(self, *arguments, status=0, **variables):
        found, output = self.pip(*arguments, **variables)
        return found == status and "abicheck" not in output


@pytest.fixture(params=[OLD_PIP, "pip"])
def target(lab, request):
    return Target(lab, request.param)


@pytest.fixture
def newest(lab):
    return Target(lab, "pip")


def test_it_reports_after_each_change_and_only_then(target):
    target.hook("install")
    assert target.is_silent("install", target.framework, target.good)
    status, output = target.pip("install", target.bad)
    assert (status, output.count(REPORT)) == (0, 1)
    assert output.index("Successfully installed") < output.index(REPORT)

    assert target.is_silent("install", target.bad)  # Already there.
    assert target.is_silent("install", "--help")
    assert target.is_silent("install", "no-such-package", status=1)
    assert target.is_silent("install", "--target", "elsewhere", target.good)
    assert target.is_silent("list")
    assert target.is_silent("install", "--force-reinstall", target.bad, ABICHECK_HOOK="0")

    assert REPORT in target.pip("install", "--force-reinstall", target.bad)[1]
    assert REPORT in target.pip("uninstall", "good")[1]
    assert target.is_silent("uninstall", "bad")


def test_strict_fails_an_install_but_never_an_uninstall_or_a_missing_host(target):
    target.hook("install", "--strict")
    status, output = target.pip("install", target.bad, target.good)
    assert (status, "no-host" in output) == (0, True)
    assert target.pip("install", target.framework)[0] == 1
    status, output = target.pip("uninstall", "good")
    assert (status, REPORT in output) == (0, True)


def test_a_dry_run_and_the_pip_script(lab, newest):
    newest.hook("install", "--strict")
    script = lab.write(
        "env/bin/pip", "import sys\nfrom pip._internal.cli.main import main\nsys.exit(main())"
    )
    assert newest.pip("install", newest.framework, newest.bad, program=[script])[0] == 1
    assert newest.is_silent("install", "--dry-run", newest.good)


@pytest.mark.parametrize("gone", ["its Python", "the package"])
def test_pip_outlives_abicheck(target, gone):
    target.hook("install", "--strict")
    text = target.hook_file.read_text()
    settings = json.loads(text.splitlines()[1].partition(": ")[2])
    path = settings["python"] if gone == "its Python" else os.path.dirname(settings["package"])
    target.hook_file.write_text(text.replace(path, "/gone"))
    status, output = target.pip("install", target.framework, target.bad)
    assert (status, "abicheck is gone" in output) == (0, True)
    assert "is gone" in target.hook("status")


def test_it_runs_no_code_of_what_was_just_installed(lab, target):
    tripwire = f"import os; open({str(lab.root / 'ran')!r}, 'w')"
    names = ("evil.pth", "sitecustomize.py", "msvcrt.py", "packaging.py", "bad/__init__.py")
    wheel = make_wheel(
        target.build, "bad", tag="py3-none-any", extra=dict.fromkeys(names, tripwire)
    )
    target.hook("install")
    assert REPORT in target.pip("install", "--no-compile", target.framework, wheel)[1]
    assert not os.path.exists("ran")


def test_install_replaces_and_uninstall_leaves_nothing(newest):
    before = set(Path("env").rglob("*"))
    assert "not installed" in newest.hook("status")
    assert "(strict)" in newest.hook("install", "--strict")
    newest.hook("install")
    assert "(strict)" not in newest.hook("status")
    subprocess.run([newest.python, "-B", "-c", "pass", "install"], check=True)
    newest.hook("uninstall")
    assert set(Path("env").rglob("*")) == before


def write_format_1_hook(target):
    """The fixture is what the first release wrote, less its paths. Never regenerate it."""
    text = (Path(__file__).parents[1] / "fixtures/format1.pth.in").read_text()
    places = {"PYTHON": sys.executable, "HOOK": str(target.hook_file), **package_folders()}
    for name, path in places.items():
        text = text.replace(f"@{name}@", path)
    target.hook_file.write_text(text)
    return text


@pytest.mark.parametrize("hook", ["today's", "format 1"])
def test_a_venv_that_sees_the_system_is_not_taken_to_have_changed(lab, hook):
    target = Target(lab, "pip", sees_system=True)
    assert target.pip("install", "--ignore-installed", target.framework, target.bad)[0] == 0
    install_strict_hook(target, hook)
    time.sleep(0.05)  # The kernel gives the start of a process only to a hundredth of a second.
    assert target.is_silent("install", "--help")
    assert target.is_silent("install", "--dry-run", target.good)
    assert target.pip("install", target.good)[0] == 1


def install_strict_hook(target, hook):
    if hook == "format 1":
        write_format_1_hook(target)
    else:
        target.hook("install", "--strict")


@pytest.mark.parametrize("hook", ["today's", "format 1"])
def test_a_retry_fails_until_the_environment_is_fixed(target, hook):
    install_strict_hook(target, hook)
    assert target.pip("install", target.framework, target.bad)[0] == 1
    for options in ([], ["--no-cache-dir", "--pre", "-q"]):
        status, output = target.pip("install", *options, target.framework, target.bad)
        assert (status, output.count(REPORT), "help:" in output) == (1, 1, True)
    assert target.is_silent("uninstall", "bad")
    assert target.is_silent("install", target.framework)


def test_strict_leaves_alone_what_does_not_install_into_a_broken_environment(newest):
    newest.hook("install", "--strict")
    assert newest.pip("install", newest.framework, newest.bad)[0] == 1
    assert newest.is_silent("install", "no-such-package", status=1)
    assert newest.is_silent("install", "-h")
    assert newest.is_silent("help", "install")
    assert newest.is_silent("install", "--dry", newest.bad)
    assert newest.is_silent("install", "-qt", "one", newest.good)
    assert newest.is_silent("install", "--prefix=two", newest.good)
    assert newest.is_silent("install", newest.good, PIP_TARGET="three")
    assert newest.is_silent("install", newest.bad, ABICHECK_HOOK="0")


@pytest.mark.parametrize("how", ["uninstall", "install", "delete"])
def test_the_update_of_a_format_1_hook_goes_with_that_hook(newest, how):
    write_format_1_hook(newest)
    assert newest.pip("install", newest.framework, newest.bad)[0] == 1
    assert len(list(newest.site.glob("abicheck*"))) == 2
    if how == "delete":
        newest.hook_file.unlink()
    else:
        newest.hook(how)
        assert set(newest.site.glob("abicheck*")) <= {newest.hook_file}
    assert newest.is_silent("install", newest.bad)


def test_the_first_install_into_the_user_site(lab, monkeypatch):
    monkeypatch.setenv("PYTHONUSERBASE", str(lab.root / "user"))
    target = Target(lab, "pip", sees_system=True)
    target.hook("install")
    assert REPORT in target.pip("install", "--user", target.framework, target.bad)[1]


def test_an_old_error_takes_one_line(newest):
    newest.hook("install", "--strict")
    assert "help:" in newest.pip("install", newest.framework, newest.bad)[1]
    status, output = newest.pip("install", newest.good)
    assert (status, "help:" in output) == (1, False)
    assert f"{REPORT} (it was there before" in output


def test_a_hook_of_format_1_still_works_after_an_upgrade_in_place(newest):
    """That hook lets its check import only the packages that the first release needed."""
    text = write_format_1_hook(newest)
    assert "hook installed (strict)" in newest.hook("status")
    # With a requirement, the check also takes the paths that import `packaging`.
    bad = make_wheel(newest.build, "bad", tag="py3-none-any", requires=["tensorflow<2.20"])
    status, output = newest.pip("install", "--no-deps", newest.framework, bad)
    assert (status, REPORT in output) == (1, True)
    assert "its metadata asks for tensorflow<2.20" in output
    assert newest.hook_file.read_text() == text


def test_a_target_that_is_read_only_or_not_python(newest):
    newest.site.chmod(0o555)
    for python, words in (
        (newest.python, "read-only"),
        ("/bin/true", "not a working Python"),
        ("nope", "cannot be run"),
    ):
        result = abicheck("hook", "install", "--python", python)
        assert (result.returncode, words in result.stderr) == (2, True)
    newest.site.chmod(0o755)


def test_it_reports_a_native_package_that_has_no_op(lab, newest, gone):
    plain = PlainPackages(lab, site="build")
    plain.module("table/_core", needs=[gone("libgone.so.1")])
    plain.own()
    newest.hook("install", "--strict")
    status, output = newest.pip("install", make_wheel(plain.site, "table", tag="py3-none-any"))
    assert not plain.imports()
    assert (status, "warning[missing-library]: table 1.0 cannot load" in output) == (0, True)
