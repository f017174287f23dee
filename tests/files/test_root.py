"""Every read goes through a Root, so a Root can be mounted anywhere and a run can have several."""

import os
import shutil

import abicheck_ops
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.report.compose import Detail
from abicheck_ops.run import Options, run
from abicheck_ops.session import Session
from support.lab import codes
from support.tiny_host import BAD, TinyHost


class MovedRoot(Root):
    """This machine, as if the folder `now` were still at `was`."""

    def __init__(self, was, now, variables):
        super().__init__(variables)
        self.was, self.now = str(was), str(now)

    def locate(self, path):
        return path.replace(self.was, self.now, 1)

    def real_path(self, path):
        return os.path.realpath(self.locate(path)).replace(self.now, self.was, 1)


def test_a_moved_tree_gives_the_same_report(lab):
    host = TinyHost(lab, site="was/lib/python3.11/site-packages")
    host.op(*BAD, "-g", at="myop/bad.so", needs=[lab.library(host.site / "myop/lib/libfirst.so")])
    host.op(at="myop/unlinked.so", link=False)
    lab.write(host.site / "myop/__init__.py", "load('unlinked.so')")
    os.symlink("bad.so", host.site / "myop/link.so")
    host.own(requires=["tensorflow<2.20"])
    expected = abicheck_ops.check(lab.root / "was")
    assert codes(expected) == ["abseil-lts"]

    shutil.move("was", "now")
    with Session(MovedRoot(lab.root / "was", lab.root / "now", {}), SUPPORTED) as session:
        assert (
            run([str(lab.root / "was")], Options(detail=Detail(device_code=True)), session).public
            == expected
        )


def test_each_root_of_a_run_has_its_own_variables(lab, host):
    host.op(needs=[lab.library("modules/libextra.so")])
    roots = [Root({}), Root({"LD_LIBRARY_PATH": str(lab.root / "modules")})]
    environments = [EnvironmentFinder(root).at(str(host.site)) for root in roots]
    with Session(roots[0], SUPPORTED) as session:
        checks = run(environments, Options(), session).public.checks
    assert [check.libraries[0].verdict for check in checks] == ["fails", "loads"]


def test_ld_so_preload(lab):
    class WithPreloadFile(Root):
        def locate(self, path):
            return str(lab.root / "ld.so.preload") if path == "/etc/ld.so.preload" else path

    everywhere = lab.library("libeverywhere.so", "void f(void) {}")
    op = lab.library("op.so", "void f(void); void *p = f;")
    for text, verdict in ((f"# {everywhere}\n", "fails"), (f"/absent.so\n{everywhere}\n", "loads")):
        lab.write("ld.so.preload", text)
        with Session(WithPreloadFile({}), SUPPORTED) as session:
            assert (
                run([str(op)], Options(), session).public.checks[0].libraries[0].verdict == verdict
            )
