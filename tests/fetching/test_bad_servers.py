"""A wheel that cannot be had is not judged, the reason is given, and nothing of it is kept."""

import struct

import pytest

from support.fetching import (
    FAILS,
    FITS,
    assert_fails,
    assert_fits,
    sha256,
    uv_lock,
    wheel_name,
)

PIN = f"our-ops=={FITS}"
OTHER_HASH = "0" * 64
BY_SIZE = pytest.mark.parametrize("publish", ["publish", "publish_large"], ids=["whole", "ranges"])


@pytest.fixture
def refused(lab, run):
    def refused(file, cause):
        result = run(file, "--fetch")
        assert result.status == 2, result.text
        assert "warning[not-judged]: our-ops" in result.stdout
        assert "our-ops could not be fetched: " in result.stderr
        assert cause in result.stderr
        assert list(lab.root.glob(".cache/*/records/our-ops/*")) == []

    return refused


def on_wheel(index, answer):
    index.intercept = lambda handler: handler.name.startswith("our_ops-") and answer(handler)


def on_page(index, answer):
    index.intercept = lambda handler: handler.name == "our-ops" and answer(handler)


def fix(index):
    index.intercept = lambda handler: False


def send_half(handler):
    status, body, headers = handler.usual_answer()
    if len(body) == 1:
        return False
    handler.close_connection = True
    return handler.reply(status, body[: len(body) // 2], {**headers, "Content-Length": len(body)})


def stall_at_once(handler):
    return handler.server.is_closed.wait()


def stall_halfway(handler):
    return send_half(handler) and handler.server.is_closed.wait()


@BY_SIZE
def test_cut_off(index, wheels, run, pins, refused, publish):
    getattr(wheels, publish)(index, FITS)
    on_wheel(index, send_half)
    refused(pins(PIN), f"{index.host} closed the connection before the end of the file")
    fix(index)
    assert_fits(run(pins(PIN), "--fetch"))


def test_cut_off_within_a_library(index, wheels, pins, refused):
    wheels.publish_large(index, FITS)

    def cut_the_first_members(handler):
        return handler.headers.get("Range", "").startswith("bytes=0-") and send_half(handler)

    on_wheel(index, cut_the_first_members)
    refused(pins(PIN), "closed the connection before the end of the file")


def test_a_page_that_is_cut_off_is_not_kept(index, run, pins, refused):
    index.serves_json = False
    on_page(index, send_half)
    refused(pins(PIN), "closed the connection before the end of the file")
    fix(index)
    assert_fits(run(pins(PIN), "--fetch"))


@pytest.mark.parametrize("stall", [stall_at_once, stall_halfway])
def test_silence(index, wheels, run, pins, refused, monkeypatch, stall):
    assert run(pins(), "--fetch").status == 0  # So that the short wait is for our-ops alone.
    monkeypatch.setenv("PIP_TIMEOUT", "0.5")
    wheels.publish_large(index, FITS)
    on_wheel(index, stall)
    refused(pins(PIN), f"{index.host} sent nothing for 0.5 s")


@pytest.mark.parametrize("status", [404, 503])
def test_an_error_status(index, pins, refused, status):
    on_wheel(index, lambda handler: handler.reply(status))
    refused(pins(PIN), f"{index.host} answered with status {status}")


def test_redirects_without_end(index, pins, refused):
    on_wheel(index, lambda handler: handler.reply(302, headers={"Location": handler.path}))
    refused(pins(PIN), "redirects without end")


def test_an_error_in_another_package_outranks_the_failure(index, wheels, run, pins):
    wheels.publish(index, FAILS, name="more-ops")
    on_wheel(index, lambda handler: handler.reply(503))
    result = run(pins(PIN, f"more-ops=={FAILS}"), "--fetch")
    assert result.status == 1
    assert "warning[not-judged]: our-ops" in result.stdout
    assert "answered with status 503" in result.text


# Hashes and sizes


@BY_SIZE
@pytest.mark.parametrize("lists_hashes", [True, False], ids=["listed", "unlisted"])
def test_another_hash_than_the_locks(lab, index, wheels, refused, publish, lists_hashes):
    index.lists_hashes = lists_hashes
    lab.write("uv.lock", uv_lock(index, getattr(wheels, publish)(index, FITS), OTHER_HASH))
    refused("uv.lock", "SHA-256")


@BY_SIZE
def test_another_size_than_the_locks(lab, index, wheels, refused, publish):
    wheel = getattr(wheels, publish)(index, FITS)
    size = wheel.stat().st_size
    lab.write("uv.lock", uv_lock(index, wheel, size=size + 1))
    refused("uv.lock", f"it should have {size + 1:,} bytes, and {index.host} has {size:,}")


@pytest.mark.parametrize("lists_hashes", [True, False], ids=["listed", "unlisted"])
def test_another_hash_than_a_requirements(index, wheels, pins, refused, lists_hashes):
    index.lists_hashes = lists_hashes
    wheels.publish_large(index, FITS)
    refused(pins(f"{PIN} --hash=sha256:{OTHER_HASH}"), "SHA-256")


@BY_SIZE
def test_another_hash_than_its_urls(index, wheels, pins, refused, publish):
    wheel = getattr(wheels, publish)(index, FITS)
    url = f"{index.address}/files/{wheel.name}#sha256={OTHER_HASH}"
    refused(pins(f"our-ops @ {url}"), f"should start 000000000000, and starts {sha256(wheel)[:12]}")


def test_another_hash_than_its_indexs(index, pins, refused):
    index.serves_json = False  # So that no size is listed.
    other = (index.folder / wheel_name(FAILS)).read_bytes()
    on_wheel(index, lambda handler: handler.reply(*handler.part_of(other)))
    refused(pins(PIN), "its SHA-256 should start")


def test_a_wheel_that_is_replaced_while_it_is_read(index, wheels, pins, refused):
    longer = wheels.publish_large(index, FITS).read_bytes() + b"more"

    def replace_after_the_first_request(handler):
        return handler.headers["Range"] != "bytes=0-0" and handler.reply(*handler.part_of(longer))

    on_wheel(index, replace_after_the_first_request)
    refused(pins(PIN), "it changed on the server while it was being read")


def test_a_damaged_library_is_seen_through_ranges(index, wheels, pins, refused):
    damaged = bytearray(wheels.publish_large(index, FITS).read_bytes())
    damaged[damaged.index(b"our_ops/op.so") + 500] ^= 0xFF
    on_wheel(index, lambda handler: handler.reply(*handler.part_of(damaged)))
    refused(pins(PIN), "it is damaged")


# Limits


@pytest.mark.parametrize(
    ("status", "headers"),
    [(200, {"Content-Length": 1 << 40}), (206, {"Content-Range": f"bytes 0-0/{1 << 40}"})],
)
def test_a_wheel_of_absurd_size(index, pins, refused, status, headers):
    index.serves_json = False
    on_wheel(index, lambda handler: handler.reply(status, b"P", headers))
    refused(pins(PIN), "it has over 8 GiB")


def send_without_end(handler, status=200, **headers):
    handler.reply(status, headers={"Content-Length": None, **headers})
    for _ in range(256):  # That is far past every limit, and a failing test still ends.
        handler.wfile.write(bytes(1 << 20))
    handler.server.was_read_to_the_end = handler.close_connection = True
    return True


def test_an_endless_page(index, pins, refused):
    on_page(index, send_without_end)
    refused(pins(PIN), f"{index.host} sent a page of over 64 MiB")
    assert not hasattr(index, "was_read_to_the_end")


def test_a_wheel_that_runs_on_past_its_size(index, pins, refused):
    on_wheel(index, send_without_end)
    refused(pins(PIN), "it should have")
    assert not hasattr(index, "was_read_to_the_end")


def test_the_body_of_a_redirect_is_not_read(index, serve, run, pins):
    other = serve("other")
    on_wheel(index, lambda it: send_without_end(it, 302, Location=other.address + it.path))
    assert_fits(run(pins(PIN), "--fetch"))
    assert not hasattr(index, "was_read_to_the_end")


@BY_SIZE
def test_a_zip_bomb(index, wheels, pins, refused, publish):
    wheel = getattr(wheels, publish)(index, FITS)
    data = bytearray(wheel.read_bytes())
    entry = data.rindex(b"PK\x01\x02", 0, data.rindex(b"our_ops/op.so"))
    struct.pack_into("<I", data, entry + 24, 4_000_000_000)  # its size once unpacked
    wheel.write_bytes(data)
    refused(pins(PIN), "it would unpack to 4.0 GB, like a zip bomb")


# What is not a wheel, or not a page


@pytest.mark.parametrize("member", ["../../../../../escaped.py", "{root}/escaped.py"])
def test_a_member_that_escapes(lab, index, wheels, pins, refused, member):
    wheels.publish(index, FITS, {member.format(root=lab.root): ""})
    refused(pins(PIN), "would be installed outside the environment")
    assert list(lab.root.rglob("escaped.py")) == []


@pytest.mark.parametrize("member", ["our_ops/op.so/inner.py", f"our_ops/{'x' * 300}.py"])
def test_a_member_that_cannot_be_a_file(index, wheels, pins, refused, member):
    wheels.publish(index, FITS, {member: ""})
    refused(pins(PIN), "cannot be unpacked")


def test_a_sign_in_page_in_place_of_a_wheel(index, pins, refused):
    (index.folder / wheel_name(FITS)).write_text("<html>Please sign in</html>")
    refused(pins(PIN), "it is damaged, or is not a wheel")


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"files": 1}'])
def test_json_that_is_not_an_indexs(index, pins, refused, body):
    on_page(index, lambda handler: handler.reply(200, body, {"Content-Type": "application/json"}))
    refused(pins(PIN), f"{index.host} sent a page that is not an index's")


def link_only_to(index, url):
    page = f'<a href="{url}">{url.rpartition("/")[2]}</a>'.encode()
    on_page(index, lambda handler: handler.reply(200, page, {"Content-Type": "text/html"}))


def test_a_page_cannot_lead_to_a_file_on_this_machine(index, run, pins):
    link_only_to(index, (index.folder / wheel_name(FAILS)).as_uri())
    result = run(pins(f"our-ops=={FAILS}"), "--fetch")
    assert "TinyShape" not in result.text
    link_only_to(index, f"/files/{wheel_name(FAILS)}")
    assert_fails(run(pins(f"our-ops=={FAILS}"), "--fetch", "--cache-dir=other"))


def test_a_wheels_name_cannot_lead_out_of_the_cache(lab, index, run, pins):
    name = wheel_name(FITS).replace(".whl", f".x{'%2F..' * 5}%2Fescaped.whl")
    page = f'<a href="/files/{name}">{name}</a>'.encode()
    wheel = (index.folder / wheel_name(FITS)).read_bytes()

    def answer(handler):
        if handler.name == "our-ops":
            return handler.reply(200, page, {"Content-Type": "text/html"})
        return handler.name.startswith("our_ops-") and handler.reply(200, wheel)

    index.intercept = answer
    run(pins(PIN), "--fetch")
    assert "our-ops" in [request.target.split("/")[2] for request in index.requests]
    assert not [request for request in index.requests if "escaped" in request.target]
    assert list(lab.root.rglob("escaped*")) == []
