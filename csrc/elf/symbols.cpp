#include "elf/symbols.h"

namespace abicheck {
namespace {

constexpr uint64_t kGnuHeaderSize = 16;
constexpr uint64_t kSysvHeaderSize = 8;
constexpr uint64_t kLongestChain = 1 << 16;  // Linkers aim for chains of a few symbols.

uint32_t sysv_hash(std::string_view name) {
  uint32_t hash = 0;
  for (char c : name) {
    hash = (hash << 4) + static_cast<unsigned char>(c);
    hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
  }
  return hash;
}

bool is_definition(const Elf64_Sym& symbol) {
  constexpr unsigned kTypes = 1 << STT_NOTYPE | 1 << STT_OBJECT | 1 << STT_FUNC | 1 << STT_COMMON |
                              1 << STT_TLS | 1 << STT_GNU_IFUNC;
  constexpr unsigned kBindings = 1 << STB_GLOBAL | 1 << STB_WEAK | 1 << STB_GNU_UNIQUE;
  unsigned type = ELF64_ST_TYPE(symbol.st_info);
  if (symbol.st_shndx == SHN_UNDEF || binds_locally(symbol)) return false;
  if (symbol.st_value == 0 && symbol.st_shndx != SHN_ABS && type != STT_TLS) return false;
  return (kTypes >> type & 1) && (kBindings >> ELF64_ST_BIND(symbol.st_info) & 1);
}

}  // namespace

bool binds_locally(const Elf64_Sym& symbol) {
  unsigned visibility = ELF64_ST_VISIBILITY(symbol.st_other);
  return ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || visibility == STV_HIDDEN ||
         visibility == STV_INTERNAL;
}

SymbolTable::SymbolTable(const File& file, const ElfImage& image)
    : strings_(image.sized_table(file, DT_STRTAB, DT_STRSZ, "string table")),
      symbols_(image.table(file, DT_SYMTAB, "symbol table")),
      versions_(image.table(file, DT_VERSYM, "symbol version table")),
      gnu_(image.value(DT_GNU_HASH).has_value()) {
  if (!image.value(DT_STRTAB) || !image.value(DT_SYMTAB)) {
    throw Damaged("its dynamic section names no symbol table");
  }
  hashes_ = image.table(file, gnu_ ? DT_GNU_HASH : DT_HASH, "hash table");
  if (hashes_->size() == 0) return;
  bucket_count_ = hashes_->item<uint32_t>(0);
  if (bucket_count_ == 0) return;
  if (gnu_) {
    first_hashed_ = hashes_->item<uint32_t>(1);
    bloom_words_ = hashes_->item<uint32_t>(2);
    bloom_shift_ = hashes_->item<uint32_t>(3) % 32;
    if (bloom_words_ == 0 || bloom_words_ & (bloom_words_ - 1)) hashes_->fail("is invalid");
    buckets_at_ = kGnuHeaderSize + uint64_t{bloom_words_} * sizeof(uint64_t);
  } else {
    chain_count_ = hashes_->item<uint32_t>(1);
    buckets_at_ = kSysvHeaderSize;
  }
  chains_at_ = buckets_at_ + uint64_t{bucket_count_} * sizeof(uint32_t);
  hashes_->slice(0, chains_at_);
}

VersionTag SymbolTable::version(uint64_t index) const {
  return versions_->size() ? versions_->item<VersionTag>(index) : kNoVersion;
}

template <typename Accept>
void SymbolTable::walk_gnu_chain(uint32_t hash, Accept accept) const {
  auto word = hashes_->item<uint64_t>(hash / 64 & (bloom_words_ - 1), kGnuHeaderSize);
  if (!(word >> hash % 64 & word >> (hash >> bloom_shift_) % 64 & 1)) return;
  uint64_t first = hashes_->item<uint32_t>(hash % bucket_count_, buckets_at_);
  if (first == 0) return;
  for (uint64_t index = first; index < first + kLongestChain; ++index) {
    auto entry = hashes_->item<uint32_t>(index - first_hashed_, chains_at_);
    if (((entry ^ hash) >> 1 == 0 && accept(index)) || entry & 1) return;
  }
  hashes_->fail("has a chain of over 65,536 symbols, which is abicheck's limit");
}

template <typename Accept>
void SymbolTable::walk_sysv_chain(std::string_view name, Accept accept) const {
  auto index = hashes_->item<uint32_t>(sysv_hash(name) % bucket_count_, buckets_at_);
  for (uint64_t steps = 0; index != STN_UNDEF && !accept(index); ++steps) {
    if (steps == kLongestChain) {
      hashes_->fail("has a chain that loops, or passes abicheck's limit of 65,536 symbols");
    }
    index = hashes_->item<uint32_t>(index, chains_at_);
  }
}

std::optional<Elf64_Sym> SymbolTable::find(const Reference& reference,
                                           const VersionMatcher& matcher) const {
  std::optional<Elf64_Sym> found;
  auto accept = [&](uint64_t index) {
    Elf64_Sym entry = symbol(index);
    if (is_definition(entry) && name(entry) == reference.name && matcher.accepts(version(index))) {
      found = entry;
    }
    return found.has_value();
  };
  if (bucket_count_ == 0) return found;
  gnu_ ? walk_gnu_chain(reference.hash, accept) : walk_sysv_chain(reference.name, accept);
  return found;
}

std::pair<uint64_t, uint64_t> SymbolTable::hashed_range() const {
  if (!gnu_) return {0, chain_count_};
  uint64_t last = 0;
  for (uint64_t bucket = 0; bucket < bucket_count_; ++bucket) {
    last = std::max<uint64_t>(last, hashes_->item<uint32_t>(bucket, buckets_at_));
  }
  if (last == 0) return {0, 0};
  while (!(hashes_->item<uint32_t>(last - first_hashed_, chains_at_) & 1)) ++last;
  return {first_hashed_, last + 1};
}

void SymbolTable::for_each_definition(const std::function<void(uint32_t, std::string_view)>& visit,
                                      uint64_t part, uint64_t parts) const {
  TextBudget text = budget();
  auto [first, end] = hashed_range();
  uint64_t share = (end - first) / parts + 1;
  first += part * share;
  end = std::min(end, first + share);
  for (uint64_t index = first; index < end; ++index) {
    if (index + kReadAhead < end) prefetch_name(index + kReadAhead);
    Elf64_Sym entry = symbol(index);
    if (is_definition(entry)) visit(static_cast<uint32_t>(index), text.spend(name(entry)));
  }
}

void SymbolTable::require_intact() const {
  for (const Region* region : {&strings_, &symbols_, &versions_, &hashes_}) {
    region->require_intact();
  }
}

}  // namespace abicheck
