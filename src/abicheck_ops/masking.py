"""Hides passwords and tokens in text. All output passes through `masked`.

A secret is recognised by what stands around it, so text must be masked before it is cut or split.
Masking twice changes nothing more. Every pattern is compiled on first use, and is tried only on
text that holds one of its hints, so a healthy check compiles none.

There are three passes, each with a section below: URLs, forms that are known by their own shape,
and settings whose name says that they are secret.
"""

from __future__ import annotations

import re
from typing import NamedTuple

MASK = "***"
_CLOSING = "'\"`)]}>,.:;\\"
_REFERENCE = r"""["']?\$(\(.*|\{\w+\}|[A-Z_]+)"""
_SHORTEST_TOKEN = 20  # of those that are known by their own shape
_IN_NAMES = frozenset("abcdefghijklmnopqrstuvwxyz0123456789._+-")


def masked(text: str) -> str:
    """Returns the text with `***` in place of each secret. It takes linear time."""
    if text.startswith("_Z") and text.isidentifier():
        return text  # A report may hold many thousands of mangled names.
    if len(text) < _SHORTEST_TOKEN and _IN_NAMES.issuperset(text):
        return text  # Likewise for the names, versions and verdicts of its libraries.
    return _mask_settings(_mask_known_forms(_mask_urls(text)))


def _hidden(value: str) -> str:
    """Returns the mask, followed by any quote or punctuation that ended the value.

    `$TOKEN` and `$(cat token)` only say where a secret is kept, so they stay.
    """
    secret = value.rstrip(_CLOSING)
    if not secret or re.fullmatch(_REFERENCE, secret):
        return value
    opening = secret[0] if secret[0] in "'\"" else ""
    return opening + MASK + value[len(secret) :]


# Secrets in a URL: its user name and password, and its query.
#
# `urllib.parse` cannot find them. People paste passwords with `@`, `/` or `#` into a URL unescaped,
# and an `@` also names a Git revision. So the credentials are taken to end at the last `@` that a
# host follows.

_SCHEME = r"(?<![\w+])([A-Za-z][\w+]{0,20})://"
# A URL ends at a space, or where another starts.
_REST = r"(?:(?![,;|\"'][A-Za-z+]{2,20}://)\S)*"
# A password may have been broken once, by a space or by the edge of a terminal.
_BROKEN_OFF = r"\s{1,8}(?![A-Za-z+]{2,20}://)[^\s@]{0,256}@\S*"
_FULL_HOST = (
    r"(?:(?:[\w-]{1,63}\.){1,10}[A-Za-z]{2,24}|localhost|\d{1,3}(?:\.\d{1,3}){3})"
    r"(?::\d{1,5})?(?![\w@-])"
)
_HOST_AND_PORT = r"(?:\[[\w:.%]*\]|[^:]*)(?::(?:\d*|\$\{?\w+\}?)\W*)?"
_HARMLESS_PARAMETERS = {
    *("at", "branch", "dl", "download", "egg", "format", "inline", "job", "path", "raw", "ref"),
    *("rev", "subdirectory", "tag", "v", "version"),
}


def _mask_urls(text: str) -> str:
    if "://" not in text:
        return text
    parts, position = [], 0
    url, broken_off = re.compile(f"{_SCHEME}({_REST})"), re.compile(_BROKEN_OFF)
    while match := url.search(text, position):
        scheme, rest, end = match[1].lower(), match[2], match.end()
        if _is_cut_short(scheme, rest) and (more := broken_off.match(text, end)):
            rest, end = rest + more[0], more.end()
        parts += [text[position : match.start(2)], _mask_query(_mask_credentials(scheme, rest))]
        position = end
    return "".join(parts) + text[position:]


def _authority(rest: str) -> str:
    return re.split(r"[/?#]", rest, maxsplit=1)[0]


def _is_cut_short(scheme: str, rest: str) -> bool:
    """Whether it ends within its password, so that what follows the colon is no port."""
    has_ports = scheme.endswith(("http", "https", "ftp"))  # `docker://` has a tag there.
    return has_ports and not re.fullmatch(_HOST_AND_PORT, _authority(rest).rpartition("@")[2])


