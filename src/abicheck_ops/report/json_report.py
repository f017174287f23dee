"""The report for programs. data/report.schema.json describes it."""

from __future__ import annotations

import json

from abicheck_ops.result import MissingSymbol


def render_json(value: object) -> str:
    """Any of the result's dataclasses, without its private fields."""
    return json.dumps(value, default=_public_fields) + "\n"


def _public_fields(value: object) -> dict[str, object]:
    fields = {name: field for name, field in vars(value).items() if not name.startswith("_")}
    if isinstance(value, MissingSymbol):
        return {"name": value.name, "demangled": value.demangled, **fields}
    return fields
