"""Words for what a check leaves out."""

from __future__ import annotations

import os

from abicheck_ops.diagnose import coverage
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.phrases import series
from abicheck_ops.report.wording.parts import Wording


def no_elf(finding: Finding, evidence: coverage.NoElf) -> Wording:
    assert evidence.wheel.wheel is not None
    return Wording(f"{os.path.basename(evidence.wheel.wheel.path)} holds no ELF library")


def for_musl(finding: Finding, evidence: coverage.ForMusl) -> Wording:
    name = os.path.basename(evidence.wheel.label)
    return Wording(
        f"{name} was not judged", explanation=["It is for musl, and abicheck models glibc."]
    )


def unmodelled_root(finding: Finding, evidence: coverage.UnmodelledRoot) -> Wording:
    modelled = "glibc" if evidence.system == "musl" else "64-bit, little-endian processors"
    why = f"It is for {evidence.system}, and abicheck models {modelled}."
    return Wording(f"{evidence.label} was not judged", explanation=[why])


def uncatalogued_processor(finding: Finding, evidence: coverage.UncataloguedProcessor) -> Wording:
    processor, title = architecture_name(evidence.source.architecture), evidence.framework.title
    why = f"It is for {processor}, and the catalog has no such {title} for that processor."
    return Wording(f"{os.path.basename(evidence.source.label)} was not judged", explanation=[why])


def no_pinned_host(finding: Finding, evidence: coverage.NoPinnedHost) -> Wording:
    title = evidence.framework.title
    why = f"The file pins no {title}, and its metadata names none that the catalog has."
    if evidence.is_pinned:
        why = (
            f"The catalog lacks the {title} that the file asks for, so there is none to try it on."
        )
    return Wording(f"{series(map(str, evidence.packages))} was not judged", consequence=why)


def range_past_catalog(finding: Finding, evidence: coverage.RangePastCatalog) -> Wording:
    return Wording(
        f"{evidence.requirement} runs past the catalog, which ends at {evidence.newest}",
        consequence="Later releases were not checked. Give --against the wheel of one to check it.",
    )


def unknown_hook(finding: Finding, evidence: coverage.UnknownHook) -> Wording:
    return Wording(
        f"{evidence.path_file} changes the import path in a way that abicheck cannot follow",
        consequence="What it adds was not checked. Name that folder as PATH to check it.",
    )


def shadowed(finding: Finding, evidence: coverage.Shadowed) -> Wording:
    package = evidence.package
    return Wording(
        f"{package} in {package.site} was not checked",
        consequence=f"Python imports the copy of {package.top} in {evidence.by} instead.",
    )