def _mask_credentials(scheme: str, rest: str) -> str:
    end = _end_of_credentials(scheme, rest)
    if end is not None:
        return MASK + rest[end:]
    if _is_cut_short(scheme, rest):
        return _hidden(rest)
    return rest


def _end_of_credentials(scheme: str, rest: str) -> int | None:
    """Returns the place of the `@` before the host."""
    authority = _authority(rest)
    user, at, _ = authority.partition("@")
    is_login_name = at and ":" not in user and (user == "git" or scheme.endswith("ssh"))
    is_bare_host = ":" not in authority and re.fullmatch(_FULL_HOST, authority)
    if scheme.endswith("file") or is_login_name or is_bare_host:
        return None

    address = rest
    if at and re.fullmatch(_FULL_HOST, authority.rpartition("@")[2]):
        address = re.split(r"\?[\w-]{1,40}=", rest, maxsplit=1)[0]  # A query may hold an `@` too.
    signs = [match.start() for match in re.finditer("@(?!sha256:)", address)]
    full_host = re.compile(_FULL_HOST)
    for sign in reversed(signs):
        if full_host.match(rest, sign + 1):
            return sign

    # The host has a short name, such as `nexus`.
    if not signs or not (at or _is_cut_short(scheme, rest)):
        return None
    has_revision = "+" in scheme and len(signs) > 1 and "/" not in rest[signs[-1] :]
    return signs[-2] if has_revision else signs[-1]


def _mask_query(rest: str) -> str:
    """Signed URLs name their parameters in many ways, so only known ones are shown."""
    address, question_mark, tail = rest.partition("?")
    query, hash_sign, fragment = tail.partition("#")
    parameters = []
    for parameter in query.split("&"):
        name, equals, value = parameter.partition("=")
        if name in _HARMLESS_PARAMETERS:
            parameters.append(parameter)
        elif equals and value.strip("='\""):
            parameters.append(f"{name}={_hidden(value)}")
        else:
            parameters.append(_hidden(parameter))
    return address + question_mark + "&".join(parameters) + hash_sign + fragment


# Secrets that are known by their own shape, or by the command or header that holds them.


class _Form(NamedTuple):
    hints: tuple[str, ...]  # in lower case; text that has none of them cannot match
    pattern: str  # its one group is the secret


_WORD = r"""("[^"\n]{0,4096}"|'[^'\n]{0,4096}'|\S{1,4096})"""
_SAME_COMMAND = r"[^\n;&|]{0,200}?"
_ALONE = r"(?<![\w-])"


def _option(flag: str, programs: str) -> _Form:
    """A short option that takes a secret in these programs, and something else in others."""
    return _Form((f" {flag.lower()}",), rf"\b(?:{programs})\b{_SAME_COMMAND} {flag}[ =]?{_WORD}")


