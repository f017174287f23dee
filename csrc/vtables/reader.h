// Reads C++ virtual tables out of a library that has not been loaded.
//
// In the Itanium ABI a virtual table is a run of words:
//
//     offset to top | pointer to typeinfo | slot 0 | slot 1 | ...
//
// and a class's typeinfo is another:
//
//     pointer into the vtable of __si_class_type_info | pointer to name | pointer to base
//
// (__vmi_class_type_info has flags, a count and several bases with offsets).
// On disk those pointers are blank, and a relocation says what each will hold.
// Op classes mostly sit in anonymous namespaces and have no symbol, so they are
// found from the relocations alone: a word that points into one of those two
// vtables starts a typeinfo, and a word that points to a typeinfo and is
// followed by pointers to code starts a virtual table.
#pragma once

#include "elf/symbols.h"

namespace abicheck {

// A word that the loader fills with a symbol's address, or the base's, plus an addend.
struct Pointer {
  uint64_t at;
  uint64_t addend;
  uint32_t symbol;
};

struct BaseClass {
  std::string typeinfo_symbol;
  bool imported;  // else the library has a weak copy, as it has of a header-only class
};

struct DerivedTable {
  std::string typeinfo_symbol;   // of the class itself, where it has one
  uint64_t name_at;              // else its name is read from here
  std::vector<BaseClass> bases;  // those whose table this one extends, nearest first
  Slots slots;
  bool has_exact_length = false;  // else the last slots may belong to the next object
  std::vector<std::pair<size_t, uint64_t>> unnamed;  // slots that hold a private function's address
};

// Sorted by address.
std::vector<Pointer> read_pointers(const File& file, const ElfImage& image);

std::optional<Slots> read_exported_table(const std::vector<Pointer>& pointers,
                                         const ElfImage& image, const SymbolTable& symbols,
                                         const Elf64_Sym& table);

std::vector<DerivedTable> read_derived_tables(const File& file, const ElfImage& image,
                                              const SymbolTable& symbols);

// The name string of a typeinfo, spelled as a `_ZTI` symbol.
std::string read_class_name(const File& file, const ElfImage& image, uint64_t address);

}  // namespace abicheck
