"""The C++ core against pyelftools, on this machine's real libraries."""

import pytest
from elftools.elf.elffile import ELFFile

from abicheck_ops import _core
from abicheck_ops.files.root import Root

SONAMES = ["libc.so.6", "libm.so.6", "libstdc++.so.6", "libgcc_s.so.1"]


@pytest.fixture(params=[*SONAMES, "the core itself"])
def library(request):
    paths = Root({}).loader.cached_paths(request.param)
    if request.param not in SONAMES:
        paths = [_core.__file__]
    assert paths, f"ld.so.cache has no {request.param}"
    opened = ((path, _core.ElfFiles().open(path)) for path in paths)
    path, module = next(each for each in opened if isinstance(each[1], _core.Module))
    with open(path, "rb") as file:
        yield module, ELFFile(file)


def symbols(elf):
    return list(elf.get_section_by_name(".dynsym").iter_symbols())


def test_linkage(library):
    module, elf = library
    tags = list(elf.get_section_by_name(".dynamic").iter_tags())
    assert module.needed == [tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"]
    assert module.soname == "".join(tag.soname for tag in tags if tag["d_tag"] == "DT_SONAME")
    needs = elf.get_section_by_name(".gnu.version_r").iter_versions()
    assert [(need.library, need.version) for need in module.needed_versions] == [
        (file.name, node.name) for file, nodes in needs for node in nodes
    ]
    definitions = elf.get_section_by_name(".gnu.version_d")
    assert module.defined_versions == [
        next(names).name for _, names in (definitions.iter_versions() if definitions else ())
    ]


def test_exports(library):
    module, elf = library
    expected = [
        symbol.name
        for symbol in symbols(elf)
        if symbol["st_shndx"] != "SHN_UNDEF" and symbol["st_info"]["bind"] != "STB_LOCAL"
    ]
    assert module.exports() == expected


def test_lookup_finds_each_default_version_and_nothing_else(library):
    module, elf = library
    versions = [each["ndx"] for each in elf.get_section_by_name(".gnu.version").iter_symbols()]
    defined = [
        symbol.name
        for symbol, version in zip(symbols(elf), versions)
        if symbol["st_shndx"] != "SHN_UNDEF" and not (isinstance(version, int) and version >> 15)
    ]
    assert set(_core.first_definers([module], defined)) == {0}
    assert set(_core.first_definers([module], [f"{name}_x1" for name in defined])) == {None}


def test_imports(library):
    module, elf = library
    table = symbols(elf)
    used = {
        relocation["r_info_sym"]
        for section in elf.iter_sections("SHT_RELA")
        for relocation in section.iter_relocations()
    }
    expected = {
        table[index].name
        for index in used - {0}
        if table[index]["st_shndx"] == "SHN_UNDEF" and table[index]["st_info"]["bind"] != "STB_WEAK"
    }
    (binding,) = _core.bind_all([([], [module])], True)
    assert {name for _, name, _ in binding.missing} == expected