_FORMS = (
    # The tokens of GitHub, GitLab, PyPI, Hugging Face, npm, Docker Hub and NVIDIA.
    _Form(("ghp_", "gho_", "ghs_", "ghu_", "ghr_"), rf"{_ALONE}(gh[posur]_[A-Za-z0-9]{{30,}})"),
    _Form(("_pat_",), rf"{_ALONE}((?:github|dckr)_pat_[\w-]{{20,}})"),
    _Form(("glpat-", "gldt-", "glcbt-"), rf"{_ALONE}(gl(?:pat|dt|cbt)-[\w.-]{{20,}})"),
    _Form(("pypi-age", "nvapi-"), rf"{_ALONE}((?:pypi-AgE|nvapi-)[\w-]{{30,}})"),
    _Form(("hf_", "npm_"), rf"{_ALONE}((?:hf|npm)_[A-Za-z0-9]{{30,}})"),
    # Those of AWS, Google, Artifactory, Slack, OpenAI and Anthropic, and JSON web tokens.
    _Form(("akia", "asia"), rf"{_ALONE}(A[KS]IA[A-Z0-9]{{16}})\b"),
    _Form(("aiza", "ya29."), rf"{_ALONE}((?:AIza|ya29\.)[\w.-]{{30,}})"),
    _Form(("akcp", "cmvmdgtu"), rf"{_ALONE}((?:AKCp|cmVmdGtu)[A-Za-z0-9]{{40,}})"),
    _Form(("xox",), rf"{_ALONE}(xox[abprs]-[\w-]{{20,}})"),
    _Form(("sk-",), rf"{_ALONE}(sk-(?:(?:ant|proj)-[\w-]{{30,}}|[A-Za-z0-9]{{32,}}))"),
    _Form(("eyj",), rf"{_ALONE}(eyJ[\w-]{{10,}}\.[\w.-]{{20,}})"),
    _Form(("private key-",), r"PRIVATE KEY-----(?:\s|\\n)*([A-Za-z0-9+/](?:[\w+/=\s]|\\n)*)"),
    # Services that take a token in the path.
    _Form(("/t/",), r"://[^\s/]{1,256}/t/([\w-]{20,})"),
    _Form(("cloudsmith",), r"dl\.cloudsmith\.io/(?!public/|basic/)(\w+)"),
    _Form(("fury.io",), r"\.fury\.io/([\w-]{20,})/"),
    _Form(("hooks.slack",), r"hooks\.slack\.com/services/([\w/]+)"),
    # Credentials before a host, where the scheme is left out, mistyped or escaped.
    _Form(
        ("@",),
        r"(?<![^\s\"'=])(?:https?:?[\\/]{1,4})?([\w.%+@\\-]{1,256}:[^\s/]{1,512})"
        r"@(?:[\w-]{1,63}\.[a-z]|\d{1,3}\.\d{1,3}\.\d{1,3}\.\d|(?!sha)[\w-]{1,63}:\d)",
    ),
    _Form(("%3a%2f%2f",), r"(?i)%3A%2F%2F((?:(?!%2F)[\w.%+-]){1,512})%40"),
    # HTTP headers.
    _Form(
        ("authorization",),
        r"(?i)authorization\\?[\"']? ?[:=] ?\\?[\"']?(?:(?:basic|bearer|token) )?([^\s\"']+)",
    ),
    _Form(("x-jfrog-art-api",), r"(?i)x-jfrog-art-api: ?([^\s\"']+)"),
    _Form(("bearer ",), r"\b[Bb]earer ([\w.~+/=-]{16,})"),
    _Form(("cookie:",), r"(?i)(?<![\w./])cookie: ?([^\n\"']+)"),
    # Commands and files whose secret has no name.
    _Form(
        ("u ", "-u"),
        r"(?<!\S)(?:-u|-[A-Za-z]{0,6}u |--(?:proxy-)?user[ =])(?!\d+:\d)(?=[^\s:]{0,256}:[^/])"
        + _WORD,
    ),
    _option("-p", "login|upload|publish|sshpass|mysql"),
    _option("-P", "zip|unzip"),
    _option("-k", "openssl"),
    _option("-t", "anaconda"),
    _option("-a", "redis-cli"),
    _Form(("<<<",), rf"(?:-stdin|--with-token){_SAME_COMMAND}<<< ?{_WORD}"),
    _Form(("</",), r"<(?:password|passphrase|token|secret)>([^<\n]+)"),
    _Form(("password",), rf"(?:login|machine) \S{{1,256}}(?:\s+|\\n)password\s+{_WORD}"),
    _Form(("login(",), r"""\blogin\(\\?["']([\w-]{16,})"""),
    _Form(("mc alias",), rf"\bmc alias set (?:\S{{1,256}} ){{3}}{_WORD}"),
    _Form(
        ("http-basic.",), rf"\bconfig (?:-\S{{0,20}} )?http-basic\.\S{{1,99}} \S{{1,256}} {_WORD}"
    ),
    _Form((" login ",), r"\b(?:wandb|vault) login (?:--\w{1,20} )?([\w.-]{20,})"),
    _Form(
        ("-stdin", "chpasswd", "--with-token"),
        rf"\becho (?:-n )?{_WORD} ?\|{_SAME_COMMAND}(?:-stdin|chpasswd|--with-token)",
    ),
    _Form(
        ("echo ",),
        rf"\becho (?:-n )?{_WORD} ?>>? ?\S{{0,200}}(?:token|secret|password|key)(?:\.txt)?\b",
    ),
)


