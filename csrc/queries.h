// Questions about whole symbol tables, asked where the tables are.
#pragma once

#include "elf_module.h"

namespace abicheck {

// The names that belong to some project: C++ by namespace, C by prefix.
struct Vocabulary {
  std::vector<std::string> homes;
  std::vector<std::string> prefixes;

  bool includes(std::string_view symbol) const;
};

// A library's strong imports from a vocabulary.
std::vector<std::string> imports_from(const ElfModule& module, const Vocabulary& vocabulary);

// For each fragment, the least export of the vocabulary that contains it.
std::vector<std::optional<std::string>> sample_exports(const Module& module,
                                                       const Vocabulary& vocabulary,
                                                       const std::vector<std::string>& fragments);

// The place of the first module that exports the name, under any version that can be linked.
std::optional<size_t> first_definer(const std::vector<const Module*>& modules,
                                    std::string_view name);

// The kin of a name in all the modules, sorted and distinct.
std::vector<std::string> kin_among(const std::vector<const Module*>& modules,
                                   std::string_view name);

}  // namespace abicheck
