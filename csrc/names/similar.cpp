#include "names/similar.h"

#include <functional>
#include <numeric>

#include "names/mangling.h"

namespace abicheck {

size_t similarity_group(std::string_view symbol) {
  std::string_view outer = outer_namespace(symbol);
  for (size_t i = 0; i < std::size(kSeparateNamespaces); ++i) {
    if (outer == kSeparateNamespaces[i]) return i + 1;
  }
  return 0;
}

uint32_t similarity_key(std::string_view symbol) {
  NameOutline name = outline(symbol);
  // abseil versions its C functions by suffix: AbslInternalSpinLockWake_lts_20220623.
  std::string_view leaf = name.leaf.substr(0, name.leaf.find("_lts_"));
  // A lower-case owner may be a namespace, which can change, unless the leaf needs a class.
  bool is_class = leaf.size() <= 2 || (!name.owner.empty() && name.owner[0] <= 'Z');
  size_t key = 0;
  for (std::string_view part : {name.special, is_class ? name.owner : "", leaf, name.argument}) {
    key = key * 31 + std::hash<std::string_view>()(part);
  }
  return static_cast<uint32_t>(key ^ key >> 32);
}

SimilarityIndex::SimilarityIndex(const Entries& entries)
    : entries_(entries.size()), starts_(entries.size() / 4 + 2) {
  size_t buckets = starts_.size() - 1;
  for (const auto& entry : entries) ++starts_[entry.first % buckets];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    entries_[--starts_[entry->first % buckets]] = *entry;
  }
}

std::vector<uint32_t> SimilarityIndex::find(uint32_t key) const {
  std::vector<uint32_t> found;
  size_t bucket = key % (starts_.size() - 1);
  for (size_t i = starts_[bucket]; i < starts_[bucket + 1]; ++i) {
    if (entries_[i].first == key) found.push_back(entries_[i].second);
  }
  return found;
}

}  // namespace abicheck
