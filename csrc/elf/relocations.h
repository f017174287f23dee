// Relocations: the places where the loader writes an address. They decide
// which symbols are looked up, and they are the only record of what a pointer
// in the file will point to.
#pragma once

#include "elf/image.h"

namespace abicheck {

enum class RelocationKind {
  kNothing,
  kRelative,   // the library's own base plus the addend
  kPointer,    // a symbol's address plus the addend
  kStaticTls,  // initial-exec thread-local storage
  kCall,       // a slot of the PLT
  kOther,      // looks its symbol up, if it has one
  kUnknown,    // the loader refuses the file
};

RelocationKind relocation_kind(uint16_t machine, uint32_t type);

// Calls visit(relocation, kind) for each entry of DT_RELA and DT_JMPREL.
//
// DT_RELACOUNT says how many entries at the start of DT_RELA are relative. They are most of a
// large library's, and name no symbol, so a caller that wants only symbols can skip them.
template <typename Visit>
void for_each_relocation(const File& file, const ElfImage& image, Visit visit,
                         bool skip_relative = false) {
  for (auto [tag, size_tag] : {std::pair(DT_RELA, DT_RELASZ), std::pair(DT_JMPREL, DT_PLTRELSZ)}) {
    Region table = image.sized_table(file, tag, size_tag, "relocation table");
    uint32_t last_type = 0;
    RelocationKind kind = RelocationKind::kNothing;
    uint64_t first = skip_relative && tag == DT_RELA ? image.value(DT_RELACOUNT).value_or(0) : 0;
    for (uint64_t i = first; i < table->size() / sizeof(Elf64_Rela); ++i) {
      auto relocation = table->item<Elf64_Rela>(i);
      if (auto type = static_cast<uint32_t>(ELF64_R_TYPE(relocation.r_info)); type != last_type) {
        kind = relocation_kind(image.header().e_machine, last_type = type);
      }
      visit(relocation, kind);
    }
    table.require_intact();
  }
}

// The addresses in DT_RELR, where each word holds its own addend.
std::vector<uint64_t> packed_relocations(const File& file, const ElfImage& image);

}  // namespace abicheck
