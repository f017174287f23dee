"""What the functions of Python's own library, and those of the frameworks, do for an import."""

from abicheck_ops.imports.interpreter.models import (
    containers,
    files,
    frameworks,
    loaders,
    modules,
    runtime,
    text,
)

__all__ = ["containers", "files", "frameworks", "loaders", "modules", "runtime", "text"]
