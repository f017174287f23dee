#include "store/writer.h"

#include <map>

namespace abicheck {
namespace {

// Larger blocks pack better, and smaller ones make a single lookup cheaper.
constexpr size_t kBlockSize = 256 << 10;

using Exports = std::vector<std::pair<std::string, VersionTag>>;

Exports sorted_entries(const Module& module) {
  Exports entries;
  module.for_each_export([&](std::string_view name, VersionTag version) {
    if (name.empty()) return;
    entries.emplace_back(name, version);
    if (!starts_with(name, "_ZTV")) return;
    if (std::optional<Slots> slots = module.vtable(name)) {
      entries.emplace_back(vtable_entry(name, *slots), kNoVersion);
    }
  });
  module.require_intact();
  std::sort(entries.begin(), entries.end());
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  return entries;
}

}  // namespace

StoreWriter::StoreWriter(const Store& earlier) : modules_(earlier.index().modules), sets_(1) {
  sets_.insert(sets_.end(), earlier.index().sets.begin(), earlier.index().sets.end());
  earlier.scan("", [&](const std::string& name, uint32_t set) {
    names_.emplace_back(name, set + 1);
    return true;
  });
}

uint32_t StoreWriter::add(const Module& module) {
  Exports entries = sorted_entries(module);
  auto number = static_cast<uint32_t>(modules_.size());
  modules_.push_back(module.linkage());

  std::map<std::pair<uint32_t, VersionTag>, uint32_t> grown;
  auto grow = [&](uint32_t set, VersionTag version) {
    auto [entry, fresh] = grown.try_emplace({set, version}, static_cast<uint32_t>(sets_.size()));
    if (fresh) {
      HolderSet larger = sets_[set];
      larger.push_back({number, version});
      sets_.push_back(std::move(larger));
    }
    return entry->second;
  };

  decltype(names_) merged;
  merged.reserve(names_.size() + entries.size());
  auto old = names_.begin();
  for (auto& [name, version] : entries) {
    while (old != names_.end() && old->first <= name) merged.push_back(std::move(*old++));
    if (merged.empty() || merged.back().first != name) merged.emplace_back(std::move(name), 0);
    merged.back().second = grow(merged.back().second, version);
  }
  merged.insert(merged.end(), std::make_move_iterator(old), std::make_move_iterator(names_.end()));
  names_ = std::move(merged);
  return number;
}

StoreWriter::Output StoreWriter::finish(const std::vector<uint32_t>& order) const {
  StoreIndex index;
  std::map<uint32_t, uint32_t> renumbered;
  for (uint32_t number : order) {
    renumbered[number] = static_cast<uint32_t>(index.modules.size());
    index.modules.push_back(modules_.at(number));
  }

  // Sets are numbered in order of first use; kUnused marks one with no module left.
  constexpr uint32_t kUnused = UINT32_MAX;
  std::map<HolderSet, uint32_t> numbers;
  std::vector<std::optional<uint32_t>> translated(sets_.size());
  auto translate = [&](uint32_t old) {
    HolderSet set;
    for (Holder holder : sets_[old]) {
      auto kept = renumbered.find(holder.module);
      if (kept != renumbered.end()) set.push_back({kept->second, holder.version});
    }
    if (set.empty()) return kUnused;
    std::sort(set.begin(), set.end());
    auto [entry, fresh] = numbers.try_emplace(set, static_cast<uint32_t>(index.sets.size()));
    if (fresh) index.sets.push_back(std::move(set));
    return entry->second;
  };

  Output output;
  std::string_view previous;
  for (const auto& [name, old] : names_) {
    if (!translated[old]) translated[old] = translate(old);
    if (*translated[old] == kUnused) continue;
    if (output.blocks.empty() || output.blocks.back().size() >= kBlockSize) {
      output.blocks.emplace_back();
      index.first_names.push_back(name);
      previous = {};
    }
    encode_entry(output.blocks.back(), std::exchange(previous, name), name, *translated[old]);
  }
  output.index = encode_index(index);
  return output;
}

}  // namespace abicheck
