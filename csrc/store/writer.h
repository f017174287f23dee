// Builds the stored form of modules, from nothing or on top of an earlier store.
#pragma once

#include "store/store.h"

namespace abicheck {

class StoreWriter {
 public:
  StoreWriter() : sets_(1) {}
  explicit StoreWriter(const Store& earlier);

  // Adds a module's exports and virtual tables, and returns its number.
  uint32_t add(const Module& module);

  struct Output {
    std::string index;
    std::vector<std::string> blocks;
  };

  // Encodes the modules in `order`, renumbered from 0. The bytes depend only on
  // those modules and that order, not on how they were added.
  Output finish(const std::vector<uint32_t>& order) const;

 private:
  std::vector<Linkage> modules_;
  std::vector<HolderSet> sets_;                          // the first is empty
  std::vector<std::pair<std::string, uint32_t>> names_;  // sorted, each with its set
};

}  // namespace abicheck
