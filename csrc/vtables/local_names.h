// Names a library's private functions from its `.symtab`, where it has one.
//
// The loader never reads that table, so no verdict may rest on it. It only lets
// a report say which method sits in a slot that the relocations leave unnamed.
#pragma once

#include <unordered_map>

#include "elf/image.h"

namespace abicheck {

using LocalNames = std::unordered_map<uint64_t, std::string>;  // by address

// Fills in each name. One stays empty where the linker folded unlike functions into one.
void read_local_names(const File& file, const ElfImage& image, LocalNames& names);

}  // namespace abicheck
