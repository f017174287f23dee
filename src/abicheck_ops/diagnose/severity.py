"""Which failures hurt users. Healthy packages ship libraries that cannot load.

tensorflow-io has a variant for each FFmpeg, and test libraries that were never
linked. docs/findings.md states these rules for users.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from abicheck_ops import _core
from abicheck_ops.diagnose import accelerators
from abicheck_ops.diagnose.evidence import Assessment, Running, Subject
from abicheck_ops.hosts.framework import Framework
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.loader.standins import is_runtime

_Kind = _core.RefusalKind


def is_host_symbol(name: str, framework: Framework) -> bool:
    """Whether it is the framework's, abseil's or protobuf's, or takes one of their types."""
    own = framework.homes[0]
    return (
        name in framework.vocabulary
        or name.startswith("Absl")
        or _core.outer_namespace(name) in framework.bundled_homes
        or any(mark in name for mark in (f"{len(own)}{own}", "4absl", "6google8protobuf"))
    )


def lacks_only_the_driver(outcome: Outcome) -> bool:
    absent = [each.name for each in outcome.plan.not_found]
    return (
        bool(absent)
        and not outcome.refused
        and not outcome.unmet_versions
        and all(map(accelerators.is_driver_library, absent))
        and all(map(accelerators.is_driver_symbol, outcome.unresolved))
    )


def lacks_the_host(outcome: Outcome, running: Running) -> bool:
    """Whether it lacks a framework library, or a host or GPU runtime symbol."""
    if any(running.is_framework_library(each.name) for each in outcome.plan.not_found):
        return True
    return running.framework is not None and any(
        is_host_symbol(symbol.name, running.framework)
        or accelerators.is_runtime_symbol(symbol.name)
        for symbol in outcome.unresolved
    )


def is_required(subject: Subject) -> bool:
    """Whether any failure of this library hurts, whatever the rest of its package does."""
    if subject.file.named or subject.is_plugin:
        return True
    return subject.op_of is not None and not subject.links_framework and _is_mentioned(subject)


def with_hurts(package: Sequence[Assessment], running: Running) -> list[Assessment]:
    """Marks the libraries of one package that fail in a way that users will meet."""
    failing = [
        a.outcome.verdict == "fails" and not lacks_only_the_driver(a.outcome) for a in package
    ]
    one_works = any(a.subject.links_framework and not fails for a, fails in zip(package, failing))
    return [
        each._replace(hurts=fails and _hurts(each.subject, each.outcome, running, one_works))
        for each, fails in zip(package, failing)
    ]


def _hurts(subject: Subject, outcome: Outcome, running: Running, one_works: bool) -> bool:
    kinds = {each.refusal.kind for each in outcome.refused}
    if subject.file.named or _Kind.DAMAGED in kinds:
        return True
    if _Kind.NOT_ELF in kinds:
        return one_works or not _is_placeholder(subject)
    if subject.op_of is None:
        return isinstance(subject.opened, _core.Refusal) and _is_wanted_stray(subject, one_works)
    return (
        not one_works
        or (subject.links_framework and lacks_the_host(outcome, running))
        or any(is_runtime(each.library) for each in outcome.unmet_versions)
        or is_required(subject)
    )


def _is_placeholder(subject: Subject) -> bool:
    """A stub or test file, installed as it was published, in a package that has no use for it."""
    return (
        isinstance(subject.opened, _core.Refusal)
        and not (subject.op_of or subject.part_of)
        and subject.owner.is_as_installed(subject.file.inside)
        and not (_loads_ops(subject) or _is_mentioned(subject))
    )


def _is_wanted_stray(subject: Subject, one_works: bool) -> bool:
    """A file that cannot be read may or may not be an op, so its package has to tell."""
    assert isinstance(subject.opened, _core.Refusal)
    if subject.part_of or one_works or subject.opened.kind == _Kind.ABSENT:
        return False
    if subject.opened.kind == _Kind.OTHER_SYSTEM and subject.owner.distribution is None:
        return True
    return _loads_ops(subject) and _is_mentioned(subject)


def _loads_ops(subject: Subject) -> bool:
    return any(map(subject.owner.mentions, ("load_op_library", "load_library")))


def _is_mentioned(subject: Subject) -> bool:
    return subject.owner.mentions(os.path.basename(subject.file.inside).partition(".")[0])
