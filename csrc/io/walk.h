// Finds the shared libraries and wheels under a folder, by name.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace abicheck {

// Paths are relative to the root, and sorted.
struct Walk {
  std::vector<std::string> libraries;
  std::vector<std::string> wheels;
  std::vector<std::pair<std::string, std::string>> unreadable;  // folders, each with the cause
};

// `x.so` or `x.so.1.2`, but not `x.so.1-gdb.py`.
bool is_library_name(std::string_view name);

// Follows symlinks to folders, as Spack views and Nix profiles need, but enters
// no folder twice and never climbs to one that holds the root.
// `skipped` are the last parts of the paths of folders that are not entered.
Walk walk(const std::string& root, const std::vector<std::string>& skipped);

}  // namespace abicheck
