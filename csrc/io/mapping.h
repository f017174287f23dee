// A read-only mapping that survives its file being cut short.
//
// Touching a mapped page past the end of a file raises SIGBUS, and a pip that
// runs beside us can truncate any file at any time. So every mapping is
// registered with a SIGBUS handler, which swaps the mapping for zero pages and
// marks it torn. The reader carries on over zeros, safely because every read is
// bounds-checked, and its caller discards the answer.
#pragma once

#include <cstdint>
#include <string_view>

namespace abicheck {

class Mapping {
 public:
  // Throws std::system_error when the range cannot be mapped.
  Mapping(int descriptor, uint64_t offset, uint64_t size);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::string_view data() const { return data_; }
  bool torn() const;

 private:
  size_t slot_;
  std::string_view data_;
};

}  // namespace abicheck
