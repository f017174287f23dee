"""What the layers of an image add up to, against a real import under chroot."""

import os
import shutil

from support.command import abicheck, abicheck_json
from support.images import MYOP, SITE, add_venv, findings, link, verdicts
from support.plain import PlainPackages
from support.tiny_host import BAD
from support.tools import need

OP = f"oci:/{SITE}/myop/op.so"


def steps(finding):
    return [(step["command"], step["effect"]) for step in finding["steps"]]


def test_a_broken_op_is_blamed_on_its_steps_until_a_later_layer_replaces_it(image):
    host = image.add_host()
    image.add_op(host, *BAD)
    (host.site / "myop/op.so").chmod(0o555)
    image.step("RUN chmod -R a-w /opt")
    status, report = image.check()
    (finding,) = findings(report)
    assert (status, finding["code"], finding["libraries"]) == (1, "abseil-lts", [OP])
    assert steps(finding) == [
        ("RUN pip install tensorflow", "brought tensorflow 2.99.0"),
        ("RUN pip install myop", "brought myop 1.0"),
    ]
    text = abicheck("oci").stdout
    assert "  image: step 3 brought myop 1.0: RUN pip install myop\n" in text
    assert "`python` and `python3` start /opt/venv/bin/python" in text

    (host.site / "myop/op.so").unlink()
    image.add_op(host)
    status, report = image.check()
    assert (status, verdicts(report)) == (0, {OP: "loads"})


def test_a_deleted_libstdcxx_is_not_taken_from_this_machine(image):
    image.add_op(image.add_host())
    next(image.root.rglob("libstdc++.so.6")).unlink()
    image.step("/bin/sh -c apt-get purge -y libstdc++6")
    status, report = image.check()
    (finding,) = findings(report)
    assert (status, finding["code"]) == (1, "broken-framework")
    assert ("RUN apt-get purge -y libstdc++6", "deleted libstdc++.so.6") in steps(finding)


def test_an_absolute_symlink_stays_in_the_image(lab, image):
    outside = lab.library("libextra.so")
    host = image.add_host()
    link(outside, image.root / "usr/lib/libextra.so")
    image.add_op(host, needs=[outside])
    assert verdicts(image.check()[1]) == {OP: "fails"}
    assert abicheck("--root", image.unpacked()).returncode == 1

    lab.library(image.root / str(outside)[1:])
    outside.unlink()
    image.step("COPY libextra.so")
    assert verdicts(image.check()[1]) == {OP: "loads"}
    assert abicheck("--root", image.unpacked()).returncode == 0


def test_an_op_that_loads_only_thanks_to_env(lab, image, monkeypatch):
    extra = lab.library(image.root / "opt/extra/libextra.so")
    image.add_op(image.add_host(), needs=[extra])
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{extra.parent}:/opt/extra")
    assert verdicts(image.check()[1]) == {OP: "fails"}
    monkeypatch.delenv("LD_LIBRARY_PATH")
    image.env("LD_LIBRARY_PATH", "/opt/extra")
    assert verdicts(image.check()[1]) == {OP: "loads"}


def test_the_images_own_ld_so_cache(lab, image):
    image.add_op(image.add_host(), needs=[lab.library(image.root / "opt/extra/libextra.so")])
    lab.write(image.root / "etc/ld.so.conf", "/opt/extra\n")
    if os.system(f"{need('ldconfig')} -r {image.root}") == 0:  # It needs chroot too.
        image.step("RUN ldconfig")
        assert verdicts(image.check()[1]) == {OP: "loads"}
    else:
        assert verdicts(image.check()[1]) == {OP: "fails"}


def test_a_variable_that_breaks_the_framework_is_fixed_with_an_env_line(lab, image):
    image.add_op(image.add_host())
    lab.library(image.root / "opt/old/libtensorflow_framework.so.2")
    host = image.add_host(source="")
    lab.library(
        host.entry,
        "void _ZN10tensorflow9TinyPlainEv(void); void *p = _ZN10tensorflow9TinyPlainEv;",
        needs=[host.core],
        runpath="$ORIGIN/..",
    )
    image.step("COPY old /opt/old")
    image.env("LD_LIBRARY_PATH", "/opt/old:/opt/other")
    status, report = image.check()
    assert (status, report["plans"][0]["commands"]) == (1, ["ENV LD_LIBRARY_PATH=/opt/other"])
    blamed = ("ENV LD_LIBRARY_PATH=/opt/old:/opt/other", "set LD_LIBRARY_PATH")
    assert blamed in steps(findings(report)[0])
    image.env("LD_LIBRARY_PATH", "/opt/other")
    assert image.check()[0] == 0


