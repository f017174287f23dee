#include "elf/constants.h"

namespace abicheck {
namespace {

// A range is mapped one window at a time, so that a large one adds little to resident memory.
constexpr uint64_t kWindow = 4 << 20;
constexpr uint64_t kOverlap = 4096;  // Longer than any text that is sought.

using Range = std::pair<uint64_t, uint64_t>;  // offset and size

// `.rodata` is a small part of a large library, but only the section headers say where it is.
std::optional<Range> rodata(const File& file, const Elf64_Ehdr& header) {
  try {
    Region sections = file.read(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr), "sections");
    auto table = sections->item<Elf64_Shdr>(header.e_shstrndx);
    Region names = file.read(table.sh_offset, table.sh_size, "section names");
    for (size_t i = 0; i < header.e_shnum; ++i) {
      auto section = sections->item<Elf64_Shdr>(i);
      bool is_in_file =
          section.sh_offset <= file.size() && section.sh_size <= file.size() - section.sh_offset;
      if (is_in_file && names->string(section.sh_name) == ".rodata")
        return Range(section.sh_offset, section.sh_size);
    }
  } catch (const Damaged&) {
    // A library with junk in its sections loads all the same.
  }
  return std::nullopt;
}

}  // namespace

std::vector<bool> find_constants(const File& file, const ElfImage& image,
                                 const std::vector<std::string>& texts) {
  auto [start, size] = rodata(file, image.header()).value_or(Range(0, file.size()));
  std::vector<bool> found(texts.size());
  for (uint64_t done = 0; done < size; done += kWindow) {
    Region window = file.read(start + done, std::min(size - done, kWindow + kOverlap), "constants");
    std::string_view data = window->slice(0, window->size());
    for (size_t i = 0; i < texts.size(); ++i) {
      found[i] = found[i] || memmem(data.data(), data.size(), texts[i].data(), texts[i].size());
    }
    window.require_intact();
  }
  return found;
}

}  // namespace abicheck
