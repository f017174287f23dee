#include "queries.h"

#include "mangling.h"

namespace abicheck {

bool Vocabulary::includes(std::string_view symbol) const {
  if (std::string_view home = home_of(symbol); !home.empty()) {
    return std::find(homes.begin(), homes.end(), home) != homes.end();
  }
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](const std::string& prefix) { return starts_with(symbol, prefix); });
}

std::vector<std::string> imports_from(const ElfModule& module, const Vocabulary& vocabulary) {
  std::vector<std::string> names;
  for (const Reference& reference : module.relocated().undefined) {
    if (!reference.weak && vocabulary.includes(reference.name)) names.emplace_back(reference.name);
  }
  return names;
}

std::vector<std::optional<std::string>> sample_exports(const Module& module,
                                                       const Vocabulary& vocabulary,
                                                       const std::vector<std::string>& fragments) {
  std::vector<std::optional<std::string>> samples(fragments.size());
  module.each_export([&](std::string_view name, VersionTag) {
    if (!vocabulary.includes(name)) return;
    for (size_t i = 0; i < fragments.size(); ++i) {
      if ((!samples[i] || name < *samples[i]) && name.find(fragments[i]) != name.npos) {
        samples[i] = name;
      }
    }
  });
  return samples;
}

std::optional<size_t> first_definer(const std::vector<const Module*>& modules,
                                    std::string_view name) {
  Reference reference(name);
  for (size_t i = 0; i < modules.size(); ++i) {
    if (modules[i]->defines(reference)) return i;
  }
  return std::nullopt;
}

std::vector<std::string> kin_among(const std::vector<const Module*>& modules,
                                   std::string_view name) {
  std::vector<std::string> names;
  for (const Module* module : modules) {
    for (std::string& found : module->kin(name)) names.push_back(std::move(found));
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace abicheck
