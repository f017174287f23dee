"""What a run is asked to do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from abicheck_ops.checking.ignore import Ignore

VERIFY_TIMEOUT = 30.0  # seconds for each library


class Options(NamedTuple):
    against: Sequence[str] = ()
    everything: bool = False
    ignore: Sequence[Ignore] = ()
    require_ops: bool = False
    verify_timeout: float | None = None  # None: do not verify
