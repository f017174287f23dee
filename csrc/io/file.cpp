#include "io/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace abicheck {
namespace {

constexpr uint64_t kLargestCopy = 16 << 10;  // Below this, a read costs less than a mapping.
constexpr const char* kChanged = "it changed while it was being read";

}  // namespace

void Region::require_intact() const {
  if (mapping_ && mapping_->torn()) throw Damaged(kChanged);
}

File::File(const FileAddress& address)
    : descriptor_(open(address.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)),
      size_(address.size) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category());
  struct stat now;
  if (fstat(descriptor_, &now) != 0 || FileId(now.st_dev, now.st_ino) != address.id ||
      static_cast<uint64_t>(now.st_size) != size_) {
    close(descriptor_);
    throw Damaged(kChanged);
  }
}

File::~File() { close(descriptor_); }

Region File::read(uint64_t offset, uint64_t size, const char* what) const {
  if (offset > size_ || size > size_ - offset) {
    throw Damaged(std::string("it is truncated: its ") + what + " lies past the end of the file");
  }
  Region region;
  if (size > kLargestCopy) {
    region.mapping_ = std::make_unique<Mapping>(descriptor_, offset, size);
    region.bytes_ = Bytes(region.mapping_->data(), what);
    return region;
  }
  region.copy_.reset(new char[size]);
  ssize_t count = pread(descriptor_, region.copy_.get(), size, static_cast<off_t>(offset));
  if (count < 0) throw std::system_error(errno, std::generic_category());
  if (static_cast<uint64_t>(count) != size) throw Damaged(kChanged);
  region.bytes_ = Bytes({region.copy_.get(), size}, what);
  return region;
}

}  // namespace abicheck
