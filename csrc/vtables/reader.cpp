#include "vtables/reader.h"

#include <map>
#include <unordered_map>

#include "elf/relocations.h"

namespace abicheck {
namespace {

constexpr uint64_t kWord = 8;
constexpr size_t kMostBases = 64;
constexpr std::string_view kOneBase = "_ZTVN10__cxxabiv120__si_class_type_infoE";
constexpr std::string_view kSeveralBases = "_ZTVN10__cxxabiv121__vmi_class_type_infoE";

using Cursor = std::vector<Pointer>::const_iterator;

bool by_address(const Pointer& a, const Pointer& b) { return a.at < b.at; }

// The words of a library's data as the file holds them.
class Words {
 public:
  Words(const File& file, const ElfImage& image) : file_(file), image_(image) {}

  // Nothing where the file has no such word.
  std::optional<uint64_t> at(uint64_t address) {
    const Elf64_Phdr* segment = image_.segment_at(address);
    if (!segment || segment->p_filesz - (address - segment->p_vaddr) < kWord) return std::nullopt;
    auto [entry, fresh] = segments_.try_emplace(segment);
    if (fresh) entry->second = image_.read(file_, segment->p_vaddr, segment->p_filesz, "data");
    return entry->second->at<uint64_t>(address - segment->p_vaddr);
  }

 private:
  const File& file_;
  const ElfImage& image_;
  std::map<const Elf64_Phdr*, Region> segments_;
};

// What pointers point to.
class Targets {
 public:
  Targets(const std::vector<Pointer>& pointers, const ElfImage& image, const SymbolTable& symbols)
      : pointers_(pointers), image_(image), symbols_(symbols) {}

  Cursor from(uint64_t address) const {
    return std::lower_bound(pointers_.begin(), pointers_.end(), Pointer{address, 0, 0}, by_address);
  }

  const Pointer* at(uint64_t address) const {
    Cursor found = from(address);
    return found != pointers_.end() && found->at == address ? &*found : nullptr;
  }

  std::string_view name(const Pointer& pointer) const {
    return pointer.symbol ? symbols_.name(symbols_.symbol(pointer.symbol)) : std::string_view();
  }

  // Nothing for a symbol of another library.
  std::optional<uint64_t> address(const Pointer& pointer) const {
    if (!pointer.symbol) return pointer.addend;
    Elf64_Sym symbol = symbols_.symbol(pointer.symbol);
    if (symbol.st_shndx == SHN_UNDEF) return std::nullopt;
    return symbol.st_value + pointer.addend;
  }

  bool is_code(const Pointer& pointer) const {
    std::string_view symbol = name(pointer);
    if (starts_with(symbol, "_ZT") && symbol.find_first_of("hvc", 3) != 3) return false;  // Thunks.
    std::optional<uint64_t> target = address(pointer);
    const Elf64_Phdr* segment = target ? image_.segment_at(*target) : nullptr;
    return !target || (segment && segment->p_flags & PF_X);
  }

 private:
  const std::vector<Pointer>& pointers_;
  const ElfImage& image_;
  const SymbolTable& symbols_;
};

class DerivedTableReader {
 public:
  DerivedTableReader(const File& file, const ElfImage& image, const SymbolTable& symbols)
      : pointers_(read_pointers(file, image)),
        targets_(pointers_, image, symbols),
        words_(file, image),
        symbols_(symbols),
        budget_(symbols.budget()) {}

  std::vector<DerivedTable> read() {
    find_classes();
    std::vector<DerivedTable> tables;
    if (classes_.empty()) return tables;
    find_exported_tables();
    for (size_t i = 0; i < pointers_.size(); ++i) {
      const Pointer& pointer = pointers_[i];
      // A table's typeinfo follows an offset, and most pointers follow another pointer.
      if (i > 0 && pointers_[i - 1].at == pointer.at - kWord) continue;
      std::optional<uint64_t> typeinfo = targets_.address(pointer);
      auto found = typeinfo ? classes_.find(*typeinfo) : classes_.end();
      if (found == classes_.end()) continue;
      std::optional<uint64_t> to_top = words_.at(pointer.at - kWord);
      if (!to_top || is_base_entry(pointer.at)) continue;
      DerivedTable table{copy(targets_.name(pointer)), found->second.name_at, {}, {}, false, {}};
      size_t visits = 0;
      collect_bases(found->second, 0 - *to_top, table.bases, visits);
      if (!table.bases.empty()) read_slots(pointer.at + kWord, table);
      if (!table.slots.empty()) tables.push_back(std::move(table));
    }
    return tables;
  }

