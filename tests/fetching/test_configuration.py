"""The settings of pip and uv, from their files and their variables."""

import json
import os
import subprocess
import sys
import traceback

import pytest

from abicheck_ops.errors import InputError
from abicheck_ops.fetching.configuration import Configuration, read_configuration
from abicheck_ops.files.root import Root

A, B, C, D = (f"https://{name}.example.test/simple" for name in "abcd")
PIP_FILES = [
    "system/pip/pip.conf",
    "home/.pip/pip.conf",
    "home/.config/pip/pip.conf",
    "venv/pip.conf",
]
USER_PIP, USER_UV = "home/.config/pip/pip.conf", "home/.config/uv/uv.toml"
NOT_PIPS = ("first_index_wins", "credentials")
# Prints the options that `pip install` would run with. It installs nothing.
ASK_PIP = """
import json, os, sys
from pip._internal.commands import create_command
sys.prefix = os.environ["VIRTUAL_ENV"]
print(json.dumps(vars(create_command("install").parse_args([])[0]), default=str))
"""


class LabRoot(Root):
    """Keeps the machine's own /etc out of the tests."""

    def __init__(self, lab, variables):
        super().__init__(variables)
        self.folder = lab.root

    def locate(self, path):
        return f"{self.folder}{path}" if path.startswith("/etc/") else path


def variables_for(lab, **variables):
    folders = {"HOME": "home", "XDG_CONFIG_DIRS": "system", "VIRTUAL_ENV": "venv"}
    return {name: str(lab.root / folder) for name, folder in folders.items()} | variables


def read(lab, project="job", **variables):
    root = LabRoot(lab, variables_for(lab, **variables))
    return read_configuration(root, str(lab.root / project))


def index(url, *lines, table="index"):
    return "\n".join([f"[[{table}]]", f'url = "{url}"', *lines, ""])


def as_real_pip_reads(lab, fields, **variables):
    """Returns some fields of the Configuration, once pip has agreed with them."""
    pytest.importorskip("pip")
    command = [sys.executable, "-c", ASK_PIP]
    options = json.loads(subprocess.check_output(command, env=variables_for(lab, **variables)))
    options |= {"certificates": options["cert"], "client_certificate": options["client_cert"]}
    configuration = read(lab, **variables)
    found = [getattr(configuration, field) for field in fields]
    assert json.loads(json.dumps(found)) == [options[field] for field in fields]
    return found


def test_with_no_settings_there_are_the_defaults(lab):
    assert read(lab) == Configuration()


def test_each_of_pips_files_overrides_those_before_it(lab):
    for number, name in enumerate(PIP_FILES):
        lab.write(name, f"[global]\nretries = {number}\n")
        assert as_real_pip_reads(lab, ["retries"]) == [number]


def test_pips_named_file_comes_last_and_replaces_the_users(lab):
    lab.write("system/pip/pip.conf", f"[global]\nfind-links = {A}\n")
    lab.write(USER_PIP, f"[global]\nfind-links = {B}\n")
    lab.write("venv/pip.conf", "[global]\nretries = 1\n")
    named = str(lab.write("named.conf", "[global]\nretries = 9\n"))
    fields = ["find_links", "retries"]
    assert as_real_pip_reads(lab, fields, PIP_CONFIG_FILE=named) == [(A,), 9]
    assert as_real_pip_reads(lab, fields, PIP_CONFIG_FILE=f"{named}.absent") == [(B,), 1]
    assert as_real_pip_reads(lab, ["find_links"], PIP_CONFIG_FILE=os.devnull) == [()]


def test_pips_sections_and_variables(lab):
    lab.write(PIP_FILES[0], f"[install]\nindex_url = {A}\n[download]\nretries = 8\n")
    lab.write(
        USER_PIP,
        f"[global]\nindex-url = {B}\nextra-index-url =\n  {C}\n  {D}%20\nretries = 1\n"
        f"find-links = {A}\ncert = ~/ca.pem\nclient-cert = /me.pem\ndefault-timeout = 2.5\n"
        "trusted-host = a.example.test:8 b.example.test\nproxy = http://proxy.example.test\n",
    )
    fields = [name for name in Configuration._fields if name not in NOT_PIPS]
    variables = {"PIP_FIND_LINKS": f"{B} {C}", "PIP_NO_INDEX": "yes", "PIP_INDEX_URL": ""}
    found = as_real_pip_reads(lab, fields, **variables)
    assert found[:5] == [A, (C, f"{D}%20"), (B, C), True, f"{lab.root}/home/ca.pem"]


def test_the_files_in_etc_are_read(lab):
    lab.write("etc/pip.conf", "[global]\nretries = 7\n")
    lab.write("etc/uv/uv.toml", index(A))
    assert read(lab) == Configuration(extra_index_urls=(A,), first_index_wins=True, retries=7)


def test_uv_joins_its_lists_with_the_strongest_first(lab):
    lab.write("system/uv/uv.toml", index(D) + index(D, "default = true"))
    lab.write(USER_UV, index(C) + index(C, "default = true"))
    lab.write("job/pyproject.toml", index(B, table="tool.uv.index"))
    found = read(lab, "job/requirements", UV_INDEX=f"first={A}")
    assert (found.index_url, found.extra_index_urls) == (C, (A, B, C, D))
    assert read(lab, UV_INDEX_URL=A).index_url == A
    assert read(lab, UV_INDEX_URL=A, UV_DEFAULT_INDEX=B).index_url == B


