// An ELF file as the loader sees it: segments and a dynamic section.
//
// Section headers are never read, because the loader never reads them. Tables
// are found by virtual address in the dynamic section, and an address becomes a
// file offset through the PT_LOAD segment that holds it.
#pragma once

#include <elf.h>

#include <optional>
#include <string>
#include <vector>

#include "io/file.h"

namespace abicheck {

// Why a path gives no module.
struct Refusal {
  enum class Kind {
    kAbsent,        // the search goes on
    kDenied,        // the search goes on
    kSymlinkLoop,   // the rest of this path list is abandoned
    kUnreadable,    // an I/O or memory error of ours
    kOtherClass,    // 32-bit or big-endian machine: the search goes on
    kOtherSystem,   // Mach-O, PE, or ELF for another OS
    kLinkerScript,  // text that only the static linker reads
    kNotElf,        // empty, or of no format that is known
    kDamaged,
    kUnloadable,
  };
  Kind kind;
  std::string reason;
  uint16_t machine = 0;  // 0 where unknown
};

class ElfImage {
 public:
  // Throws Refusal or Damaged for whatever glibc would not map.
  explicit ElfImage(const File& file);

  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Elf64_Dyn>& dynamic() const { return dynamic_; }
  std::optional<uint64_t> value(int64_t tag) const;
  const Elf64_Phdr* segment_of_type(uint32_t type) const;
  const Elf64_Phdr* segment_at(uint64_t address) const;

  Region read(const File& file, uint64_t address, uint64_t size, const char* what) const;

  // The table that `tag` points to, or nothing. Most tables state no size, so
  // they are taken to run up to the next table or the end of their segment.
  Region table(const File& file, int64_t tag, const char* what) const;
  Region sized_table(const File& file, int64_t tag, int64_t size_tag, const char* what) const;

 private:
  void read_segments(const File& file);
  void read_dynamic(const File& file);
  [[noreturn]] void refuse(Refusal::Kind kind, std::string reason) const;

  Elf64_Ehdr header_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Dyn> dynamic_;
};

// Missing from the <elf.h> of older build images.
inline constexpr int64_t kDtRelrSize = 35;
inline constexpr int64_t kDtRelr = 36;
inline constexpr uint64_t kDf1Pie = 0x08000000;
inline constexpr uint32_t kAarch64TlsModule = 1028, kAarch64TlsOffset = 1029,
                          kAarch64StaticTls = 1030;

}  // namespace abicheck
