"""`--fetch` on each kind of index, and how little it reads."""

import shutil
import ssl
import subprocess

import pytest

from support.fetching import (
    BULK,
    FAILS,
    FITS,
    assert_fails,
    assert_fits,
    sha256,
    uv_lock,
    wheel_name,
)
from support.lab import really_runs
from support.package_index import links_to
from support.tools import need


def requests_for(index, wheel):
    return [request for request in index.requests if request.target.endswith(wheel.name)]


def test_the_verdicts_that_these_tests_expect_are_those_of_a_real_import(lab, wheels):
    for version, works in ((FITS, True), (FAILS, False)):
        for name in (wheel_name("2.98.0", "tensorflow"), wheel_name(version)):
            shutil.unpack_archive(wheels.folder / name, lab.root / version, "zip")
        assert really_runs("import our_ops", lab.root / version) == works


@pytest.mark.parametrize("serves_json", [True, False], ids=["json", "html"])
def test_a_release_is_judged_from_its_wheel(index, run, pins, serves_json):
    index.serves_json = serves_json
    assert_fits(run(pins(f"our-ops=={FITS}"), "--fetch"))
    assert index.fetched == {wheel_name(FITS), wheel_name("2.98.0", "tensorflow")}
    assert_fails(run(pins(f"our-ops=={FAILS}"), "--fetch"))


def test_a_release_that_the_index_lacks_does_not_pass(index, run, pins):
    result = run(pins("our-ops==8.0"), "--fetch")
    assert (result.status, "its index has no wheel of it" in result.text) == (2, True)


def test_ranges_leave_the_bulk_of_a_wheel_unread(index, wheels, run, pins):
    wheels.publish_large(index, FITS)
    assert_fits(run(pins(f"our-ops=={FITS}"), "--fetch"))
    assert index.bytes_served < len(BULK) / 20


def test_without_ranges_a_wheel_is_fetched_once(index, wheels, run, pins):
    index.serves_ranges = False
    wheel = wheels.publish_large(index, FITS)
    assert_fits(run(pins(f"our-ops=={FITS}"), "--fetch"))
    assert len(requests_for(index, wheel)) == 1


def test_without_ranges_or_hashes_a_wheel_is_still_fetched_once(index, wheels, run, pins):
    index.serves_ranges = index.lists_hashes = False
    wheel = wheels.publish_large(index, FITS)
    assert_fits(run(pins(f"our-ops=={FITS}"), "--fetch"))
    assert len(requests_for(index, wheel)) == 1


def test_neighbouring_members_share_a_request(index, wheels, run, pins):
    members = {}
    for number in range(200):
        members[f"our_ops/module{number}.py"] = f"VALUE = {number}\n"
        members[f"our_ops/notes{number}.txt"] = "not read"
    wheel = wheels.publish(index, FITS, {**members, "our_ops/weights.bin": BULK})
    assert_fits(run(pins(f"our-ops=={FITS}"), "--fetch"))
    assert len(requests_for(index, wheel)) <= 6
    assert index.bytes_served < len(BULK) / 10


@pytest.mark.parametrize("serves_json", [True, False], ids=["json", "html"])
def test_metadata_is_read_beside_a_wheel_where_the_index_has_it(index, run, pins, serves_json):
    index.serves_json, index.serves_metadata = serves_json, True
    assert_fits(run(pins("our-ops<2"), "--fetch"))
    assert f"/files/{wheel_name('1.1')}.metadata" in [request.target for request in index.requests]


@pytest.mark.parametrize("serves_json", [True, False], ids=["json", "html"])
def test_only_an_exact_pin_takes_a_yanked_release(index, wheels, run, pins, serves_json):
    index.serves_json = serves_json
    yanked = wheels.publish(index, "1.1", code_of=FAILS)
    index.yanked.add(yanked.name)
    assert_fits(run(pins("our-ops<2"), "--fetch"))
    assert yanked.name not in index.fetched
    assert_fails(run(pins("our-ops==1.1"), "--fetch"))


@pytest.mark.parametrize("kind", ["page", "folder", "file URL"])
@pytest.mark.parametrize("is_in_file", [True, False], ids=["in the file", "option"])
def test_find_links(index, serve, wheels, run, pins, kind, is_in_file):
    links = serve("links", is_empty=True)
    wheels.publish(links, "7.0", code_of=FITS)
    places = {
        "page": f"{links.address}/links/",
        "folder": "servers/links",
        "file URL": links.folder.as_uri(),
    }
    option = f"--find-links={places[kind]}"
    if is_in_file:
        assert_fits(run(pins(option, "our-ops==7.0"), "--fetch"))
    else:
        assert_fits(run(pins("our-ops==7.0"), "--fetch", option))


