"""A finding's message in parts, and the phrases that several findings share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.phrases import count
from abicheck_ops.trials.trial import Load, Trial

MOST_FILES = 3  # that a message names; a longer list would bury the cause


class Difference(NamedTuple):
    """Mangled names. Most are never shown, so a report demangles only those that are."""

    wants: str
    has: str | None


class Wording(NamedTuple):
    headline: str
    files: Sequence[str] = ()  # a line for each library, which says what is wrong with it
    explanation: Sequence[str] = ()  # whole sentences
    differences: Sequence[Difference] = ()
    notes: Sequence[str] = ()

    @property
    def message(self) -> str:
        """The parts as one paragraph."""
        files = (f"{line}." for line in self.files[:MOST_FILES])
        notes = map(sentence, self.notes)
        return " ".join((f"{self.headline}.", *files, *self.explanation, *notes))


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def file_lines(problems: Iterable[tuple[Load, str]]) -> list[str]:
    return [f"{load.library.file.inside}: {problem}" for load, problem in problems]


def cannot_load(finding: Finding, trial: Trial) -> str:
    into = f" into {trial.build}" if trial.build.has_framework else ""
    if finding.severity == "error":
        return f"{trial.package} cannot load{into}"
    libraries = count(len(finding.libraries), "optional library")
    return f"{libraries} of {trial.package} cannot load{into}"


def claimed_release(trial: Trial) -> str:
    if built_for := trial.claim.built_for:
        record = built_for.file or "its version number"
        return f"{record} names {trial.framework.title} {built_for.minor}"
    return f"its metadata asks for {trial.claim.declared[0]}"
