// Finds the exports that may be a missing symbol under another spelling.
//
// Whatever differs between two builds of one function (an inline namespace, a
// string type, its namespace, its parameters), it keeps its own name and its class's.
// Symbols that share those are similar. This file only narrows 400,000 names to a
// handful; demangling them and judging the difference is Python's work.
#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>
#include <vector>

namespace abicheck {

// Most of a framework's exports come from these bundled libraries, and nothing
// moves into or out of them. Each is indexed only when a name in it is missing.
inline constexpr std::string_view kSeparateNamespaces[] = {"mlir", "llvm", "std", "Eigen", "dnnl"};
inline constexpr size_t kSimilarityGroups = std::size(kSeparateNamespaces) + 1;
inline constexpr size_t kMostSimilar = 2000;

// 0, or 1 plus the name's place in kSeparateNamespaces.
size_t similarity_group(std::string_view symbol);

// Equal for similar names.
uint32_t similarity_key(std::string_view symbol);

// A multimap from key to the caller's own number for a name, built in linear time.
class SimilarityIndex {
 public:
  using Entries = std::vector<std::pair<uint32_t, uint32_t>>;

  SimilarityIndex() = default;
  explicit SimilarityIndex(const Entries& entries);

  std::vector<uint32_t> find(uint32_t key) const;

 private:
  Entries entries_;               // grouped by bucket
  std::vector<uint32_t> starts_;  // of each bucket in entries_, and one past the last
};

}  // namespace abicheck
