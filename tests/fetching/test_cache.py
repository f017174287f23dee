"""What is kept between runs, and how a run that fetches behaves as a process."""

import os
import pty
import signal
import subprocess
import sys
import threading

import pytest

from support.command import COMMAND, abicheck_without_privileges, child_environment
from support.fetching import FAILS, FITS, Run, assert_fails, assert_fits, uv_lock, wheel_name

PIN = f"our-ops=={FITS}"
# Runs abicheck, and then prints whether it touched a socket or imported requests.
WATCHED = """
import sys
events = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and events.append(event))
from abicheck_ops.cli.main import main
for command in sys.argv[1:]:
    main(command.split())
print("sockets:", bool(events), "requests:", "requests" in sys.modules)
"""


def watched(*commands):
    command = [sys.executable, "-c", WATCHED, *commands]
    output = subprocess.check_output(command, env=child_environment(), text=True)
    return output.splitlines()[-1]


def start(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    # A shell's background job ignores SIGINT, and so would its children.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen([*COMMAND, *arguments], env=child_environment(), **options)


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=30)
    finally:
        process.kill()
    return Run(process.returncode, stdout, stderr or "")


def age_the_cache(lab):
    for path in (lab.root / ".cache").rglob("*"):
        os.utime(path, (0, 0))


def test_no_connection_is_opened_without_fetch(lab, index, pins):
    file = pins(f"--index-url {index.url}", PIN, f"more-ops @ {index.address}/files/m-1-a-b-c.whl")
    lab.write("app/uv.lock", uv_lock(index, index.folder / wheel_name(FAILS)))
    lab.write("log.txt", "our_ops/op.so: undefined symbol: _ZN10tensorflow9TinyPlainEv\n")
    commands = [file, "app/uv.lock", f"plan {file}", f"plan {file} --to tensorflow==2.99.0"]
    commands += ["explain log.txt", "catalog", "catalog our-ops"]
    commands += [f"{index.folder / wheel_name(FITS)} --against tensorflow==2.99.0"]
    assert watched(*commands) == "sockets: False requests: False"
    assert index.connections == 0
    assert not (lab.root / ".cache").exists()
    assert watched("app/uv.lock --fetch") == "sockets: True requests: True"
    assert index.connections > 0


def test_the_fetch_setting_and_the_option_that_overrides_it(lab, index, run, pins):
    lab.write("pyproject.toml", "[tool.abicheck]\nfetch = true\n")
    assert "not-judged" in run(pins(PIN), "--no-fetch").stdout
    assert index.connections == 0
    assert_fits(run(pins(PIN)))


def test_a_second_run_opens_no_connection(lab, index, wheels, run, pins):
    lab.write("app/uv.lock", uv_lock(index, wheels.publish_large(index, FITS)))
    assert_fits(run("app/uv.lock", "--fetch"))
    assert_fails(run(pins(f"our-ops=={FAILS}"), "--fetch"))
    commands = "app/uv.lock --fetch", "requirements.txt --fetch"
    assert watched(*commands) == "sockets: False requests: False"


def test_a_later_run_asks_for_pages_and_for_no_wheel(lab, index, run, pins):
    assert_fits(run(pins(PIN), "--fetch"))
    age_the_cache(lab)
    index.requests.clear()
    assert_fits(run(pins(PIN), "--fetch"))
    assert {request.target.split("/")[1] for request in index.requests} == {"simple"}


@pytest.mark.parametrize("lists_hashes", [True, False], ids=["listed", "unlisted"])
def test_a_later_run_sees_a_replaced_wheel(lab, index, wheels, run, pins, lists_hashes):
    index.lists_hashes, index.serves_json = lists_hashes, False
    assert_fits(run(pins(PIN), "--fetch"))
    wheels.publish(index, FITS, code_of=FAILS)
    age_the_cache(lab)
    assert_fails(run(pins(PIN), "--fetch"))


def test_a_release_that_has_just_been_published_is_found(index, wheels, run, pins):
    assert_fits(run(pins(PIN), "--fetch"))
    wheels.publish(index, "7.0", code_of=FAILS)
    assert_fails(run(pins("our-ops==7.0"), "--fetch"))


def test_two_indexes_do_not_share_a_record(serve, wheels, run, pins):
    other = serve("other")
    wheels.publish(other, FITS, code_of=FAILS)
    assert_fits(run(pins(PIN), "--fetch"))
    assert_fails(run(pins(PIN), "--fetch", "--index-url", other.url))


def test_a_record_is_tried_on_a_framework_that_came_later(lab, index, run, pins):
    lab.write("newer.txt", f"tensorflow==2.99.0\nour-ops=={FAILS}\n")
    assert_fails(run(pins(f"our-ops=={FAILS}"), "--fetch"))
    assert_fits(run("newer.txt", "--fetch"))
    index.fetched.clear()
    assert run("catalog", "add", "tensorflow==2.99.0").status == 0
    assert "fits tensorflow 2.99.0" in run("catalog", "add", f"our-ops=={FAILS}").stdout
    assert index.fetched == set()