def test_uv_toml_replaces_pyproject_and_its_pip_table_wins(lab):
    lab.write("job/pyproject.toml", index(C, table="tool.uv.index"))
    top = f'index-url = "{A}"\nfind-links = ["../wheels"]\n'
    for_pip = f'[pip]\nindex-url = "{B}"\nindex-strategy = "unsafe-best-match"\n'
    lab.write("job/uv.toml", top + index(D, 'format = "flat"') + for_pip)
    assert read(lab) == Configuration(B, find_links=(f"{lab.root}/wheels", D))


def test_uvs_files_can_be_turned_off_or_replaced(lab):
    lab.write(USER_UV, index(A))
    assert read(lab, UV_NO_CONFIG="1") == Configuration()
    assert read(lab, UV_CONFIG_FILE=str(lab.write("other.toml", index(B)))).extra_index_urls == (B,)
    with pytest.raises(InputError, match=r"absent\.toml: UV_CONFIG_FILE names it"):
        read(lab, UV_CONFIG_FILE=str(lab.root / "absent.toml"))


def test_an_explicit_default_index_turns_pypi_off(lab):
    lab.write("job/uv.toml", index(A, "default = true", "explicit = true"))
    assert read(lab) == Configuration(no_index=True, first_index_wins=True)
    assert read(lab, UV_INDEX=f"{B} {C}") == Configuration(C, (B,), first_index_wins=True)


def test_uvs_other_variables(lab):
    found = read(
        lab,
        UV_EXTRA_INDEX_URL=f"{A} {B}",
        UV_FIND_LINKS=f"{C},my wheels",
        UV_INDEX_STRATEGY="unsafe-best-match",
        UV_INSECURE_HOST="https://a.example.test:8/ b.example.test",
        UV_HTTP_TIMEOUT="5",
        UV_HTTP_RETRIES="0",
        SSL_CERT_FILE="/ca.pem",
        SSL_CLIENT_CERT="/me.pem",
    )
    hosts = ("a.example.test:8", "b.example.test")
    assert found == Configuration(
        "", (A, B), (C, "my wheels"), False, False, "/ca.pem", "/me.pem", hosts, "", 5, 0
    )


@pytest.mark.parametrize("uses_uv", [False, True])
def test_variables_beat_files_and_then_the_projects_tool_wins(lab, uses_uv):
    lab.write(USER_PIP, f"[global]\nindex-url = {A}\n")
    lab.write(USER_UV, f'index-url = "{B}"\n')
    if uses_uv:
        lab.write("job/uv.lock")
    assert read(lab) == Configuration(B if uses_uv else A, first_index_wins=uses_uv)
    assert read(lab, PIP_INDEX_URL=C).index_url == C
    assert read(lab, UV_INDEX_URL=D).index_url == D
    assert read(lab, PIP_INDEX_URL=C, UV_INDEX_URL=D).index_url == (D if uses_uv else C)


def test_credentials_go_with_the_index_of_their_name(lab):
    text = index(A, 'name = "our-ops"', "explicit = true", table="tool.uv.index")
    text += index(B, 'name = "open"', table="tool.uv.index")
    lab.write("job/pyproject.toml", text + index(C, 'name = "a.b"', table="tool.poetry.source"))
    variables = {
        "UV_INDEX_OUR_OPS_USERNAME": "ann",
        "UV_INDEX_OUR_OPS_PASSWORD": "one",
        "POETRY_HTTP_BASIC_A_B_PASSWORD": "two",
    }
    found = read(lab, **variables)
    assert found.extra_index_urls == (B,)
    assert found.credentials == {A: ("ann", "one"), C: ("", "two")}
    assert read(lab, UV_NO_CONFIG="1", **variables).credentials == found.credentials
    assert set(read(lab, UV_INDEX=f"our-ops={D}", **variables).credentials) == {C, D}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (USER_PIP, "hunter2\n", "line 1: a section, such as [global], must come first"),
        (USER_PIP, "[global]\nhunter2\n", "line 2: it is neither a section nor a setting"),
        (USER_PIP, "[global]\nhunter2=\nhunter2=\n", "line 3: it repeats an earlier setting"),
        (USER_PIP, "[hunter2]\n[hunter2]\n", "line 2: it repeats an earlier section"),
        (USER_PIP, "[global]\ntimeout = hunter2\n", "timeout must be a number of seconds"),
        (USER_PIP, "[global]\nretries = hunter2\n", "retries must be a whole number"),
        (USER_PIP, "[global]\nno-index = hunter2\n", "no-index must be true or false"),
        (USER_UV, "[hunter2]\n[hunter2]\n", "it is not valid TOML: Cannot declare twice (at line"),
        (USER_UV, 'index = ["hunter2"]', "each item of index must be a table"),
        (USER_UV, '[[index]]\nname = "hunter2"', "an index has no url"),
        (USER_UV, 'index-strategy = "hunter2"', "the index strategy must be one of"),
        ("job/pyproject.toml", '[tool.uv]\nfind-links = "hunter2"', "find-links must be an array"),
    ],
)
def test_a_malformed_file_is_named_and_not_quoted(lab, name, text, cause):
    path = lab.write(name, text)
    with pytest.raises(InputError) as raised:
        read(lab)
    assert str(raised.value).startswith(f"{path}: {cause}")
    assert "hunter2" not in "".join(traceback.format_exception(raised.type, raised.value, None))


def test_a_malformed_variable_is_named(lab):
    with pytest.raises(InputError, match=r"^\$UV_HTTP_TIMEOUT: it must be a number of seconds"):
        read(lab, UV_HTTP_TIMEOUT="-1")
