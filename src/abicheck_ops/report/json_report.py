"""The report for programs. data/report.schema.json describes it."""

from __future__ import annotations

import json
from dataclasses import fields
from typing import Any


def render_json(value: object) -> str:
    """Any of the result's dataclasses, without its private fields."""
    return json.dumps(value, default=_public_fields) + "\n"


def _public_fields(value: Any) -> dict[str, object]:
    names = (each.name for each in fields(value))
    return {name: getattr(value, name) for name in names if not name.startswith("_")}
