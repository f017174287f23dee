"""Commands, as a report shows them."""

from __future__ import annotations

from collections.abc import Sequence

from abicheck_ops.files.root import Root
from abicheck_ops.masking import MASK, masked
from abicheck_ops.report.wording.images import placed

_NEEDS_SECRET = f"  # before you run this, put back what {MASK} hides"


def shown_commands(commands: Sequence[str], root: Root) -> list[str]:
    """Lines that act in `root`. One whose secret is masked says so, in a shell comment."""
    safe = [masked(command) for command in commands]
    has_secret = safe != list(commands)
    lines = []
    for line in placed(safe, root):
        if has_secret and MASK in line:
            line += _NEEDS_SECRET
        lines.append(line)
    return lines
