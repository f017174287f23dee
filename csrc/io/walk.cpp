#include "io/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <memory>
#include <set>

#include "io/file.h"
#include "io/parallel.h"

namespace abicheck {
namespace {

bool ends_with(std::string_view text, std::string_view suffix) {
  return text.size() >= suffix.size() && text.substr(text.size() - suffix.size()) == suffix;
}

template <typename T>
void move_all(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

// What one folder holds. Folder paths are empty or end in a slash.
struct Listing {
  FileId id;
  Walk found;
  std::vector<std::string> folders;
  std::vector<std::string> linked_folders;
};

void classify(DIR* directory, const dirent& entry, const std::string& folder, Listing& listing) {
  std::string_view name = entry.d_name;
  if (name == "." || name == ".." || name == "__pycache__" || name == ".git") return;
  unsigned type = entry.d_type;
  struct stat status;
  if (type == DT_UNKNOWN &&
      fstatat(dirfd(directory), entry.d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
    type = IFTODT(status.st_mode);
  }
  bool is_followed = type == DT_LNK && fstatat(dirfd(directory), entry.d_name, &status, 0) == 0;
  // A link that we may not follow could lead to a package, unless it is named like a file.
  bool is_barred = type == DT_LNK && !is_followed && errno == EACCES && name.find('.') == name.npos;
  if (type == DT_DIR) {
    listing.folders.push_back(folder + entry.d_name + '/');
  } else if (is_barred || (is_followed && S_ISDIR(status.st_mode))) {
    listing.linked_folders.push_back(folder + entry.d_name + '/');
  } else if (is_library_name(name)) {
    listing.found.libraries.push_back(folder + entry.d_name);
  } else if (ends_with(name, ".whl") && !starts_with(name, "._")) {
    listing.found.wheels.push_back(folder + entry.d_name);
  }
}

struct CloseDirectory {
  void operator()(DIR* directory) const { closedir(directory); }
};

Listing list(const std::string& root, const std::string& folder) {
  Listing listing;
  std::unique_ptr<DIR, CloseDirectory> directory(opendir((root + folder).c_str()));
  struct stat status;
  if (directory && fstat(dirfd(directory.get()), &status) == 0) {
    listing.id = {status.st_dev, status.st_ino};
    while (const dirent* entry = (errno = 0, readdir(directory.get()))) {
      classify(directory.get(), *entry, folder, listing);
    }
  }
  if (errno != 0 && errno != ENOENT) {
    listing.found.unreadable.emplace_back(folder, std::generic_category().message(errno));
  }
  return listing;
}

bool is_among(const std::string& folder, const std::vector<std::string>& tails) {
  std::string path = '/' + folder;
  return std::any_of(tails.begin(), tails.end(),
                     [&](const std::string& tail) { return ends_with(path, '/' + tail + '/'); });
}

std::set<FileId> ancestors(std::string folder) {
  std::set<FileId> found;
  struct stat status;
  while (stat((folder += "../").c_str(), &status) == 0 &&
         found.emplace(status.st_dev, status.st_ino).second) {
  }
  return found;
}

}  // namespace

bool is_library_name(std::string_view name) {
  while (!ends_with(name, ".so")) {
    size_t dot = name.rfind('.');
    if (dot == name.npos || name.find_first_of("0123456789", dot) != dot + 1) return false;
    name = name.substr(0, dot);
  }
  return !starts_with(name, "._");  // macOS adds these to archives.
}

// One level at a time, so that the result does not depend on the threads. Links
// wait until the real folders are done, so that a file is found by its own path.
Walk walk(const std::string& root, const std::vector<std::string>& skipped) {
  std::string prefix = root + '/';
  std::set<FileId> entered = ancestors(prefix);
  Walk result;
  std::vector<std::string> level{""}, links;
  while (!level.empty()) {
    std::vector<Listing> listings(level.size());
    parallel_for(level.size(), [&](size_t i) {
      if (!is_among(level[i], skipped)) listings[i] = list(prefix, level[i]);
    });
    bool is_root = level.front().empty();
    level.clear();
    for (Listing& listing : listings) {
      move_all(listing.found.unreadable, result.unreadable);
      if (!entered.insert(listing.id).second && !is_root) continue;
      move_all(listing.found.libraries, result.libraries);
      move_all(listing.found.wheels, result.wheels);
      move_all(listing.folders, level);
      move_all(listing.linked_folders, links);
    }
    if (level.empty()) {
      std::sort(links.begin(), links.end());
      level.swap(links);
    }
  }
  std::sort(result.libraries.begin(), result.libraries.end());
  std::sort(result.wheels.begin(), result.wheels.end());
  std::sort(result.unreadable.begin(), result.unreadable.end());
  return result;
}

}  // namespace abicheck