def test_where_the_cache_is(lab, run, pins, monkeypatch):
    assert_fits(run(pins(PIN), "--fetch", "--cache-dir=named"))
    assert not (lab.root / ".cache").exists()
    monkeypatch.delenv("ABICHECK_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert_fits(run(pins(PIN), "--fetch"))
    for folder in ("named", "home/.cache/abicheck"):
        assert list((lab.root / folder).rglob("our_ops-*.ops"))


def test_two_runs_at_once_share_a_cache(lab, index, run, pins):
    both = threading.Barrier(2, timeout=60)

    def answer_both_together(handler):
        if handler.name == wheel_name(FITS):
            both.wait()

    index.intercept = answer_both_together
    for process in [start(pins(PIN), "--fetch"), start("requirements.txt", "--fetch")]:
        assert_fits(finish(process))
    index.requests.clear()
    assert_fits(run(pins(PIN), "--fetch"))
    assert index.requests == []
    assert list(lab.root.rglob("*.partial")) == []


DAMAGES = {
    "emptied": lambda data: b"",
    "other JSON": lambda data: b"[[1]]",
    "one byte": lambda data: data[:100] + bytes([data[100:101] != b"\x01"]) + data[101:],
    "other text": lambda data: data.replace(b"1.0", b"1.9").replace(b"2.98", b"2.97"),
}


@pytest.mark.parametrize("files", ["answers/*", "records/*/*.json", "records/*/*.[oa][pb][si]"])
def test_a_damaged_cache_is_fixed(lab, index, run, pins, files):
    first = run(pins(PIN), "--fetch")
    assert_fits(first)
    for name, damage in DAMAGES.items():
        paths = list(lab.root.glob(f".cache/*/{files}"))
        assert paths
        for path in paths:
            path.write_bytes(damage(path.read_bytes()))
        assert run(pins(PIN), "--fetch") == first, name
    index.requests.clear()
    assert run(pins(PIN), "--fetch") == first
    assert index.requests == []


def test_a_read_only_cache_is_read_and_the_rest_is_fetched(lab, index, run, pins):
    assert_fits(run(pins(PIN), "--fetch"))
    for path in (lab.root / ".cache").rglob("*"):
        path.chmod(0o555)
    index.fetched.clear()
    result = abicheck_without_privileges(pins(f"our-ops=={FAILS}"), "--fetch")
    assert_fails(Run(result.returncode, result.stdout, result.stderr))
    assert wheel_name("2.98.0", "tensorflow") not in index.fetched
    assert list(lab.root.glob(f".cache/*/records/our-ops/our_ops-{FAILS}-*")) == []


def test_a_cache_that_cannot_be_made(lab, run, pins):
    lab.write("taken", "a file")
    assert_fits(run(pins(PIN), "--fetch", "--cache-dir=taken"))


@pytest.mark.parametrize("sends_headers", [False, True], ids=["before a reply", "within one"])
def test_an_interrupt_does_not_wait_for_the_server(
    lab, index, wheels, pins, monkeypatch, sends_headers
):
    monkeypatch.setenv("PIP_TIMEOUT", "3600")
    monkeypatch.setenv("PIP_RETRIES", "3")
    wheels.publish_large(index, FITS)
    is_stalled = threading.Event()

    def stall_on_the_library(handler):
        span = handler.headers.get("Range", "")
        if handler.name != wheel_name(FITS) or span == "bytes=0-0" or "=0-" not in span:
            return False
        if sends_headers:
            status, body, headers = handler.usual_answer()
            handler.reply(status, body[:100], {**headers, "Content-Length": len(body)})
            index.is_closed.wait(0.3)  # By then it is reading the body.
        is_stalled.set()
        return index.is_closed.wait()

    index.intercept = stall_on_the_library
    process = start(pins(PIN), "--fetch")
    assert is_stalled.wait(60)
    assert os.listdir(lab.root / "scratch")
    process.send_signal(signal.SIGINT)
    assert finish(process) == (128 + signal.SIGINT, "", "")
    assert os.listdir(lab.root / "scratch") == []
    assert list(lab.root.glob(".cache/*/records/our-ops/*")) == []


def test_progress_is_shown_on_a_terminal_and_then_erased(index, pins):
    def dawdle(handler):
        """Progress appears only once a run has taken half a second."""
        if handler.name == "our-ops":
            index.is_closed.wait(0.6)

    index.intercept = dawdle
    ours, theirs = pty.openpty()
    result = finish(start(pins(PIN), "--fetch", stderr=theirs))
    os.set_blocking(ours, False)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert_fits(result)
    assert f"now our_ops-{FITS}-" in shown
    assert shown.endswith("\r\x1b[K")
