#include "store/format.h"

namespace abicheck {
namespace {

constexpr uint64_t kLongestEntry = 16 << 20;

void put_number(std::string& out, uint64_t number) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>((number & 0x7f) | 0x80);
  out += static_cast<char>(number);
}

void put_text(std::string& out, std::string_view text) {
  put_number(out, text.size());
  out += text;
}

void put_texts(std::string& out, const std::vector<std::string>& texts) {
  put_number(out, texts.size());
  for (const std::string& text : texts) put_text(out, text);
}

uint32_t get_number(const Bytes& data, size_t& offset) {
  uint32_t number = 0;
  for (unsigned shift = 0; shift < 32; shift += 7) {
    auto byte = data.at<uint8_t>(offset++);
    number |= static_cast<uint32_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return number;
  }
  data.fail("holds a number that is too large");
}

std::string_view get_text(const Bytes& data, size_t& offset) {
  uint32_t size = get_number(data, offset);
  std::string_view text = data.slice(offset, size);
  offset += size;
  return text;
}

// A count that is too large to be real would otherwise be honoured in memory.
uint32_t get_count(const Bytes& data, size_t& offset, uint32_t most) {
  uint32_t count = get_number(data, offset);
  if (count > most) data.fail("holds an impossible count");
  return count;
}

std::vector<std::string> get_texts(const Bytes& data, size_t& offset, TextBudget& budget) {
  std::vector<std::string> texts;
  for (uint32_t left = get_number(data, offset); left > 0; --left) {
    texts.emplace_back(get_text(data, offset));
    budget.spend("");
  }
  return texts;
}

}  // namespace

std::string encode_index(const StoreIndex& index) {
  std::string out;
  put_number(out, index.modules.size());
  for (const Linkage& module : index.modules) {
    put_number(out, module.machine);
    put_text(out, module.soname);
    put_text(out, module.rpath.value_or(""));
    put_texts(out, module.needed);
    put_texts(out, module.defined_versions);
    put_texts(out, module.version_names);
  }
  put_number(out, index.sets.size());
  for (const HolderSet& set : index.sets) {
    put_number(out, set.size());
    uint32_t previous = 0;
    for (Holder holder : set) {
      put_number(out, holder.module - std::exchange(previous, holder.module));
      put_number(out, holder.version);
    }
  }
  put_texts(out, index.first_names);
  return out;
}

StoreIndex decode_index(std::string_view contents) {
  Bytes data(contents, "index");
  size_t at = 0;
  StoreIndex index;
  TextBudget texts(1 << 20);
  for (uint32_t left = get_count(data, at, 1 << 16); left > 0; --left) {
    Linkage& module = index.modules.emplace_back();
    module.machine = static_cast<uint16_t>(get_number(data, at));
    module.soname = get_text(data, at);
    if (std::string_view rpath = get_text(data, at); !rpath.empty()) module.rpath = rpath;
    module.needed = get_texts(data, at, texts);
    module.defined_versions = get_texts(data, at, texts);
    module.version_names = get_texts(data, at, texts);
  }
  for (uint32_t sets = get_count(data, at, 1 << 22); sets > 0; --sets) {
    HolderSet& set = index.sets.emplace_back();
    uint64_t module = 0;
    for (uint32_t left = get_number(data, at); left > 0; --left) {
      module += get_number(data, at);
      if (module >= index.modules.size()) data.fail("names a library that it does not hold");
      set.push_back({static_cast<uint32_t>(module), static_cast<VersionTag>(get_number(data, at))});
    }
  }
  index.first_names = get_texts(data, at, texts);
  if (at != data.size() || !std::is_sorted(index.first_names.begin(), index.first_names.end())) {
    data.fail("is malformed");
  }
  return index;
}

void encode_entry(std::string& block, std::string_view previous, std::string_view name,
                  uint32_t set) {
  auto split = std::mismatch(name.begin(), name.end(), previous.begin(), previous.end()).first;
  auto shared = static_cast<size_t>(split - name.begin());
  put_number(block, shared);
  put_text(block, name.substr(shared));
  put_number(block, set);
}

bool BlockCursor::next() {
  if (offset_ == block_.size()) return false;
  uint32_t shared = get_number(block_, offset_);
  std::string_view rest = get_text(block_, offset_);
  if (shared > name_.size() || shared + rest.size() > kLongestEntry) block_.fail("is malformed");
  name_.resize(shared);
  name_ += rest;
  set_ = get_number(block_, offset_);
  return true;
}

std::string vtable_entry(std::string_view symbol, const Slots& slots) {
  std::string entry = '\0' + std::string(symbol);
  for (const std::string& slot : slots) (entry += '\0') += slot;
  return entry;
}

std::optional<Slots> slots_of_entry(std::string_view entry, std::string_view symbol) {
  if (!is_vtable_entry(entry) || entry.substr(1, entry.find('\0', 1) - 1) != symbol) {
    return std::nullopt;
  }
  Slots slots;
  for (entry.remove_prefix(1 + symbol.size()); !entry.empty() && slots.size() < kMostSlots;) {
    entry.remove_prefix(1 + slots.emplace_back(entry.substr(1, entry.find('\0', 1) - 1)).size());
  }
  return slots;
}

}  // namespace abicheck
