"""Folders and metadata that nobody vetted."""

import os

from support.command import abicheck_without_privileges, checked


def test_symlink_loops(host):
    host.op()
    os.symlink("self.so", host.site / "myop/self.so")
    os.symlink("..", host.site / "myop/up")
    _, verdicts, findings, _ = checked(host.site)
    assert verdicts == {"op.so": "loads", "self.so": "fails"}
    assert "symlink" in findings[0]["message"]
    assert checked(host.site / "myop/self.so")[0] == 2


def test_unreadable_files_and_folders(host):
    host.op(at="myop/good.so")
    host.op(at="myop/secret.so").chmod(0)
    host.op(at="locked/op.so").parent.chmod(0)
    result = abicheck_without_privileges("site-packages")
    (host.site / "locked").chmod(0o700)
    assert result.returncode == 2
    assert "site-packages/myop/secret.so: cannot be read: Permission denied" in result.stderr
    assert "site-packages/locked: cannot be listed" in result.stderr
    assert "1 op library checked" in result.stdout


def test_metadata_that_is_junk_or_a_fifo(host):
    host.op()
    folder = host.own()
    (folder / "METADATA").unlink()
    os.mkfifo(folder / "METADATA")
    with open(folder / "RECORD", "ab") as file:
        file.write(b'"\xff\x00.so,\n' + b"x.so" * 99999)
    host.lab.write(host.site / "myop/metadata.json", "[" * 99999)
    assert checked(host.site)[:2] == (0, {"op.so": "loads"})
