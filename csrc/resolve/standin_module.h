// A library that will be there at run time but is not at hand: one that a
// wheel's tag promises for another architecture, or the Python interpreter.
#pragma once

#include <utility>

#include "io/bytes.h"
#include "resolve/module.h"

namespace abicheck {

class StandinModule final : public Module {
 public:
  // It defines whatever is required from it by version, and names with these prefixes.
  StandinModule(std::string soname, std::vector<std::string> needed,
                std::vector<std::string> prefixes)
      : prefixes_(std::move(prefixes)) {
    linkage_.soname = std::move(soname);
    linkage_.needed = std::move(needed);
    linkage_.version_names = {"", ""};
  }

  bool defines(const Reference& reference) const override {
    if (reference.version) return reference.version->library == linkage_.soname;
    return std::any_of(prefixes_.begin(), prefixes_.end(), [&](const std::string& prefix) {
      return starts_with(reference.name, prefix);
    });
  }

 private:
  std::vector<std::string> prefixes_;
};

}  // namespace abicheck
