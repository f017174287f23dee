"""Who an image's USER is, by the image's own /etc/passwd and /etc/group."""

from __future__ import annotations

from abicheck_ops.files.image_facts import Account
from abicheck_ops.files.root import Root


def find_account(root: Root, user: str) -> Account:
    """`user` is a name or a number, perhaps with a group after a colon, or "" for root."""
    name, _, group = user.partition(":")
    if name in ("", "root"):
        name = "0"
    entry = _find(root, "/etc/passwd", name)
    if entry is None or len(entry) < 6:  # A container engine puts such a number in group 0.
        uid = _number(name)
        entry = ["", "", name, "0", "", "/root" if uid == 0 else "/"]
    groups = [entry[3]]
    if group:
        group_entry = _find(root, "/etc/group", group)
        groups = [group_entry[2] if group_entry else group]
    # Some engines drop the user's other groups when one is named, but not all do.
    for fields in _entries(root, "/etc/group"):
        if entry[0] and entry[0] in fields[3].split(","):
            groups.append(fields[2])
    gids = frozenset(gid for gid in map(_number, groups) if gid is not None)
    return Account(user, _number(entry[2]), gids, entry[5])


def _entries(root: Root, path: str) -> list[list[str]]:
    lines = [line.split(":") for line in root.read_text(path).splitlines()]
    return [fields for fields in lines if len(fields) >= 4]


def _find(root: Root, path: str, name_or_number: str) -> list[str] | None:
    for fields in _entries(root, path):
        if name_or_number in (fields[0], fields[2]):
            return fields
    return None


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 10 else None
