"""What a log shows of the environment: the versions installed, the Python and the GPU."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.logs.text import line_before
from abicheck_ops.versions import Channel, Release, normalise

# All these patterns read the text in lower case. Each starts with a literal, for speed.
_VERSION = (
    r"(\d{1,4}\.\d{1,4}(?:\.\d{1,4}){0,4}(?:\.post\d|\.dev\d{1,10}|(?:a|b|-?rc)\d{1,2})?"
    r"(?:\+[\w.]{0,60}\w)?)(?!\.?\w)"
)
_NAME = r"([a-z][\w-]{1,40}?)"
_INSTALLED = re.compile(r"successfully installed( [^\n\"]{1,20000})")
_IN_LIST = re.compile(rf" {_NAME}-{_VERSION}")
_SATISFIED = re.compile(rf"already satisfied: {_NAME}(?![\w-])[^\n]{{0,400}}?\({_VERSION}\)")
# What follows a name in `pip freeze`, `pip list`, `conda list`, collect_env or a bug template.
_STATED = (
    r"([\w-]{0,40})(?: (addons|text|io))?"
    r"(==?|: *|[ \t]{1,60}|(?:\.__version__|\s{1,4}version)(?: [^:\n]{1,60}:|[ .:=]{0,40}) *)"
    rf"[*`]{{0,2}}(?:[\w.+]{{1,40}} -> |v[\w.-]{{1,40}} |v)?{_VERSION}"
    r"([ =]+(?:py3|cuda|cpu_|gpu_|mkl_|eigen_))?"
)
# A whole line of such a listing, or the first two of `pip show`, for a package of any name.
_LISTED = re.compile(
    r"(?m)(?:^|\] |^ *- )(?:name: )?([a-z][\w.-]{0,60})"
    rf"(?:==?|[ \t]{{1,60}}|\nversion: | @ \S{{1,500}}/[\w.]{{1,60}}-){_VERSION}"
    r"(?=$|[ \t]{2}|[=-]| py)"
)
_ONLY_WANTED = re.compile(
    r"requires |depends on |requested |existing installation|satisfied: |requirement "
    r"|built (for|with|against)|compiled (with|w\.|against)"
)
# After any other word, it is part of a sentence: "In PyTorch 1.1.0 and later", "Collecting torch".
_IN_A_SENTENCE = re.compile(r"(?<![\w=+.-])(?!(info|using|running|installed) $)[a-z]+ $")
_FACTS = {
    "python": [
        ("/python3.", r"/python(3\.\d\d?)/(?:site|dist)-packages/"),
        (".cpython-", r"\.cpython-(3\d\d?)m?-"),
        ("python version", r"python version[: ]+(3\.\d\d?)\b"),
    ],
    "architecture": [("aarch64-linux", "(aarch64)-linux")],
    "driver": [("driver version", r"driver version *: +(\d{3}\.[\d.]*\d)")],
    "conda_channel": [("pytorch ", r"(?m)^(?:\[conda\] )?pytorch +\d\S* +\S+ +([\w-]+) *$")],
    "windows": [("\\site-packages", r"(\\site-packages)")],
    "gpu": [("compute capability", r"compute capability:? ([1-9]\d?\.\d)\)?(?=\n|\Z|,)")],
    "gpu_model": [
        ("gpu 0:", r"gpu 0: ([^\n\"(]{2,60})"),
        ("gpu: nvidia", r"gpu: (nvidia [^\n\"(]{2,60})"),
        ("gpu models", r"gpu models and configuration: (?!gpu)([^\n\"(]{2,60})"),
    ],
}
_MOST_PER_PIECE = 200
_MOST_LISTED = 2000


@dataclass
class Shown:
    versions: dict[str, Release] = field(default_factory=dict)  # by name, the latest last
    others: dict[str, Release] = field(default_factory=dict)  # that the catalog does not name
    facts: dict[str, str] = field(default_factory=dict)

    def add(self, release: Release) -> None:
        """Notes a release. The later word counts, unless it says the same with less detail."""
        earlier = self.versions.pop(release.name, None)
        if earlier is None or not _abbreviates(release, earlier):
            self.versions[release.name] = release
        elif release.channel is Channel.CONDA:
            self.versions[release.name] = replace(earlier, channel=Channel.CONDA)
        else:
            self.versions[release.name] = earlier

    def release_of(self, framework: Framework) -> Release | None:
        for release in reversed(self.versions.values()):
            if framework.distributions.fullmatch(release.name):
                return release
        return None

    @property
    def python(self) -> str | None:
        digits = self.facts.get("python", "").replace(".", "")
        return f"3.{digits[1:]}" if digits else None


def _abbreviates(short: Release, full: Release) -> bool:
    """Whether one version is the start of another, as 2.5 and 2.5.1 are of 2.5.1+cu121."""
    return f"{full.text}.".replace("+", ".").startswith(f"{short.text}.")


class ShownReader:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._names = {*catalog.op_packages, "numpy"}
        sought = ["numpy", "nightly", *(framework.module for framework in catalog.frameworks)]
        # Each word slows the scan, so the other packages are seen only in a listing.
        for name, known in catalog.op_packages.items():
            if known.is_catalogued or known.wheels == "none":
                sought.append(name)
        self._words = _search_words(sought)
        self.phrases = [*self._words, "successfully installed", "already satisfied"]
        for forms in _FACTS.values():
            for phrase, _ in forms:
                self.phrases.append(phrase)

    def read(self, text: str, present: Collection[str], shown: Shown, has_failure: bool) -> None:
        """Adds what a text shows to `shown`. `present` has those of `phrases` that are in it."""
        text = text.lower()
        stated = list(self._versions(text, present))
        if stated or has_failure:  # Most listings have NumPy, and most of a log has no listing.
            stated += self._listed(text)
        for _, release in sorted(stated, key=lambda pair: pair[0]):
            name = normalise(release.name)
            if name not in self._names:
                name = name.replace("pytorch", "torch")
            if name in self._names or self._catalog.framework_named(name):
                shown.add(replace(release, name=name))
            elif len(shown.others) < _MOST_LISTED:
                shown.others[normalise(release.name)] = release
        for fact, forms in _FACTS.items():
            for phrase, pattern in forms:
                if fact in shown.facts or phrase not in present:
                    continue
                if match := re.search(pattern, text):
                    shown.facts[fact] = match[1].strip()

    def _listed(self, text: str) -> Iterator[tuple[int, Release]]:
        """Yields the releases in a listing, but for those that `_versions` reads with more care."""
        for match in islice(_LISTED.finditer(text.replace("%2b", "+")), _MOST_LISTED):
            is_read = " @ " not in match[0] and any(word in match[1] for word in self._words)
            if not is_read:
                yield match.start(), Release(match[1], match[2])

    def _versions(self, text: str, present: Collection[str]) -> Iterator[tuple[int, Release]]:
        """Yields each release that the text says is installed, after its place in the text."""
        if "successfully installed" in present:
            for line in list(_INSTALLED.finditer(text))[-_MOST_PER_PIECE:]:
                for name, version in _IN_LIST.findall(line[1]):
                    yield line.start(), Release(name, version)
        if "already satisfied" in present:
            for match in _SATISFIED.finditer(text):
                yield match.start(), Release(match[1], match[2])
        for word in self._words:
            if word not in present:
                continue
            for match in islice(re.finditer(word + _STATED, text), _MOST_PER_PIECE):
                if stated := _stated(word, match):
                    yield match.start(), stated


def _search_words(names: list[str]) -> list[str]:
    """Returns a few words, such that each of these names holds one of them."""
    words = {max(reversed(name.split("-")), key=len) for name in names}
    kept = []
    for word in sorted(words):
        if not any(other in word for other in words - {word}):
            kept.append(word)
    return kept


def _stated(word: str, match: re.Match[str]) -> Release | None:
    """Returns the release in a match of `_STATED`, unless its line does not say it is installed."""
    ending, second_word, separator, version, conda_build = match.groups()
    line = line_before(match.string, match.start(), 80)
    start = re.split(r"[^\w./-]", line)[-1]
    before, after = line.removesuffix(start), match.string[match.end() : match.end() + 80]
    if _ONLY_WANTED.search(before):
        return None
    is_called_version = "version" in separator
    if not is_called_version and (
        _is_number(version, separator, after) or _IN_A_SENTENCE.search(before)
    ):
        return None
    name = start + word + ending
    if second_word:
        name += f"-{second_word}"
    if conda_build or separator == "=":
        return Release(name, version, Channel.CONDA)
    return Release(name, version)


def _is_number(version: str, separator: str, after: str) -> bool:
    """Whether it is a plain number, as in "torch: 0.93" and "torch 2.5 times"."""
    if version.count(".") != 1 or separator == "==":
        return False
    line_goes_on = bool(after.partition("\n")[0].strip())
    return version.startswith("0.") or (separator == " " and line_goes_on)
