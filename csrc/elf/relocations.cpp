#include "elf/relocations.h"

namespace abicheck {
namespace {

using Kind = RelocationKind;

Kind x86_64_kind(uint32_t type) {
  switch (type) {
    case R_X86_64_RELATIVE:
    case R_X86_64_RELATIVE64: return Kind::kRelative;
    case R_X86_64_64: return Kind::kPointer;
    case R_X86_64_TPOFF64: return Kind::kStaticTls;
    case R_X86_64_JUMP_SLOT: return Kind::kCall;
    case R_X86_64_PC32:
    case R_X86_64_COPY:
    case R_X86_64_GLOB_DAT:
    case R_X86_64_32:
    case R_X86_64_DTPMOD64:
    case R_X86_64_DTPOFF64:
    case R_X86_64_SIZE32:
    case R_X86_64_SIZE64:
    case R_X86_64_TLSDESC:
    case R_X86_64_IRELATIVE: return Kind::kOther;
    default: return Kind::kUnknown;
  }
}

Kind aarch64_kind(uint32_t type) {
  switch (type) {
    case R_AARCH64_RELATIVE: return Kind::kRelative;
    case R_AARCH64_ABS64: return Kind::kPointer;
    case kAarch64StaticTls: return Kind::kStaticTls;
    case R_AARCH64_JUMP_SLOT: return Kind::kCall;
    case R_AARCH64_ABS32:
    case R_AARCH64_COPY:
    case R_AARCH64_GLOB_DAT:
    case kAarch64TlsModule:
    case kAarch64TlsOffset:
    case R_AARCH64_TLSDESC:
    case R_AARCH64_IRELATIVE: return Kind::kOther;
    default: return Kind::kUnknown;
  }
}

}  // namespace

Kind relocation_kind(uint16_t machine, uint32_t type) {
  if (type == 0) return Kind::kNothing;
  if (machine == EM_X86_64) return x86_64_kind(type);
  if (machine == EM_AARCH64) return aarch64_kind(type);
  return Kind::kOther;
}

// An even entry is an address. An odd one is a bitmap of the 63 words after the last.
std::vector<uint64_t> packed_relocations(const File& file, const ElfImage& image) {
  Region table = image.sized_table(file, kDtRelr, kDtRelrSize, "relocation table");
  std::vector<uint64_t> addresses;
  uint64_t next = 0;
  for (uint64_t i = 0; i < table->size() / 8; ++i) {
    if (addresses.size() > file.size() / 8) table->fail("relocates more words than the file has");
    auto entry = table->item<uint64_t>(i);
    if (!(entry & 1)) {
      addresses.push_back(entry);
      next = entry + 8;
      continue;
    }
    for (unsigned bit = 1; bit < 64; ++bit, next += 8) {
      if (entry >> bit & 1) addresses.push_back(next);
    }
  }
  return addresses;
}

}  // namespace abicheck
