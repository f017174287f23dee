// The stored form of modules, shared by snapshots and the release catalog.
// docs/reference/stored-formats.md specifies it. Format 1 is released: never change its meaning.
//
// All modules share one sorted table of names. Each name points to a *holder
// set*: the modules that export it, each with its version tag. A new patch
// release therefore adds a member to some sets and almost no names. The table is
// cut into blocks that are compressed one by one, so a lookup unpacks only one.
//
// A virtual table is an entry of the same table: a NUL, its `_ZTV` symbol, and
// a NUL before each slot's symbol.
#pragma once

#include <string>
#include <utility>

#include "io/bytes.h"
#include "resolve/module.h"

namespace abicheck {

struct Holder {
  uint32_t module;
  VersionTag version;

  bool operator<(const Holder& other) const {
    return std::pair(module, version) < std::pair(other.module, other.version);
  }
};
using HolderSet = std::vector<Holder>;  // sorted

// Everything but the blocks.
struct StoreIndex {
  std::vector<Linkage> modules;
  std::vector<HolderSet> sets;
  std::vector<std::string> first_names;  // of each block
};

std::string encode_index(const StoreIndex& index);
StoreIndex decode_index(std::string_view data);

// Appends an entry: what it shares with the previous name, the rest, and its set.
void encode_entry(std::string& block, std::string_view previous, std::string_view name,
                  uint32_t set);

// Reads a block's entries in order.
class BlockCursor {
 public:
  // Starts at `offset`, where the previous entry was `previous`.
  BlockCursor(std::string_view block, size_t offset = 0, std::string_view previous = {})
      : block_(block, "name table"), offset_(offset), name_(previous) {}

  bool next();
  const std::string& name() const { return name_; }
  uint32_t set() const { return set_; }
  size_t offset() const { return offset_; }

 private:
  Bytes block_;
  size_t offset_;
  std::string name_;
  uint32_t set_ = 0;
};

inline bool is_vtable_entry(std::string_view entry) { return !entry.empty() && entry[0] == '\0'; }
std::string vtable_entry(std::string_view symbol, const Slots& slots);

// The slots of an entry, if it is the table of `symbol`.
std::optional<Slots> slots_of_entry(std::string_view entry, std::string_view symbol);

}  // namespace abicheck
