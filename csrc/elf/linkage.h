// Reads a library's needs, search paths and version nodes.
//
// Versions live in two linked lists. DT_VERDEF holds the nodes that the library
// defines; DT_VERNEED holds, for each library that it needs, the nodes required
// from it. Every node has an index, and DT_VERSYM gives each symbol one of those.
#pragma once

#include <map>

#include "elf/image.h"
#include "resolve/module.h"

namespace abicheck {

// For each version index that DT_VERNEED gives, its place in Linkage::needed_versions.
using NeedByIndex = std::map<uint16_t, size_t>;

Linkage read_linkage(const File& file, const ElfImage& image, const Bytes& strings,
                     NeedByIndex& need_by_index);

}  // namespace abicheck
