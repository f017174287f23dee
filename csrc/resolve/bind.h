// Symbol resolution for one `dlopen(RTLD_NOW)`.
//
// Every library that the call brings in is relocated against one shared scope:
// the process's global scope, then the opened library and its whole tree. Which
// libraries those are is decided in Python; this is the part that is bulk work.
#pragma once

#include <tuple>

#include "elf/elf_module.h"

namespace abicheck {

struct BindQuestion {
  std::vector<const Module*> scope;     // in lookup order
  std::vector<const ElfModule*> fresh;  // the libraries that this call relocates
};

// The importing library's index in `fresh`, the symbol, and its version.
using Import = std::tuple<size_t, std::string, std::optional<VersionNeed>>;

struct Binding {
  std::vector<Import> missing;
  // Versioned imports that were found in a library with no version table, by its
  // index in `scope`. If the version is required from that library, glibc aborts.
  std::vector<std::pair<Import, size_t>> unversioned;
  // The `fresh` libraries whose thread-local storage must fit in the static reserve.
  std::vector<size_t> static_tls;
  std::vector<std::pair<size_t, uint32_t>> unknown_relocations;  // index in `fresh`, and type
  std::optional<std::pair<size_t, std::string>> damage;          // index in `scope`, and reason
};

Binding bind(const BindQuestion& question);

}  // namespace abicheck