 private:
  struct Class {
    uint64_t name_at = 0;
    std::vector<std::pair<const Pointer*, uint64_t>> bases;  // with each one's offset
  };

  std::string copy(std::string_view text) { return std::string(budget_.spend(text)); }

  bool is_base_entry(uint64_t address) const {
    return std::binary_search(base_entries_.begin(), base_entries_.end(), address);
  }

  void find_classes() {
    std::unordered_map<uint32_t, std::string_view> names;
    for (const Pointer& pointer : pointers_) {
      if (!pointer.symbol || pointer.addend != 2 * kWord) continue;
      auto [kind, fresh] = names.try_emplace(pointer.symbol);
      if (fresh) kind->second = budget_.spend(targets_.name(pointer));
      if (kind->second != kOneBase && kind->second != kSeveralBases) continue;
      Class& found = classes_[pointer.at];
      if (const Pointer* name = targets_.at(pointer.at + kWord)) {
        found.name_at = targets_.address(*name).value_or(0);
      }
      if (kind->second == kOneBase) {
        add_base(found, pointer.at + 2 * kWord, 0);
        continue;
      }
      uint64_t count = words_.at(pointer.at + 2 * kWord).value_or(0) >> 32;
      for (uint64_t i = 0; i < std::min<uint64_t>(count, kMostBases); ++i) {
        uint64_t entry = pointer.at + (3 + 2 * i) * kWord;
        add_base(found, entry, words_.at(entry + kWord).value_or(1));
      }
    }
    std::sort(base_entries_.begin(), base_entries_.end());
  }

  void find_exported_tables() {
    symbols_.for_each_definition([&](uint32_t index, std::string_view name) {
      Elf64_Sym symbol = symbols_.symbol(index);
      if (starts_with(name, "_ZTV"))
        exported_tables_[symbol.st_value] = symbol.st_value + symbol.st_size;
    });
  }

  // The low bit of `offset_flags` marks a virtual base, whose place is not fixed.
  void add_base(Class& derived, uint64_t entry, uint64_t offset_flags) {
    base_entries_.push_back(entry);
    const Pointer* base = targets_.at(entry);
    if (base && !(offset_flags & 1)) derived.bases.emplace_back(base, offset_flags >> 8);
  }

  void collect_bases(const Class& derived, uint64_t offset, std::vector<BaseClass>& bases,
                     size_t& visits) {
    for (auto [base, base_offset] : derived.bases) {
      if (base_offset > offset || ++visits > kMostBases) continue;
      std::optional<uint64_t> own = targets_.address(*base);
      if (base_offset == offset && base->symbol &&
          (!own || ELF64_ST_BIND(symbols_.symbol(base->symbol).st_info) == STB_WEAK)) {
        bases.push_back({copy(targets_.name(*base)), !own});
      }
      if (auto next = own ? classes_.find(*own) : classes_.end(); next != classes_.end()) {
        collect_bases(next->second, offset - base_offset, bases, visits);
      }
    }
  }

  // The end of the exported virtual table that holds this address, if one does.
  std::optional<uint64_t> end_of_symbol(uint64_t address) const {
    auto after = exported_tables_.upper_bound(address);
    if (after == exported_tables_.begin() || std::prev(after)->second < address)
      return std::nullopt;
    return std::prev(after)->second;
  }

