// The dynamic symbol table, searched through the file's own hash table.
//
// The loader never scans symbols, and neither do we: a definition that the hash
// table does not lead to does not exist.
//
// A GNU table is a header, a Bloom filter, buckets and chains. Two bits of the
// filter reject most absent names at once. A bucket holds the index of the first
// symbol with that hash modulo the bucket count. Symbols are sorted by bucket,
// and the chain holds each one's hash, with the low bit marking a bucket's last.
//
// A SysV table is two counts, buckets and chains. Its chain entry is the index
// of the next symbol in the bucket, so a damaged one can loop.
#pragma once

#include <functional>

#include "elf/image.h"
#include "resolve/module.h"

namespace abicheck {

class SymbolTable {
 public:
  SymbolTable(const File& file, const ElfImage& image);

  const Bytes& strings() const { return *strings_; }
  uint64_t capacity() const { return symbols_->size() / sizeof(Elf64_Sym); }
  Elf64_Sym symbol(uint64_t index) const { return symbols_->item<Elf64_Sym>(index); }
  std::string_view name(const Elf64_Sym& symbol) const { return strings_->string(symbol.st_name); }
  VersionTag version(uint64_t index) const;

  // Symbols are in hash order and their names are not, so each name is a cache miss
  // unless it is asked for this many symbols ahead.
  static constexpr uint64_t kReadAhead = 12;
  void prefetch_name(uint64_t index) const { strings_->prefetch(symbol(index).st_name); }

  // Enough for every name to be read several times over.
  TextBudget budget() const { return TextBudget(8 * strings_->size() + (32 << 20)); }

  std::optional<Elf64_Sym> find(const Reference& reference, const VersionMatcher& matcher) const;
  // Visits one of several equal parts of the table, so that threads can share it.
  void for_each_definition(const std::function<void(uint32_t, std::string_view)>& visit,
                           uint64_t part = 0, uint64_t parts = 1) const;
  void require_intact() const;

 private:
  template <typename Accept>
  void walk_gnu_chain(uint32_t hash, Accept accept) const;
  template <typename Accept>
  void walk_sysv_chain(std::string_view name, Accept accept) const;
  std::pair<uint64_t, uint64_t> hashed_range() const;

  Region strings_, symbols_, versions_, hashes_;
  bool gnu_ = false;
  uint32_t bucket_count_ = 0;
  uint32_t first_hashed_ = 0;  // GNU
  uint32_t bloom_words_ = 0;   // GNU
  uint32_t bloom_shift_ = 0;   // GNU
  uint32_t chain_count_ = 0;   // SysV
  uint64_t buckets_at_ = 0;
  uint64_t chains_at_ = 0;
};

// Whether references to this symbol never leave its own library.
bool binds_locally(const Elf64_Sym& symbol);

}  // namespace abicheck
