// Ranges of a file, brought into memory one table at a time.
//
// A framework library is over 1 GB and its dynamic tables are a tenth of that.
// Mapping only the tables keeps a whole CUDA stack inside a small `ulimit -v`.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>
#include <utility>

#include "io/bytes.h"
#include "io/mapping.h"

namespace abicheck {

// Keeps one range of a file in memory: a copy when small, else a mapping.
class Region {
 public:
  const Bytes& operator*() const { return bytes_; }
  const Bytes* operator->() const { return &bytes_; }

  // Throws when the file shrank under the mapping, so that what was read is void.
  void require_intact() const;

 private:
  friend class File;
  std::unique_ptr<char[]> copy_;
  std::unique_ptr<Mapping> mapping_;
  Bytes bytes_;
};

using FileId = std::pair<dev_t, ino_t>;

// Where a file is. It holds no descriptor, so thousands can be kept.
struct FileAddress {
  std::string path;
  FileId id;
  uint64_t size;
};

// An open regular file.
class File {
 public:
  // Throws std::system_error if it cannot be opened, Damaged if it has been replaced.
  explicit File(const FileAddress& address);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  uint64_t size() const { return size_; }
  Region read(uint64_t offset, uint64_t size, const char* what) const;

 private:
  int descriptor_;
  uint64_t size_;
};

}  // namespace abicheck
