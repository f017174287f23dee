"""A password reaches the server that it is for, and nothing else."""

import base64
import zipfile

import pytest

from support.fetching import FAILS, FITS, assert_fits, uv_lock, wheel_name

PASSWORD = "swordfish"
LOGIN = f"ada:{PASSWORD}"
PIN = f"our-ops=={FITS}"


@pytest.fixture
def private(serve, wheels):
    private = serve("private")
    private.login = LOGIN
    wheels.publish_large(private, FITS)
    return private


def test_in_the_url(private, run, pins):
    private.login = "ada@example.test:p@ss/word"
    url = private.url_with("ada%40example.test:p%40ss%2Fword")
    assert_fits(run(pins(PIN), "--fetch", "--index-url", url))


def test_in_a_variable_that_a_requirements_file_names(private, run, pins, monkeypatch):
    monkeypatch.setenv("INDEX_PASSWORD", PASSWORD)
    url = private.url_with("ada:${INDEX_PASSWORD}")
    assert_fits(run(pins(f"--index-url {url}", PIN), "--fetch"))


def test_a_variable_may_hold_any_character(private, run, pins, monkeypatch):
    private.login = "ada:sword/fish#1"
    monkeypatch.setenv("INDEX_PASSWORD", "sword/fish#1")
    url = private.url_with("ada:${INDEX_PASSWORD}")
    assert_fits(run(pins(f"--index-url {url}", PIN), "--fetch"))


def test_a_password_that_breaks_its_url_is_not_shown(private, run, pins):
    result = run(pins(PIN), "--fetch", "--index-url", private.url_with("ada:sword/fish"))
    assert result.status == 2
    assert f"the URL for {private.host} is not usable" in result.stderr
    assert "sword" not in result.text.replace("password", "")
    assert "fish" not in result.text


def test_a_variable_that_is_not_set_is_named(private, run, pins):
    result = run(pins(f"--index-url {private.url_with('ada:${INDEX_LOGIN}')}", PIN), "--fetch")
    assert result.status == 2
    assert "its URL needs $INDEX_LOGIN, which is not set" in result.stderr


def test_in_netrc(lab, private, run, pins):
    lab.write("home/.netrc", f"machine 127.0.0.1 login ada password {PASSWORD}\n")
    assert_fits(run(pins(PIN), "--fetch", "--index-url", private.url))


def test_in_uvs_variables_for_a_named_index(lab, private, run, monkeypatch):
    lab.write("uv.lock", uv_lock(private, private.folder / wheel_name(FITS)))
    lab.write("pyproject.toml", f'[[tool.uv.index]]\nname = "our-own"\nurl = "{private.url}"\n')
    monkeypatch.setenv("UV_INDEX_OUR_OWN_USERNAME", "ada")
    monkeypatch.setenv("UV_INDEX_OUR_OWN_PASSWORD", PASSWORD)
    assert_fits(run("uv.lock", "--fetch"))


@pytest.mark.parametrize("where", ["UV_INDEX", "PIP_INDEX_URL", "--index-url"])
def test_a_locks_urls_get_the_password_of_their_index(lab, private, run, monkeypatch, where):
    lab.write("uv.lock", uv_lock(private, private.folder / wheel_name(FITS)))
    options = []
    if where.startswith("--"):
        options = [where, private.url_with(LOGIN)]
    else:
        monkeypatch.setenv(where, private.url_with(LOGIN))
    assert_fits(run("uv.lock", "--fetch", *options))


def test_two_indexes_on_one_host_have_their_own_passwords(serve, run, pins):
    server = serve("shared")

    def answer(handler):
        """Each team has one package, under /TEAM/simple/ and /TEAM/files/."""
        team, handler.kind, handler.name = handler.path.split("/")[1:4]
        if server.requests[-1].login != f"{team}:{PASSWORD}":
            return handler.reply(401)
        if not handler.name.startswith(team):
            return handler.reply(404)
        status, body, headers = handler.usual_answer()
        if handler.kind == "simple":
            body = body.replace(b"/files/", f"/{team}/files/".encode())
        return handler.reply(status, body, headers)

    server.intercept = answer
    first, second = (f"http://{it}:{PASSWORD}@{server.host}/{it}/simple/" for it in ("our", "ten"))
    assert_fits(run(pins(PIN), "--fetch", "--index-url", first, "--extra-index-url", second))


