// Finds the exports that may be a missing symbol under another spelling.
//
// Whatever differs between two builds of one function (an inline namespace, a
// string type, its home, its parameters), it keeps its own name and its class's.
// Symbols that share those are kin. This file only narrows 400,000 names to a
// handful; demangling them and judging the difference is Python's work.
#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>
#include <vector>

namespace abicheck {

// Most of a framework's exports come from these bundled libraries, and nothing
// moves into or out of them. Each is indexed only when a name in it is missing.
inline constexpr std::string_view kSeparateHomes[] = {"mlir", "llvm", "std", "Eigen", "dnnl"};
inline constexpr size_t kKinGroups = std::size(kSeparateHomes) + 1;
inline constexpr size_t kMostKin = 2000;

// 0, or 1 plus the name's place in kSeparateHomes.
size_t kin_group(std::string_view symbol);

// Equal for kin.
uint32_t kin_key(std::string_view symbol);

// A multimap from key to the caller's own number for a name, built in linear time.
class KinIndex {
 public:
  using Entries = std::vector<std::pair<uint32_t, uint32_t>>;

  KinIndex() = default;
  explicit KinIndex(const Entries& entries);

  std::vector<uint32_t> find(uint32_t key) const;

 private:
  Entries entries_;               // grouped by bucket
  std::vector<uint32_t> starts_;  // of each bucket in entries_, and one past the last
};

}  // namespace abicheck