def _mask_known_forms(text: str) -> str:
    lowered = text.lower()
    for hints, pattern in _FORMS:
        for hint in hints:
            if hint in lowered:
                text = re.sub(pattern, _without_secret, text)
                break
    return text


def _without_secret(match: re.Match[str]) -> str:
    start, end = match.span(1)
    return match.string[match.start() : start] + _hidden(match[1]) + match.string[end : match.end()]


# Secrets that are the value of a variable, an option or a field with a telling name.

_SETTING_HINTS = ("token", "secret", "pass", "pw", "key", "auth", "cred", "pat", "sig", "cookie")
_SECRET_WORD = (
    r"\w*(?:token|secret|password|passwd|passphrase|key)\d*"
    r"|(?!bypass|compass)\w*pass|pwd?|auth|authorization|credentials?|creds|pat|sig|signature|cookie"
)
# A name that ends so says where a secret is, or whose it is.
_HARMLESS_ENDINGS = {
    *("dir", "env", "file", "helper", "id", "method", "mode", "name", "path", "provider"),
    *("stdin", "type", "url", "user", "username"),
}
# A name after a slash is part of a path.
_NAME = r"(?<![\w./-])[\w.-]{1,100}"
# After a bare name, only a word that looks random counts. A version, a path or a symbol does not.
_RANDOM = r"(?=[\w-]{0,40}\d)(?=[\w-]{0,40}[A-Z])[A-Za-z0-9][\w+-]{15,999}(?![\w.+-])"
_SETTING = rf"""(?x)
    (?P<assigned>{_NAME}) (?: =(?!=) | \ =\ | (?<=\w)\\?["']\]?\ ?[:=]\ ?(?=\\?["']) )
  | (?<![^\s"'])(?P<option>--[\w-]{{1,100}}) \ {{1,8}}(?![-&|])
  | \b(?:ENV|set|config|--global)\ (?P<stored>[\w.:/-]{{1,100}}) \ (?![-&|=])
  | (?P<header>(?<![\w./-])(?i:x-[\w-]{{1,60}}|(?:private|job|deploy)-token|api[-_]?key|password))
    :\ ?
  | (?P<field>(?<![\w./-])[\w-]{{1,100}}) :?\ (?={_RANDOM})
"""
_VALUE = r"""(?:"(?:\\.|[^"\\\n]){0,4096}"|'[^'\n]{0,4096}')?(?:\\ |\S)*"""
# Docker records the values of ENV and ARG without their quotes.
_RECORDED_VALUE = r"(?:(?! \w{1,100}=).)*"


def _mask_settings(text: str) -> str:
    lowered = text.lower()
    if not any(hint in lowered for hint in _SETTING_HINTS):
        return text
    if "=" not in text and ":" not in text and " " not in text:
        return text
    parts, copied, position = [], 0, 0
    setting = re.compile(_SETTING)
    while match := setting.search(text, position):
        if not _is_secret(match[match.lastgroup or 0]):
            position = match.end() if match["assigned"] else match.start() + 1
            continue
        value = _value_after(match)
        parts += [text[copied : match.end()], _hidden(value)]
        copied = position = match.end() + len(value)
    return "".join(parts) + text[copied:]


def _is_secret(name: str) -> bool:
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    if not words or name == "PWD" or words[0] == "no" or words[-1] in _HARMLESS_ENDINGS:
        return False
    return any(re.fullmatch(_SECRET_WORD, word) for word in words)


def _value_after(setting: re.Match[str]) -> str:
    text, start = setting.string, setting.start()
    before = text[start - 1] if start else ""
    is_quoted_whole = before in ("'", '"') and before not in setting[0]
    if text.startswith(("ENV ", "ARG ")):
        pattern = _RECORDED_VALUE
    elif before in ("?", "&"):
        pattern = r"[^\s&#]*"
    elif is_quoted_whole:
        pattern = rf"[^{before}\n]*(?:{before}(?=\w)\S*)?"
    else:
        pattern = _VALUE
    value = re.compile(pattern).match(text, setting.end())
    assert value  # Each pattern also matches nothing.
    return value[0]