def test_a_mistyped_folder_of_wheels_is_not_passed_over(run, pins):
    result = run(pins(f"our-ops=={FITS}"), "--fetch", "--find-links=mistyped")
    assert result.status == 2
    assert "mistyped: it is not a URL, and there is no such folder" in result.stderr


def test_an_index_on_disk(lab, index, run, pins):
    for name in ("our-ops", "tensorflow"):
        files = index.files(name)
        for file in files:
            file["url"] = f"../../servers/index/{file['filename']}"
        lab.write(f"on disk/{name}/index.html", links_to(files))
    url = (lab.root / "on disk").as_uri()
    assert_fits(run(pins(f"our-ops=={FITS}"), "--fetch", "--index-url", url))
    assert index.connections == 0


def test_a_wheel_that_is_rebuilt_in_a_folder_is_read_again(serve, wheels, run, pins):
    links = serve("links", is_empty=True)
    file = pins("--find-links servers/links", "our-ops==7.0")
    wheels.publish(links, "7.0", code_of=FITS)
    assert_fits(run(file, "--fetch"))
    wheels.publish(links, "7.0", code_of=FAILS)
    assert_fails(run(file, "--fetch"))


def test_the_url_of_a_wheel(index, serve, wheels, run, pins):
    other = serve("other", is_empty=True)
    wheel = wheels.publish_large(other, FITS, code_of=FAILS)
    assert_fails(run(pins(f"our-ops @ {other.address}/files/{wheel.name}"), "--fetch"))
    assert other.bytes_served < len(BULK) / 10


def test_a_lock_is_read_from_its_own_urls(lab, index, serve, wheels, run):
    private = serve("private")
    lab.write("uv.lock", uv_lock(private, wheels.publish_large(private, FITS)))
    assert_fits(run("uv.lock", "--fetch"))
    assert private.bytes_served < len(BULK) / 20
    assert index.connections == 0


def test_a_hash_that_no_index_confirms_is_checked_on_the_whole_wheel(index, wheels, run, pins):
    index.lists_hashes = False
    wheel = wheels.publish_large(index, FITS)
    assert_fits(run(pins(f"our-ops=={FITS} --hash=sha256:{sha256(wheel)}"), "--fetch"))
    assert len(BULK) < index.bytes_served < 2 * len(BULK)


def test_a_busy_server_is_asked_again(index, wheels, run, pins, monkeypatch):
    monkeypatch.setenv("PIP_RETRIES", "1")
    wheels.publish_large(index, FITS)

    def refuse_every_other(handler):
        return len(index.requests) % 2 and handler.reply(503)

    index.intercept = refuse_every_other
    assert_fits(run(pins(f"our-ops=={FITS}"), "--fetch"))


@pytest.mark.parametrize("variable", ["http_proxy", "PIP_PROXY"])
def test_a_proxy(index, serve, run, pins, monkeypatch, variable):
    proxy = serve("proxy")
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv(variable, proxy.address)
    assert_fits(run(pins(f"our-ops=={FITS}"), "--fetch"))
    assert f"{index.url}our-ops/" in [request.target for request in proxy.requests]
    assert index.connections == 0


@pytest.fixture
def tls(lab):
    """A server's context. Its certificate, which it has signed itself, is in certificate.pem."""
    command = [need("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=index"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem"]
    subprocess.run([*command, "-out", "certificate.pem"], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate.pem", "key.pem")
    return context


def test_a_private_certificate_must_be_named(serve, tls, run, pins, monkeypatch):
    secure = serve("secure", tls=tls)
    command = pins(f"our-ops=={FITS}"), "--fetch", "--index-url", secure.url
    refused = run(*command)
    assert refused.status == 2
    assert f"the certificate of {secure.host} is not trusted" in refused.text
    monkeypatch.setenv("PIP_CERT", "mistyped.pem")
    refused = run(*command)
    assert refused.status == 2
    assert "there is no certificate file mistyped.pem" in refused.text
    monkeypatch.setenv("PIP_CERT", "certificate.pem")
    assert_fits(run(*command))


def test_trust_in_a_host_does_not_follow_its_redirects(serve, tls, run, pins, monkeypatch):
    trusted, other = serve("trusted", tls=tls), serve("other", tls=tls)
    monkeypatch.setenv("PIP_TRUSTED_HOST", trusted.host)
    monkeypatch.setenv("PIP_INDEX_URL", trusted.url)
    assert_fits(run(pins(f"our-ops=={FITS}"), "--fetch"))
    trusted.intercept = lambda it: it.reply(302, headers={"Location": other.address + it.path})
    refused = run(pins(f"our-ops=={FAILS}"), "--fetch")
    assert refused.status == 2
    assert f"the certificate of {other.host} is not trusted" in refused.text
