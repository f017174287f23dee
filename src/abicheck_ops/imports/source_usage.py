"""Reads a package's Python source, to answer the questions of `installed_files.Usage`."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property

from abicheck_ops.imports.parsing import FORMAT_FIELD, LOADER_WORDS
from abicheck_ops.imports.reading import NO_FACTS, Ask, Candidates, Facts, Reading
from abicheck_ops.imports.surroundings import (
    PackageFiles,
    Surroundings,
    is_telling,
    module_name,
)

# The parts of a path in which builds of one library for different machines differ.
_VARIANT = re.compile(r"[\d.]*\d|cpu|cuda|gpu|rocm|hip|xpu|avx|sse|cu(?=\d)")
_QUOTED_SUFFIX = re.compile(r"""(\.so[.\d]*)["']""")
_DOCSTRING = re.compile(r'^[ \t]*""".*?"""', re.MULTILINE | re.DOTALL)
_LOADERS_OF_OPS = ("load_op_library", "ops.load_library", "classes.load_library", "tf.load_library")
_FEW_MODULES = 16  # To read so few costs no more than to search them.

_LITERAL = re.compile(r"""["']([\w./+*?%$:!{}\[\]()-]{1,200})(?=["'])""")
_IMPORTED = (re.compile(r"import[ \t]+(\([^)]{0,9999}\)|.*)"), re.compile(r"from (\S+) import"))


class SourceUsage:
    """`sources` has the real path of each Python file, by its path from the site folder.

    `entries` are the modules whose import is read, if not the package's own.
    """

    def __init__(
        self, files: PackageFiles, sources: Mapping[str, str], entries: Sequence[str] = ()
    ) -> None:
        self._entries = entries
        self._files = files
        self._sources = sources
        self._modules = {module_name(inside): path for inside, path in sources.items()}
        self._reading: Reading | None = None
        self._candidates: dict[str, list[str]] = {}  # that the reading was made for

    @property
    def has_code(self) -> bool:
        return bool(self._modules)

    @property
    def has_loader(self) -> bool:
        return self._mentions.has_loader

    @property
    def loads_ops(self) -> bool:
        return any(map(self._mentions.has, _LOADERS_OF_OPS))

    @property
    def opens_globally(self) -> bool:
        return self._mentions.has("RTLD_GLOBAL")

    @cached_property
    def may_open_what_it_lacks(self) -> bool:
        if len(self._modules) <= _FEW_MODULES:
            return self.has_code
        shipped = {os.path.basename(library) for library in self._files.libraries}
        for path in self._modules.values():
            for name in _quoted_libraries(self._files.environment.root.read_text(path)):
                is_glob = "*" in name and fnmatch.filter(shipped, name)
                if name not in shipped and not is_glob:
                    return True
        return False

    def module_spelling(self, file_name: str) -> str | None:
        return self._mentions.module_naming(file_name)

    def module_naming(self, library: str) -> str | None:
        named = self._mentions.module_naming(os.path.basename(library))
        return named or self._named_by_patterns.get(library)

    def variants_of(self, library: str) -> frozenset[str]:
        if library not in self._named_by_patterns:
            return frozenset()
        return self._families[_family(library)]

    def has_importable_build(self, library: str) -> bool:
        twins = self._families[_family(library)] - {library}
        return any(self._files.environment.can_import(os.path.basename(twin)) for twin in twins)

    def reading(self, facts: Facts = NO_FACTS, others: Callable[[], Candidates] = dict) -> Reading:
        if self._reading is not None and self._serves(self._reading, facts):
            return self._reading
        # Most runs have one build. One that has none, or a second, goes on to the whole catalog.
        further = others() if self._candidates or not facts else {}
        for name in (*facts, *further):
            values = [*self._candidates.get(name, ()), *further.get(name, ()), facts.get(name)]
            self._candidates[name] = list(dict.fromkeys(filter(None, values)))
        # Importing it here saves 15 ms in a check that only searches the text of the source.
        from abicheck_ops.imports.interpreter.importing import read_import

        surroundings = Surroundings(self._files, self._sources, self._candidates)
        self._reading = read_import(self.entries, surroundings)
        return self._reading

    def _serves(self, reading: Reading, facts: Facts) -> bool:
        """A fact that made no difference for one value is taken to make none for another."""
        for name, value in facts.items():
            if name not in self._candidates:
                return False
            if value not in self._candidates[name] and name in reading.subjects(Ask.FACT):
                return False
        return True

    @property
    def entries(self) -> Sequence[str]:
        """What users import: the distribution's namesake, or else its packages with libraries."""
        if self._entries:
            return self._entries
        files = self._files
        names = [*self._modules, *(module_name(it) for it in files.libraries if "/__init__." in it)]
        outermost = [name for name in names if not self._is_in_a_package(name)]
        packages = [
            name for name in outermost if "__init__." in self._modules.get(name, "__init__.")
        ]
        own_name = files.distribution.release.name if files.distribution else files.top
        spelled = own_name.replace("-", "_")
        namesakes = [name for name in names if name.lower().replace(".", "_") == spelled]
        tops = {library.partition("/")[0] for library in files.libraries}
        holding = [name for name in packages if name.partition(".")[0] in tops]
        chosen = namesakes or holding or [name for name in outermost if "." not in name]
        return list(dict.fromkeys(chosen))

    def _is_in_a_package(self, module: str) -> bool:
        parent = module.rpartition(".")[0]
        return bool(parent) and (parent in self._modules or self._is_in_a_package(parent))

    @cached_property
    def _mentions(self) -> Mentions:
        read = self._files.environment.root.read_text
        return Mentions({name: read(path) for name, path in self._modules.items()})

    @cached_property
    def _named_by_patterns(self) -> dict[str, str]:
        named = {}
        for pattern, module in self._mentions.patterns.items():
            if pattern == "*.so" or is_telling(pattern):
                for library in self._files.libraries:
                    name = os.path.basename(library)
                    spellings = {name, name.partition(".")[0], name.partition(".so")[0]}
                    if any(fnmatch.fnmatchcase(spelling, pattern) for spelling in spellings):
                        named[library] = module
        return named

    @cached_property
    def _families(self) -> dict[str, frozenset[str]]:
        families: dict[str, list[str]] = {}
        for library in self._files.libraries:
            families.setdefault(_family(library), []).append(library)
        return {name: frozenset(members) for name, members in families.items()}