def test_a_hard_link_keeps_its_contents_when_the_first_name_goes(lab, image):
    host = image.add_host()
    op = host.op(*BAD)
    (image.root / "cache").mkdir()
    os.link(op, image.root / "cache/0123abcd")
    image.add_op(host, at="myop/other.so")
    shutil.rmtree(image.root / "cache")
    image.step("RUN rm -r /cache")
    assert verdicts(image.check()[1])[OP] == "fails"


def test_an_unused_environment_that_is_broken_earns_a_warning(image):
    image.add_op(image.add_host())
    add_venv(image.root, "srv/old")
    image.add_op(image.add_host(SITE.replace("opt/venv", "srv/old")), *BAD)
    assert image.really_runs(python="/srv/old/bin/python") in (None, False)
    status, report = image.check()
    assert [(it["code"], it["severity"]) for it in findings(report)] == [("abseil-lts", "warning")]
    assert (status, [check["is_default"] for check in report["checks"]]) == (0, [True, False])

    image.lab.write(image.root / "srv/old/bin/gunicorn").chmod(0o755)
    image.step("RUN pip install gunicorn")
    image.env("PATH", "/opt/venv/bin:/srv/old/bin")
    image.configure("CMD", "--config.cmd=gunicorn")
    assert abicheck("oci").returncode == 1
    assert abicheck("oci:/opt/venv").returncode == 0


def test_the_only_environment_with_a_framework_counts_as_used(image):
    poetrys = "root/.cache/pypoetry/virtualenvs/job"
    add_venv(image.root, poetrys)
    image.add_op(image.add_host(SITE.replace("opt/venv", poetrys)), *BAD)
    assert abicheck("oci").returncode == 1


def test_an_image_whose_dynamic_linker_is_gone(image):
    next(image.root.glob("lib*/ld-linux*")).unlink()
    image.step("RUN rm /lib64/*")
    for path in ("oci", image.unpacked()):
        assert "it has a libc but no dynamic linker" in abicheck(path).stderr


def test_pythonpath_and_the_working_directory(lab, image):
    host = image.add_host()
    host.op(*BAD)
    lab.write(host.site / "myop/__init__.py", "import os, ctypes; ctypes.CDLL('/app/myop/op.so')")
    (image.root / "app").mkdir()
    (host.site / "myop").rename(image.root / "app/myop")
    lab.write(image.root / "app/train.py")
    image.step("COPY . /app")
    assert verdicts(abicheck_json("oci")[1]) == {}
    assert verdicts(abicheck_json("oci", "--all")[1])["oci:/app/myop/op.so"] == "fails"
    image.configure("WORKDIR /app", "--config.workingdir=/app")
    assert verdicts(abicheck_json("oci")[1]) == {"oci:/app/myop/op.so": "fails"}
    image.configure("WORKDIR /", "--config.workingdir=/")
    image.configure("CMD", "--config.cmd=python", "--config.cmd=/app/train.py")
    assert verdicts(abicheck_json("oci")[1]) == {"oci:/app/myop/op.so": "fails"}
    image.configure("CMD", "--config.cmd=python")
    image.env("PYTHONPATH", "app")
    assert verdicts(image.check()[1]) == {"oci:/app/myop/op.so": "fails"}


def test_files_that_are_hard_links_into_a_store_of_nameless_files(lab, image):
    """As ostree, Nix and tools that remove duplicates leave them."""
    host = image.add_host()
    host.op(*BAD)
    lab.write(host.site / "myop/__init__.py", MYOP)
    host.own()
    store = image.root / "bin/store"  # It comes first in the layer.
    store.mkdir(parents=True)
    for number, path in enumerate(host.site.glob("myop*/*")):
        os.link(path, store / str(number))
    image.step("RUN pip install myop")
    (finding,) = findings(image.check()[1])
    assert finding["package"] == {"name": "myop", "version": "1.0"}
    assert "`import myop` will fail" in finding["message"]


def test_a_hard_link_to_a_file_that_was_not_kept_is_an_error(lab, image):
    first = lab.write(image.root / "data", "# \0")
    os.link(first, image.root / SITE / "module.py")
    image.step("RUN ln")
    result = abicheck("oci")
    assert (result.returncode, "module.py: cannot be read" in result.stderr) == (2, True)


def test_a_native_package_whose_system_library_was_removed(lab, image):
    odbc = lab.library(image.root / "usr/lib/libodbc.so.2")
    lab.write(image.root / "etc/debian_version", "12")
    plain = PlainPackages(lab, site=image.root / SITE)
    plain.module("table/_core", needs=[odbc])
    plain.own()
    image.step("RUN pip install table")
    assert image.really_runs("import table") in (None, True)
    assert findings(abicheck_json("oci")[1]) == []

    odbc.unlink()
    image.step("RUN apt-get autoremove")
    assert not image.really_runs("import table")
    (finding,) = findings(abicheck_json("oci")[1])
    assert (finding["severity"], finding["code"]) == ("warning", "missing-library")
    assert "apt-get install -y --no-install-recommends libodbc2" in abicheck("oci").stdout
