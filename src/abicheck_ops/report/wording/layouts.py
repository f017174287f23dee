"""Words for the types that changed between an op's own release and the host's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from abicheck_ops.diagnose.crashes import LayoutMismatches
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.phrases import count, series
from abicheck_ops.report.wording.parts import Wording, claimed_release, file_lines
from abicheck_ops.trials.trial import Trial

if TYPE_CHECKING:
    from abicheck_ops.abi.layouts import Change, Moved

_MOST_TYPES = 3
_VERBS = {
    "BASE_MOVED": "derives from",
    "OBJECT_MOVED": "constructs",
    "METHODS_MOVED": "calls",
    "VALUES_MOVED": "passes",
}


def layout_mismatches(finding: Finding, evidence: LayoutMismatches) -> Wording:
    trial = evidence.trial
    files = file_lines(
        (load, series(f"{_VERBS[it.kind.name]} {it.type}" for it in load.harmful_changes))
        for load in evidence.loads
    )
    changes = list(_sentences(it for load in evidence.loads for it in load.harmful_changes))
    return Wording(
        f"{trial.package} loads into {trial.build}, but its ops will crash or go wrong",
        files,
        [_built_for(trial), *changes],
        cause=changes[0],
    )


def what_changed(trial: Trial) -> list[str]:
    """For a package in which no change is of a kind that has been seen to do harm."""
    changes = list(_sentences(change for load in trial.loads for change in load.changes))
    if not changes:
        return [
            "No class or enum that it is seen to use has changed since then, so it may well work."
        ]
    return [*changes, "Its ops may be affected, though others have run despite such changes."]


def _built_for(trial: Trial) -> str:
    assert trial.own_release is not None
    minors, is_from_catalog = trial.own_release
    why = (
        "going by its date and what it loads into"
        if is_from_catalog
        else f"since {claimed_release(trial)}"
    )
    return f"It was built for {trial.framework.title} {series(minors, last='or')}, {why}."


def _sentences(changes: Iterable[Change]) -> Iterator[str]:
    distinct = list({change[:2]: change for change in changes}.values())
    distinct.sort(key=lambda change: change.kind.value)
    yield from (f"{it.type} {_described(it)}." for it in distinct[:_MOST_TYPES])
    if others := distinct[_MOST_TYPES:]:
        yield f"{series((change.type for change in others), 6)} changed too."


def _described(change: Change) -> str:
    (old_size, *_), (new_size, *_), fields, methods, values = change.difference
    if change.kind.name == "METHODS_MOVED":
        return f"has {count(len(methods), 'virtual method')} in other slots: {_example(methods)}"
    if change.kind.name == "VALUES_MOVED":
        return f"has {count(len(values), 'value')} with other numbers: {_example(values)}"
    size = f"went from {old_size} to {new_size} bytes" if old_size != new_size else ""
    moved = f"has {count(len(fields), 'field')} elsewhere: {_example(fields)}" if fields else ""
    return ", and ".join(filter(None, (size, moved)))


def _example(moved: Iterable[Moved]) -> str:
    """A short name is most often one that people know, such as Find."""
    name, old, new = min(moved, key=lambda it: (it.name != "CPU", len(it.name), it.name))
    return f"{name} was at {old}, and is at {new}"