  // An exported table's symbol gives its length. Any other ends at the first word that is
  // neither code nor null; GCC leaves the two destructor slots of an abstract class null.
  void read_slots(uint64_t address, DerivedTable& table) {
    Slots& slots = table.slots;
    size_t filled = 0;
    bool abstract = false;
    uint64_t end = end_of_symbol(address).value_or(UINT64_MAX);
    table.has_exact_length = end != UINT64_MAX;
    for (; address < end && slots.size() < kMostSlots && slots.size() - filled < 3;
         address += kWord) {
      const Pointer* pointer = targets_.at(address);
      if (pointer ? !targets_.is_code(*pointer) : words_.at(address) != 0u) break;
      if (pointer && !pointer->symbol) table.unnamed.emplace_back(slots.size(), pointer->addend);
      slots.push_back(copy(pointer ? targets_.name(*pointer) : ""));
      if (pointer) filled = slots.size();
      abstract |= slots.back() == "__cxa_pure_virtual";
    }
    slots.resize(abstract ? std::min(slots.size(), filled + 2) : filled);
  }

  std::vector<Pointer> pointers_;
  Targets targets_;
  Words words_;
  const SymbolTable& symbols_;
  TextBudget budget_;
  std::unordered_map<uint64_t, Class> classes_;  // by the address of the typeinfo
  std::vector<uint64_t> base_entries_;
  std::map<uint64_t, uint64_t> exported_tables_;  // the end of each, by its start
};

}  // namespace

std::vector<Pointer> read_pointers(const File& file, const ElfImage& image) {
  std::vector<Pointer> pointers;
  Words words(file, image);
  for (uint64_t at : packed_relocations(file, image)) {
    pointers.push_back({at, words.at(at).value_or(0), 0});
  }
  for_each_relocation(file, image, [&](const Elf64_Rela& relocation, RelocationKind kind) {
    if (kind != RelocationKind::kRelative && kind != RelocationKind::kPointer) return;
    pointers.push_back({relocation.r_offset, static_cast<uint64_t>(relocation.r_addend),
                        static_cast<uint32_t>(ELF64_R_SYM(relocation.r_info))});
  });
  // Linkers put the relative relocations first, in order, and they are most of them.
  auto unsorted = std::is_sorted_until(pointers.begin(), pointers.end(), by_address);
  std::sort(unsorted, pointers.end(), [](auto& a, auto& b) { return a.at < b.at; });
  std::inplace_merge(pointers.begin(), unsorted, pointers.end(), by_address);
  return pointers;
}

std::optional<Slots> read_exported_table(const std::vector<Pointer>& pointers,
                                         const ElfImage& image, const SymbolTable& symbols,
                                         const Elf64_Sym& table) {
  Targets targets(pointers, image, symbols);
  // Offsets come first, so the symbol's first pointer is the one to the typeinfo.
  Cursor cursor = targets.from(table.st_value);
  if (cursor == pointers.end() || cursor->at - table.st_value >= table.st_size) return std::nullopt;
  if (targets.is_code(*cursor)) return std::nullopt;  // Built without RTTI.
  uint64_t first = cursor->at + kWord;
  uint64_t count = (table.st_size - (cursor->at - table.st_value) - 1) / kWord;
  Slots slots(std::min<uint64_t>(count, kMostSlots));
  TextBudget budget = symbols.budget();
  size_t filled = 0;
  for (++cursor; cursor != pointers.end() && (cursor->at - first) / kWord < slots.size();
       ++cursor) {
    if (!targets.is_code(*cursor)) {  // The table of a second base starts here.
      slots.resize(filled);
      break;
    }
    filled = (cursor->at - first) / kWord + 1;
    slots[filled - 1] = budget.spend(targets.name(*cursor));
  }
  return slots;
}

std::vector<DerivedTable> read_derived_tables(const File& file, const ElfImage& image,
                                              const SymbolTable& symbols) {
  return DerivedTableReader(file, image, symbols).read();
}

std::string read_class_name(const File& file, const ElfImage& image, uint64_t address) {
  const Elf64_Phdr* segment = image.segment_at(address);
  if (!segment) return "";
  uint64_t size = std::min<uint64_t>(segment->p_filesz - (address - segment->p_vaddr), 4096);
  Region region = image.read(file, address, size, "class name");
  std::string_view name = region->slice(0, size);
  if (starts_with(name, "*")) name.remove_prefix(1);  // GCC's mark of a local class.
  return "_ZTI" + std::string(name.substr(0, name.find('\0')));
}

}  // namespace abicheck
