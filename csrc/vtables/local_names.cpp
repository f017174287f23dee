#include "vtables/local_names.h"

#include <unordered_set>

#include "names/mangling.h"

namespace abicheck {
namespace {

void read_names(const Bytes& symbols, const Bytes& strings, LocalNames& names) {
  std::unordered_set<uint64_t> folded;
  TextBudget budget(64 << 20);
  for (uint64_t i = 0; i < symbols.size() / sizeof(Elf64_Sym); ++i) {
    auto symbol = symbols.item<Elf64_Sym>(i);
    auto wanted = names.find(symbol.st_value);
    if (wanted == names.end() || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    std::string_view name = budget.spend(strings.string(symbol.st_name));
    if (wanted->second.empty()) {
      wanted->second = name;
    } else if (outline(budget.spend(wanted->second)).leaf != outline(name).leaf) {
      folded.insert(symbol.st_value);
    }
  }
  for (uint64_t address : folded) names[address].clear();
}

}  // namespace

void read_local_names(const File& file, const ElfImage& image, LocalNames& names) {
  const Elf64_Ehdr& header = image.header();
  try {
    Region sections = file.read(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr), "sections");
    for (size_t i = 0; i < header.e_shnum; ++i) {
      auto symbols = sections->item<Elf64_Shdr>(i);
      if (symbols.sh_type != SHT_SYMTAB) continue;
      auto strings = sections->item<Elf64_Shdr>(symbols.sh_link);
      return read_names(*file.read(symbols.sh_offset, symbols.sh_size, "local symbols"),
                        *file.read(strings.sh_offset, strings.sh_size, "local names"), names);
    }
  } catch (const Damaged&) {
    // A library with junk in its sections loads all the same.
  }
}

}  // namespace abicheck
