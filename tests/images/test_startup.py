"""An image's entrypoint and USER, against a real start under chroot."""

import os
import venv

import pytest

from support.command import abicheck, abicheck_json
from support.images import SITE, OciImage, add_venv, findings, verdicts
from support.tiny_host import BAD

OP = f"oci:/{SITE}/myop/op.so"


@pytest.fixture
def image(lab):
    return OciImage(lab).with_python("bash")


def script(*lines):
    return "\n".join(["#!/bin/bash", *lines, 'exec "$@"\n'])


def summary(report):
    return [(finding["code"], finding["severity"]) for finding in findings(report)]


def add_broken_venv(image, prefix):
    add_venv(image.root, prefix)
    venv.create("real")
    text = (image.lab.root / "real/bin/activate").read_text()
    activate = text.replace(str(image.lab.root / "real"), f"/{prefix}")
    image.lab.write(image.root / prefix / "bin/activate", activate)
    image.add_op(image.add_host(SITE.replace("opt/venv", prefix)), *BAD)


def test_an_entrypoint_that_activates_a_broken_venv(image):
    image.add_op(image.add_host())
    add_broken_venv(image, "srv/job")
    image.entrypoint(script("source /srv/job/bin/activate"))
    status, report = image.check()
    assert (status, summary(report)) == (1, [("abseil-lts", "error")])
    assert "PATH was taken as line " in abicheck("oci").stdout

    # ENV leads to the broken one, and a script that cannot be followed leads away from it.
    image.env("PATH", "/srv/job/bin")
    image.entrypoint(script("""eval "$(python -c 'print("PATH=/opt/venv/bin")')" """))
    status, report = image.check()
    assert (status, findings(report)[0]["severity"]) == (0, "warning")
    assert "Unless line 2 of /entry, which was not followed" in findings(report)[0]["message"]


def test_an_entrypoint_that_sets_the_library_path(lab, image):
    extra = lab.library(image.root / "opt/extra/libextra.so")
    image.add_op(image.add_host(), needs=[extra])
    image.entrypoint(script("export LD_LIBRARY_PATH=/opt/extra:$LD_LIBRARY_PATH"))
    status, report = image.check()
    assert (status, verdicts(report), summary(report)) == (0, {OP: "loads"}, [])

    image.entrypoint(script("""export LD_LIBRARY_PATH=$(python -c 'print("/opt/extra")' SECRET)"""))
    status, report = image.check()
    assert (status, summary(report)) == (
        0,
        [("missing-library", "warning"), ("not-judged", "note")],
    )
    assert "line 2 of /entry was not followed" in findings(report)[1]["message"]
    assert "SECRET" not in str(report)

    extra.unlink()  # No value of the variable can help now.
    image.step("RUN rm")
    assert image.check()[0] == 1


def test_an_entrypoint_that_breaks_the_framework_is_not_fixed_with_env(lab, image):
    host = image.add_host()
    lab.library(image.root / "opt/old/libtensorflow_framework.so.2")
    source = "void _ZN10tensorflow9TinyPlainEv(void); void *p = _ZN10tensorflow9TinyPlainEv;"
    lab.library(host.entry, source, needs=[host.core], runpath="$ORIGIN/..")
    image.add_op(host)
    image.entrypoint(script("export LD_LIBRARY_PATH=/opt/old"))
    status, report = abicheck_json("oci")
    (command,) = report["plans"][0]["commands"]
    assert status == 1
    assert command.endswith("After line 2 of /entry, add: unset LD_LIBRARY_PATH")


def test_conda_activates_an_environment_by_name_with_its_scripts(lab, image):
    image.add_op(image.add_host())
    add_broken_venv(image, "opt/conda/envs/job")
    for prefix in ("opt/conda", "opt/conda/envs/job"):
        lab.write(image.root / prefix / "conda-meta/history")
    lab.write(image.root / "opt/conda/etc/profile.d/conda.sh", 'conda() { eval "$(x)"; }')
    lab.write(image.root / "opt/conda/envs/job/etc/conda/activate.d/a.sh", "export PYTHONPATH=/a")
    image.entrypoint(script(". /opt/conda/etc/profile.d/conda.sh", "conda activate job"))
    result = abicheck("oci")
    assert result.returncode == 1
    assert "PYTHONPATH was taken as line 1 of /opt/conda/envs/job/etc/conda/" in result.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to other users")
def test_what_the_user_may_not_read(lab, image):

    extra = lab.library(image.root / "usr/lib/libextra.so")
    host = image.add_host()
    op = image.add_op(host, needs=[extra])
    lab.write(image.root / "etc/passwd", "app:x:1000:1000::/home/app:\n")
    lab.write(image.root / "etc/group", "app:x:1000:\nops:x:44:app\n")
    image.user("1000:1000")
    python = next(image.root.glob("usr/local/bin/python*"))
    cases = [
        (op, 0o600, "unloadable", "user 1000:1000 may not read it (mode 600, owner 0:0)"),
        (extra, 0o640, "missing-library", "may not read it"),
        (op.parent, 0o700, "unloadable", f"may not enter /{SITE}/myop"),
        (op.with_name("__init__.py"), 0o600, "unloadable", "__init__.py: user 1000:1000 may not"),
        (host.core, 0o600, "broken-framework", "may not read it"),
        (python, 0o744, "broken-framework", "may not run it"),
    ]
    for path, mode, code, words in cases:
        usual = path.stat().st_mode
        path.chmod(mode)
        image.step("RUN chmod")
        status, report = image.check()
        assert (status, summary(report)) == (1, [(code, "error")]), path
        assert words in findings(report)[0]["message"]
        assert "chmod a+rX" in str(findings(report)[0]["fixes"])
        path.chmod(usual)

    os.chown(op, 1000, 0)
    op.chmod(0o400)
    os.chown(extra, 0, 44)
    extra.chmod(0o640)
    image.step("RUN chown")
    image.user("app")
    assert image.check()[0] == 0
    image.user("1001:44")
    assert image.check()[0] == 1

    image.entrypoint(script("chown -R 1001 /opt", 'exec gosu 1001 "$@"'))
    status, report = abicheck_json("oci")
    assert (status, summary(report)) == (0, [("not-judged", "note")])


def test_a_user_that_the_image_does_not_list(image):
    image.add_op(image.add_host())
    image.user("ghost")
    assert "the image's user is not in its /etc/passwd" in abicheck("oci").stdout
