// Reads /etc/ld.so.cache, the index of system libraries that ldconfig writes.
//
// It is a header, an array of entries and a string pool. Before glibc 2.32 an
// older table of the same libraries came first, and is skipped. An entry for a
// glibc-hwcaps subfolder is an ordinary entry whose path lies in that folder.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace abicheck {

// Each entry's soname and path, in the order in which the loader tries them.
std::vector<std::pair<std::string, std::string>> read_ld_cache(std::string_view contents);

}  // namespace abicheck
