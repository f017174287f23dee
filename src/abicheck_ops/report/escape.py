"""Keeps text from inspected files inert, wherever it is shown."""

from __future__ import annotations

import json
import re
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

from abicheck_ops.masking import masked

_Result = TypeVar("_Result")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~#$@!]|(?<=\w):(?=//)|(?<=www)\.")


def plain(text: str) -> str:
    """Masks secrets, and spells out controls, bidirectional marks and bytes that are not UTF-8."""
    text = masked(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _spelled(ord(char)) for char in text)


def _spelled(code: int) -> str:
    if 0xDC80 <= code <= 0xDCFF:  # How os.fsdecode() carries an undecodable byte.
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda match: _entity_or_escape(match[0]), plain(text))


def _entity_or_escape(char: str) -> str:
    return {"<": "&lt;", ">": "&gt;", "&": "&amp;"}.get(char, f"\\{char}")


def fenced(lines: list[str]) -> list[str]:
    """A Markdown code block that nothing in it can close."""
    longest = max(map(len, re.findall("`+", "\n".join(lines))), default=0)
    fence = "`" * max(3, longest + 1)
    return [f"{fence}text", *lines, fence]


def without_secrets(result: _Result) -> _Result:
    """Masks every text in a public result, for the JSON report and the Python API."""
    return cast(_Result, _masked(result))


def _masked(value: Any) -> Any:
    if isinstance(value, str):
        return masked(value)
    if isinstance(value, tuple):
        return tuple(map(_masked, value))
    if not is_dataclass(value) or isinstance(value, type):
        return value
    names = [field.name for field in fields(value) if field.init]
    return replace(value, **{name: _masked(getattr(value, name)) for name in names})


def render_json(value: object) -> str:
    """Takes any of the public results. The schemas in data/ describe them."""
    return json.dumps(without_secrets(value), default=_fields) + "\n"


def _fields(value: Any) -> dict[str, object]:
    return {field.name: getattr(value, field.name) for field in fields(value)}
