#include "io/ld_cache.h"

#include "io/bytes.h"

namespace abicheck {
namespace {

constexpr std::string_view kOldMagic = "ld.so-1.7.0";
constexpr std::string_view kMagic = "glibc-ld.so.cache1.1";
constexpr uint64_t kOldCountAt = 12, kOldHeaderSize = 16, kOldEntrySize = 12;
constexpr uint64_t kHeaderSize = 48;

struct Entry {
  int32_t flags;
  uint32_t soname;  // offsets from the start of the header
  uint32_t path;
  uint32_t os_version;
  uint64_t hwcap;
};

}  // namespace

std::vector<std::pair<std::string, std::string>> read_ld_cache(std::string_view contents) {
  Bytes cache(contents, "library index");
  if (starts_with(contents, kOldMagic)) {
    uint64_t end = kOldHeaderSize + cache.at<uint32_t>(kOldCountAt) * kOldEntrySize;
    uint64_t start = (end + alignof(Entry) - 1) / alignof(Entry) * alignof(Entry);
    cache = Bytes(cache.slice(start, cache.size() - start), "library index");
  }
  if (cache.slice(0, kMagic.size()) != kMagic) cache.fail("has an unknown format");
  std::vector<std::pair<std::string, std::string>> entries;
  TextBudget budget(8 * cache.size());
  for (uint32_t i = 0, count = cache.at<uint32_t>(kMagic.size()); i < count; ++i) {
    auto entry = cache.item<Entry>(i, kHeaderSize);
    entries.emplace_back(budget.spend(cache.string(entry.soname)),
                         budget.spend(cache.string(entry.path)));
  }
  return entries;
}

}  // namespace abicheck
