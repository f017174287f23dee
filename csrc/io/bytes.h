// The one accessor through which every byte of an inspected file is read.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string_view>

namespace abicheck {

// A file contradicts its own format. The message completes "<file>: ...".
struct Damaged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Template-heavy code reaches tens of kilobytes; nothing real comes near this.
inline constexpr uint64_t kLongestName = 1 << 20;

inline bool starts_with(std::string_view text, std::string_view prefix) {
  return text.substr(0, prefix.size()) == prefix;
}

// A bounds-checked, non-owning view. `what` names the structure in errors.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::string_view data, const char* what) : data_(data), what_(what) {}

  uint64_t size() const { return data_.size(); }

  std::string_view slice(uint64_t offset, uint64_t length) const {
    if (offset > size() || length > size() - offset) fail("points out of range");
    return data_.substr(offset, length);
  }

  template <typename T>
  T at(uint64_t offset) const {
    T value;
    std::memcpy(&value, slice(offset, sizeof(T)).data(), sizeof(T));
    return value;
  }

  // Element `index` of an array of T that starts at `base`.
  template <typename T>
  T item(uint64_t index, uint64_t base = 0) const {
    if (index > size() || base > size()) fail("points out of range");
    return at<T>(base + index * sizeof(T));
  }

  std::string_view string(uint64_t offset) const {
    if (offset >= size()) fail("points out of range");
    std::string_view rest = slice(offset, std::min(size() - offset, kLongestName + 1));
    size_t end = rest.find('\0');
    if (end == rest.npos) fail("holds a name that does not end within 1 MiB");
    return rest.substr(0, end);
  }

  // A hint that the two cache lines at `offset` will be read soon.
  void prefetch(uint64_t offset) const {
    if (offset >= size() || size() - offset <= 64) return;
    __builtin_prefetch(data_.data() + offset);
    __builtin_prefetch(data_.data() + offset + 64);
  }

  [[noreturn]] void fail(const char* problem) const {
    throw Damaged(std::string("its ") + what_ + " " + problem);
  }

 private:
  std::string_view data_;
  const char* what_ = "symbol table";
};

// Caps the text that a file can make us copy or hash. Without it, a million
// entries that all point at one long string would cost a terabyte of work.
class TextBudget {
 public:
  explicit TextBudget(uint64_t bytes) : left_(bytes) {}

  std::string_view spend(std::string_view text) {
    if (text.size() >= left_) throw Damaged("its tables repeat more text than any real file holds");
    left_ -= text.size() + 1;
    return text;
  }

 private:
  uint64_t left_;
};

}  // namespace abicheck
