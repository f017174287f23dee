"""Says whether a native custom op will load into the framework beside it.

The names in `__all__` are the public API. Everything else is private.
"""

from __future__ import annotations

from abicheck_ops.about import __version__ as __version__
from abicheck_ops.api import check, explain, plan
from abicheck_ops.errors import UsageError
from abicheck_ops.result import (
    Blocker,
    Check,
    DeviceCode,
    Error,
    Explanation,
    Failure,
    Finding,
    Fix,
    Harmless,
    Host,
    Image,
    Library,
    MissingSymbol,
    MissingVersion,
    Package,
    Plan,
    Plans,
    Report,
    Step,
)

__all__ = [
    "Blocker",
    "Check",
    "DeviceCode",
    "Error",
    "Explanation",
    "Failure",
    "Finding",
    "Fix",
    "Harmless",
    "Host",
    "Image",
    "Library",
    "MissingSymbol",
    "MissingVersion",
    "Package",
    "Plan",
    "Plans",
    "Report",
    "Step",
    "UsageError",
    "__version__",
    "check",
    "explain",
    "plan",
]