def _quoted_libraries(text: str) -> Iterator[str]:
    """Yields the file names that end a string with `.so`, other than in docstrings."""
    if not _QUOTED_SUFFIX.search(text):
        return
    code = _DOCSTRING.sub("", text)
    for suffix in _QUOTED_SUFFIX.finditer(code):
        stem = re.split("[\"'/]", code[max(suffix.start() - 200, 0) : suffix.start()])[-1]
        yield stem + suffix[1]


def _family(library: str) -> str:
    return _VARIANT.sub("", library)


class Mentions:
    """Which libraries a package's Python code names anywhere, from its text alone.

    `texts` has the source of each module, by its dotted name. Comments do not count.
    """

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self.has = cache(self._has)
        self._words: dict[str, str] = {}  # with the first module that has each
        self.patterns: dict[str, str] = {}  # the globs and format strings that may name a library
        seen: set[str] = set()
        imports: set[str] = set()
        for module, text in texts.items():
            imported = {line for form in _IMPORTED for line in form.findall(text)} - imports
            imports |= imported
            words = re.findall(r"\w+", " ".join(imported))
            literals = set(_LITERAL.findall(text)) - seen
            seen |= literals
            for literal in literals:
                name = literal if literal.isidentifier() else _file_name(literal)
                if "*" not in name:
                    words += (name, *name.split("."))
                elif ".so" in name or name.startswith(("lib", "_")):
                    self.patterns.setdefault(name, module)
            self._words.update(dict.fromkeys(set(words).difference(self._words), module))

    def module_naming(self, file_name: str) -> str | None:
        """A module with a string or an import that names this file, with or without its suffix."""
        return self._words.get(file_name) or self._words.get(file_name.partition(".")[0])

    def _has(self, text: str) -> bool:
        return any(text in source for source in self._texts.values())

    @cached_property
    def has_loader(self) -> bool:
        """Whether the code opens any library by its path."""
        return any(map(LOADER_WORDS.search, self._texts.values()))


def _file_name(literal: str) -> str:
    """The last part of a path, with `*` for each field of a format string."""
    has_fields = "{" in literal or "%" in literal
    return (FORMAT_FIELD.sub("*", literal) if has_fields else literal).rpartition("/")[2]
