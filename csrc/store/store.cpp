#include "store/store.h"

#include <cstring>

namespace abicheck {
namespace {

constexpr size_t kLandmarkSpacing = 16;
constexpr unsigned kEntryBits = 18;  // A name's number is its block, then its place in the block.
constexpr uint64_t kMostMemory = uint64_t{1} << 30;
constexpr uint64_t kMostBlockText = 256 << 20;

// Whether every name from `first` up to `next` is a vtable or in some other similarity group.
bool can_skip(std::string_view first, std::string_view next, size_t group) {
  auto split = std::mismatch(first.begin(), first.end(), next.begin(), next.end()).first;
  std::string_view shared = first.substr(0, static_cast<size_t>(split - first.begin()));
  size_t shared_group = similarity_group(shared);
  return is_vtable_entry(shared) || (shared_group != 0 && shared_group != group);
}

}  // namespace

Store::Store(std::string_view index, Fetch fetch)
    : index_(decode_index(index)), fetch_(std::move(fetch)), blocks_(index_.first_names.size()) {
  if (blocks_.size() >> (32 - kEntryBits)) throw Damaged("its name table has too many blocks");
}

const Store::Block& Store::block(size_t number) const {
  return blocks_[number].get([&] {
    Block block{fetch_(number), {}};
    uint64_t memory = block.data.size();
    TextBudget budget(kMostBlockText);
    BlockCursor cursor(block.data);
    for (size_t count = 0; cursor.next(); ++count) {
      budget.spend(cursor.name());
      if (cursor.set() >= index_.sets.size() || count >> kEntryBits) {
        throw Damaged("its name table is malformed");
      }
      if (count % kLandmarkSpacing != 0) continue;
      block.landmarks.push_back({cursor.name(), cursor.set(), cursor.offset()});
      memory += sizeof(Landmark) + cursor.name().size();
    }
    if (block.landmarks.empty() || block.landmarks[0].name != index_.first_names[number]) {
      throw Damaged("its name table does not match its index");
    }
    if ((memory_ += memory) > kMostMemory) throw Damaged("its name table is over 1 GiB");
    return block;
  });
}

void Store::verify() const {
  parallel_for(blocks_.size(), [&](size_t number) { block(number); });
}

void Store::forget() {
  for (Lazy<Block>& block : blocks_) block.reset();
  for (Lazy<SimilarityIndex>& index : similarity_indexes_) index.reset();
  memory_ = 0;
}

bool Store::scan_block(const Block& block, size_t landmark, const Visit& visit) const {
  const Landmark& start = block.landmarks[landmark];
  if (!visit(start.name, start.set)) return false;
  for (BlockCursor cursor(block.data, start.next_offset, start.name); cursor.next();) {
    if (!visit(cursor.name(), cursor.set())) return false;
  }
  return true;
}

void Store::scan(std::string_view start, const Visit& visit) const {
  auto last_not_after = [&](const auto& items, auto name_of) {
    auto after = std::partition_point(items.begin(), items.end(),
                                      [&](const auto& item) { return name_of(item) <= start; });
    return static_cast<size_t>(std::max<ptrdiff_t>(after - items.begin() - 1, 0));
  };
  auto from_start = [&](const std::string& name, uint32_t set) {
    return name < start || visit(name, set);
  };
  size_t number = last_not_after(index_.first_names, [](auto& name) -> auto& { return name; });
  for (; number < blocks_.size(); ++number) {
    const Block& current = block(number);
    size_t landmark = last_not_after(current.landmarks, [](auto& at) -> auto& { return at.name; });
    if (!scan_block(current, landmark, from_start)) return;
  }
}

const HolderSet& Store::holders(const Reference& reference) const {
  {
    std::shared_lock lock(answers_mutex_);
    for (auto [at, end] = holders_.equal_range(reference.hash); at != end; ++at) {
      if (at->second.first == reference.name) return *at->second.second;
    }
  }
  static const HolderSet kNobody;
  const HolderSet* found = &kNobody;
  scan(reference.name, [&](const std::string& name, uint32_t set) {
    if (name == reference.name) found = &index_.sets[set];
    return false;
  });
  std::unique_lock lock(answers_mutex_);
  holders_.emplace(reference.hash, std::pair(std::string(reference.name), found));
  return *found;
}

SimilarityIndex Store::index_similar(size_t group) const {
  const auto& first_names = index_.first_names;
  std::vector<SimilarityIndex::Entries> by_block(blocks_.size());
  parallel_for(blocks_.size(), [&](size_t number) {
    bool last = number + 1 == blocks_.size();
    if (!last && can_skip(first_names[number], first_names[number + 1], group)) return;
    auto entry = static_cast<uint32_t>(number << kEntryBits);
    scan_block(block(number), 0, [&](const std::string& name, uint32_t) {
      if (!is_vtable_entry(name) && similarity_group(name) == group) {
        by_block[number].emplace_back(similarity_key(name), entry);
      }
      ++entry;
      return true;
    });
  });
  SimilarityIndex::Entries entries;
  for (const auto& part : by_block) entries.insert(entries.end(), part.begin(), part.end());
  return SimilarityIndex(entries);
}

const Store::SimilarNames& Store::similar(std::string_view name) const {
  size_t group = similarity_group(name);
  uint32_t key = similarity_key(name);
  uint64_t question = uint64_t{group} << 32 | key;
  {
    std::shared_lock lock(answers_mutex_);
    if (auto known = similar_.find(question); known != similar_.end()) return known->second;
  }
  SimilarNames found;
  TextBudget budget(kMostBlockText);
  for (uint32_t entry :
       similarity_indexes_[group].get([&] { return index_similar(group); }).find(key)) {
    size_t place = entry & ((1u << kEntryBits) - 1);
    size_t skip = place % kLandmarkSpacing;
    scan_block(block(entry >> kEntryBits), place / kLandmarkSpacing,
               [&](const std::string& candidate, uint32_t set) {
                 if (skip == 0) found.emplace_back(budget.spend(candidate), set);
                 return skip-- > 0;
               });
  }
  std::unique_lock lock(answers_mutex_);
  return similar_.emplace(question, std::move(found)).first->second;
}

StoredModule::StoredModule(std::shared_ptr<const Store> store, uint32_t number)
    : store_(std::move(store)), number_(number) {
  if (number >= store_->index().modules.size()) {
    throw Damaged("its manifest names a library that it does not hold");
  }
  linkage_ = store_->index().modules[number];
}

std::pair<HolderSet::const_iterator, HolderSet::const_iterator> StoredModule::own(
    const HolderSet& set) const {
  return std::equal_range(set.begin(), set.end(), Holder{number_, 0},
                          [](Holder a, Holder b) { return a.module < b.module; });
}

bool StoredModule::is_in(uint32_t set) const {
  auto [first, end] = own(store_->index().sets[set]);
  return first != end;
}

bool StoredModule::defines(const Reference& reference) const {
  auto [first, end] = own(store_->holders(reference));
  VersionMatcher matcher(linkage_, reference);
  return std::any_of(first, end, [&](Holder holder) { return matcher.accepts(holder.version); });
}

void StoredModule::for_each_export(
    const std::function<void(std::string_view, VersionTag)>& visit) const {
  store_->scan("\1", [&](const std::string& name, uint32_t set) {
    for (auto [at, end] = own(store_->index().sets[set]); at != end; ++at) visit(name, at->version);
    return true;
  });
}

std::vector<std::string> StoredModule::similar(std::string_view name) const {
  std::vector<std::string> names;
  for (const auto& [candidate, set] : store_->similar(name)) {
    if (names.size() < kMostSimilar && is_in(set)) names.push_back(candidate);
  }
  return names;
}

std::optional<Slots> StoredModule::vtable(std::string_view symbol) const {
  std::optional<Slots> slots;
  std::string prefix = vtable_entry(symbol, {});
  store_->scan(prefix, [&](const std::string& entry, uint32_t set) {
    if (is_in(set)) slots = slots_of_entry(entry, symbol);
    return !slots && starts_with(entry, prefix);
  });
  return slots;
}

}  // namespace abicheck
