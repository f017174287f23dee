"""Files that the loader refuses or may refuse, and real loads under `--verify` that surprise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.supply import Supply
from abicheck_ops.environments.installers import installer_for
from abicheck_ops.findings.finding import Context, Finding, Remedy, Rule, Wording
from abicheck_ops.findings.libraries import RETAG, SYMBOL_VERSION, USE_RECENT_SYSTEM
from abicheck_ops.findings.loads import CannotLoad, OfLoads, by_impact, file_line, reinstall
from abicheck_ops.loader.outcome import STATIC_TLS_RESERVE, BeyondOldTag, Doubt, StaticTls
from abicheck_ops.loader.process import Refused
from abicheck_ops.result import Severity
from abicheck_ops.trials.trial import Load, Trial

_Kind = _core.RefusalKind

WRONG_PLATFORM = Rule(
    "wrong-platform",
    "Built for another machine or operating system",
    "The file is Mach-O or PE, is 32-bit, or is for another processor than the host.",
    "Install or build the package for this platform.",
)
DAMAGED = Rule(
    "damaged",
    "Truncated, corrupt or not ELF",
    "The file is not a whole shared library. Interrupted downloads, full disks and Git LFS "
    "pointers cause this. A library that RECORD lists and that has been deleted counts too.",
    "Reinstall the package, or fetch or build the file again.",
)
UNLOADABLE = Rule(
    "unloadable",
    "The loader refuses it for another reason",
    "It is an executable, an object file or debug-only, is marked `nodlopen`, or breaks "
    "another rule of the loader. It is a warning where files cannot settle the matter: "
    "large static TLS, or an executable stack. In an image, it also covers a library or "
    "module that the `USER` may not read.",
    "The finding names the link option to change. `--verify` settles a warning.",
)
VERIFY_CRASH = Rule(
    "verify-crash",
    "Loading it for real crashed or hung",
    "Under `--verify`, the process died or ran out of time while it loaded the library. "
    "That usually happens in a static constructor, which no reading of files can foresee.",
    "Load it under a debugger. A duplicate registration or a second copy of protobuf is "
    "the usual cause.",
)
VERIFY_MISMATCH = Rule(
    "verify-mismatch",
    "The real loader disagrees with abicheck",
    "Under `--verify`. It is an error when the real load fails, and a warning when it "
    "succeeds. The real loader is right.",
    "Act on the loader's message, and report the case as a bug in abicheck.",
)

FETCH_AGAIN = Remedy("fetch or build the file again")


def rule_for_refusal(refusal: _core.Refusal) -> Rule:
    if refusal.kind in (_Kind.OTHER_CLASS, _Kind.OTHER_SYSTEM):
        return WRONG_PLATFORM
    return UNLOADABLE if refusal.kind in (_Kind.UNLOADABLE, _Kind.DENIED) else DAMAGED


class _RefusedFile(NamedTuple):
    load: Load
    refused: Refused  # the library itself, or one that it needs


class RefusedFiles(CannotLoad):
    rules = (WRONG_PLATFORM, DAMAGED, UNLOADABLE)

    def __init__(self, trial: Trial, files: Sequence[_RefusedFile]) -> None:
        super().__init__(trial, [file.load for file in files])
        self._files = files
        self._refusals = [file.refused.refusal for file in files]

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        by_rule: dict[Rule, list[_RefusedFile]] = {}
        for load in trial.loads:
            for refused in load.outcome.refused:
                rule = rule_for_refusal(refused.refusal)
                by_rule.setdefault(rule, []).append(_RefusedFile(load, refused))
        for files in by_rule.values():
            for group in by_impact(files, lambda file: file.load):
                yield cls(trial, group)

    @property
    def cause(self) -> Rule:
        return rule_for_refusal(self._refusals[0])

    @property
    def is_about_permissions(self) -> bool:
        return any(refusal.kind == _Kind.DENIED for refusal in self._refusals)

    def wording(self) -> Wording:
        lines = dict.fromkeys(file_line(file.load, self._reason(file)) for file in self._files)
        loss = self.consequence
        if self.is_fatal and self._refusals[0].kind == _Kind.DENIED:
            # The import need not fail: a closed folder imports as an empty package.
            loss = "The image's user cannot use its ops."
        return Wording(self.headline, list(lines), consequence=loss)

    def _reason(self, file: _RefusedFile) -> str:
        package, library = self.trial.package, file.load.library.file
        path, refusal = file.refused
        reason = refusal.reason
        if library.is_deleted:
            reason = "its package's RECORD lists it, but it has been deleted"
        elif refusal.kind in (_Kind.ABSENT, _Kind.SYMLINK_LOOP):
            reason = f"it is a symlink that leads to no file ({reason})"
        if path in (library.path, package.root.real_path(library.path)):
            return reason
        return f"it needs {package.short_path(path)}, and {reason}"

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        package = self.trial.package
        if any("Git LFS" in refusal.reason for refusal in self._refusals):
            return [Remedy("fetch the real file, then build the package again", "git lfs pull")]
        if self.cause is WRONG_PLATFORM:
            return [Remedy("install or build it for this platform")]
        if self.cause is UNLOADABLE:
            return [Remedy("build it again as an ordinary shared library, with -shared -fPIC")]
        if package.distribution is None:
            return [FETCH_AGAIN]
        supply = Supply(installer_for(package.files.environment), self.trial.framework, catalog)
        text = f"reinstall {package.name}, or build its wheel again"
        return [reinstall(text, package.distribution, supply)]


class MayNotLoad(OfLoads):
    """Libraries that may not load, for reasons that files cannot settle."""

    rules = (UNLOADABLE, SYMBOL_VERSION)

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        groups: dict[tuple[Rule, Severity], list[Load]] = {}
        for load in trial.loads:
            if load.outcome.doubts and load.will_be_used:
                matters = load.library.op_of or load.library.file.named
                is_unknown = load.outcome.verdict == "unknown" and not trial.package.is_plain
                is_warning = matters or is_unknown
                severity: Severity = "warning" if is_warning else "note"
                groups.setdefault((_rule_for_doubts(load), severity), []).append(load)
        for (_, severity), loads in groups.items():
            yield cls(trial, loads, severity)

    @property
    def cause(self) -> Rule:
        return _rule_for_doubts(self.loads[0])

    def wording(self) -> Wording:
        lines = []
        for load in self.loads:
            lines += [file_line(load, _describe_doubt(doubt)) for doubt in load.outcome.doubts]
        return Wording(f"{self.trial.package} may not load", lines)

    def advice(self, catalog: Catalog) -> list[Remedy]:
        """Even as a note, it says how to remove the doubt."""
        remedies: list[Remedy] = []
        for load in self.loads:
            remedies += map(_remove_doubt, load.outcome.doubts)
        if RETAG in remedies:
            remedies.append(USE_RECENT_SYSTEM)
        return list(dict.fromkeys(remedies))


def _rule_for_doubts(load: Load) -> Rule:
    is_only_the_tag = all(isinstance(doubt, BeyondOldTag) for doubt in load.outcome.doubts)
    return SYMBOL_VERSION if is_only_the_tag else UNLOADABLE


def _describe_doubt(doubt: Doubt) -> str:
    if isinstance(doubt, BeyondOldTag):
        return f"it needs {doubt.version}, which not every machine that its wheel's tag fits has"
    if isinstance(doubt, StaticTls):
        return (
            f"it needs {doubt.size:,} bytes of static TLS, and glibc keeps only about "
            f"{STATIC_TLS_RESERVE:,} for all the libraries that a process opens"
        )
    return f"{doubt.library} asks for an executable stack, which glibc 2.41 and later refuse"


def _remove_doubt(doubt: Doubt) -> Remedy:
    if isinstance(doubt, BeyondOldTag):
        return RETAG
    if isinstance(doubt, StaticTls):
        return Remedy("rebuild it with -ftls-model=global-dynamic, or load it through LD_PRELOAD")
    return Remedy("link it with -Wl,-z,noexecstack")


class _Surprise(NamedTuple):
    rule: Rule
    severity: Severity
    words: str


class RealLoadsDiffer(OfLoads):
    """Under `--verify`, the real loader did not do what the model said it would."""

    rules = (VERIFY_CRASH, VERIFY_MISMATCH, UNLOADABLE)

    def __init__(self, trial: Trial, loads: Sequence[Load], surprise: _Surprise) -> None:
        super().__init__(trial, loads, surprise.severity)
        self._surprise = surprise

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        groups: dict[_Surprise, list[Load]] = {}
        for load in trial.loads:
            if surprise := _surprise_in(load):
                groups.setdefault(surprise, []).append(load)
        for surprise, loads in groups.items():
            yield cls(trial, loads, surprise)

    @property
    def cause(self) -> Rule:
        return self._surprise.rule

    def wording(self) -> Wording:
        lines = []
        for load in self.loads:
            assert load.real is not None
            lines.append(file_line(load, load.real.message or "it loaded"))
        return Wording(f"{self.trial.package} {self._surprise.words}", lines)

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        return []


def _surprise_in(load: Load) -> _Surprise | None:
    expected, real = load.outcome.verdict, load.real
    if real is None or expected == real.verdict or (expected, real.verdict) == ("unknown", "loads"):
        return None
    if expected == "fails":
        words = "loaded for real, although abicheck said it would not"
        return _Surprise(VERIFY_MISMATCH, "warning", words)
    severity: Severity = "error" if load.library.op_of or load.library.file.named else "warning"
    if real.crashed:
        return _Surprise(VERIFY_CRASH, severity, "crashed or hung when it was loaded for real")
    if expected == "unknown":
        return _Surprise(UNLOADABLE, severity, "failed to load for real")
    words = "failed to load for real, although abicheck said it would"
    return _Surprise(VERIFY_MISMATCH, severity, words)
