// Reads stored modules. Blocks are fetched and checked on first use.
#pragma once

#include <deque>
#include <memory>
#include <shared_mutex>
#include <unordered_map>

#include "io/parallel.h"
#include "names/similar.h"
#include "store/format.h"

namespace abicheck {

class Store {
 public:
  // Returns a block, unpacked. It may be called from several threads at once.
  using Fetch = std::function<std::string(size_t)>;
  using Visit = std::function<bool(const std::string&, uint32_t)>;

  Store(std::string_view index, Fetch fetch);

  const StoreIndex& index() const { return index_; }

  // Fetches and checks every block now.
  void verify() const;

  // Frees the blocks and indexes, which are made again when next needed.
  void forget();

  // The modules that export a name.
  const HolderSet& holders(const Reference& reference) const;

  // Visits names and their sets in order, from `start`, while `visit` returns true.
  void scan(std::string_view start, const Visit& visit) const;

  using SimilarNames = std::vector<std::pair<std::string, uint32_t>>;
  const SimilarNames& similar(std::string_view name) const;

 private:
  // Entries are coded against their predecessors, so a search starts at a landmark.
  struct Landmark {
    std::string name;
    uint32_t set;
    size_t next_offset;
  };
  struct Block {
    std::string data;
    std::vector<Landmark> landmarks;
  };

  const Block& block(size_t number) const;
  bool scan_block(const Block& block, size_t landmark, const Visit& visit) const;
  SimilarityIndex index_similar(size_t group) const;

  StoreIndex index_;
  Fetch fetch_;
  std::vector<Lazy<Block>> blocks_;
  Lazy<SimilarityIndex> similarity_indexes_[kSimilarityGroups];
  mutable std::atomic<uint64_t> memory_{0};

  // Many releases are asked the same questions.
  mutable std::shared_mutex answers_mutex_;
  mutable std::unordered_multimap<uint32_t, std::pair<std::string, const HolderSet*>> holders_;
  mutable std::unordered_map<uint64_t, SimilarNames> similar_;
};

class StoredModule final : public Module {
 public:
  StoredModule(std::shared_ptr<const Store> store, uint32_t number);

  bool defines(const Reference& reference) const override;
  void for_each_export(
      const std::function<void(std::string_view, VersionTag)>& visit) const override;
  std::vector<std::string> similar(std::string_view name) const override;
  std::optional<Slots> vtable(std::string_view symbol) const override;

 private:
  std::pair<HolderSet::const_iterator, HolderSet::const_iterator> own(const HolderSet& set) const;
  bool is_in(uint32_t set) const;

  std::shared_ptr<const Store> store_;
  uint32_t number_;
};

}  // namespace abicheck