@pytest.mark.parametrize(
    ("login", "cause"),
    [("", "give its user and password"), ("ada:mistyped", "it refused the user and password")],
)
def test_a_missing_or_wrong_password(private, run, pins, login, cause):
    url = private.url_with(login) if login else private.url
    result = run(pins(PIN), "--fetch", "--index-url", url)
    assert result.status == 2
    assert "warning[not-judged]: our-ops" in result.stdout
    assert f"our-ops could not be fetched: {private.host} answered with status 401" in result.stderr
    assert cause in result.stderr
    assert "mistyped" not in result.text
    assert_fits(run(pins(PIN), "--fetch", "--index-url", private.url_with(LOGIN)))


@pytest.mark.parametrize("how", ["redirect", "link"])
def test_another_port_does_not_get_the_password(private, serve, wheels, run, pins, how):
    store = serve("store")
    store.folder = private.folder

    def send_to_the_store(handler):
        if handler.kind == "files":
            return handler.reply(302, headers={"Location": store.address + handler.path})
        status, body, headers = handler.usual_answer()
        if how == "link":
            body = body.replace(b"/files/", f"{store.address}/files/".encode())
        return handler.reply(status, body, headers)

    private.intercept = send_to_the_store
    assert_fits(run(pins(PIN), "--fetch", "--index-url", private.url_with(LOGIN)))
    assert wheel_name(FITS) in store.fetched
    assert {request.login for request in store.requests} == {""}


def test_a_page_cannot_ask_for_a_variable(index, run, pins, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", PASSWORD)

    def name_a_variable(handler):
        status, body, headers = handler.usual_answer()
        if handler.kind == "simple":
            body = body.replace(b'.whl", "hashes', b'.whl?${DEPLOY_KEY}", "hashes')
        return handler.reply(status, body, headers)

    index.intercept = name_a_variable
    assert_fits(run(pins(PIN), "--fetch"))
    assert "DEPLOY_KEY" in str(index.requests)
    assert PASSWORD not in str(index.requests)


def stored_bytes(lab):
    """Returns the names and the contents, unpacked, of all that abicheck has stored."""
    stored = b""
    for folder in (".cache", ".data", "team"):
        for path in (lab.root / folder).rglob("*.*"):
            stored += bytes(path)
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    stored += b"".join(map(archive.read, archive.namelist()))
            elif path.is_file():
                stored += path.read_bytes()
    return stored


@pytest.mark.parametrize("form", ["index", "token", "wheel", "query"])
def test_a_secret_is_in_no_output_and_no_stored_file(lab, private, run, pins, form):
    wheel = f"{private.address}/files/{wheel_name(FAILS)}"
    wanted = [f"our-ops=={FAILS}", f"--index-url={private.url_with(LOGIN)}"]
    if form == "token":
        private.login = f"{PASSWORD}:"
        wanted[1] = f"--index-url={private.url_with(PASSWORD)}"
    elif form == "wheel":
        wanted = [f"our-ops @ {wheel.replace('://', f'://{LOGIN}@')}"]
    elif form == "query":
        private.login = ""
        wanted = [f"our-ops @ {wheel}?signature={PASSWORD}"]
    file = pins(*wanted)

    def print_everything(status):
        printed = ""
        for option in ("-v", "--format=json", "--format=markdown", "--format=junit"):
            result = run(file, "--fetch", option)
            assert result.status == status, result.text
            printed += result.text
        printed += run("plan", file, "--fetch").text
        return printed + run("catalog", "add", *wanted, "--catalog=team").text

    private.intercept = lambda handler: handler.name.startswith("our") and handler.reply(500)
    printed = print_everything(status=2)
    private.intercept = lambda handler: False
    printed += print_everything(status=1)
    stored = stored_bytes(lab)
    assert b"team/our-ops/our_ops-2.0" in stored
    for secret in (PASSWORD, base64.b64encode(LOGIN.encode()).decode()):
        assert secret not in printed
        assert secret.encode() not in stored
