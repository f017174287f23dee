#include "elf/image.h"

namespace abicheck {
namespace {

using Kind = Refusal::Kind;

constexpr unsigned kGnuAbiVersions = 4;  // glibc's LIBC_ABI_MAX
constexpr uint64_t kSmallestPage = 4096;
constexpr size_t kMostSegments = 1024;
constexpr size_t kMostDynamicEntries = 1 << 14;
constexpr uint64_t kUsualDynamicSize = 128 * sizeof(Elf64_Dyn);  // Small enough to need no mapping.

Refusal describe_non_elf(std::string_view start) {
  if (start.empty()) return {Kind::kNotElf, "it is an empty file"};
  for (auto magic : {"\xcf\xfa\xed\xfe", "\xce\xfa\xed\xfe", "\xca\xfe\xba\xbe"}) {
    if (starts_with(start, magic)) return {Kind::kOtherSystem, "it is a Mach-O file, for macOS"};
  }
  if (starts_with(start, "MZ")) return {Kind::kOtherSystem, "it is a PE file, for Windows"};
  if (starts_with(start, "version https://git-lfs")) {
    return {Kind::kDamaged, "it is a Git LFS pointer, not the library that it stands for"};
  }
  if (starts_with(start, "!<arch>")) return {Kind::kUnloadable, "it is a static archive"};
  for (auto word : {"INPUT(", "INPUT (", "GROUP(", "GROUP (", "GNU ld script"}) {
    if (start.find(word) != start.npos) {
      return {Kind::kLinkerScript, "it is a linker script, not an ELF library"};
    }
  }
  return {Kind::kNotElf, "it is not an ELF file"};
}

}  // namespace

ElfImage::ElfImage(const File& file) {
  Region first = file.read(0, std::min<uint64_t>(file.size(), 512), "ELF header");
  std::string_view start = first->slice(0, first->size());
  if (!starts_with(start, ELFMAG)) throw describe_non_elf(start);
  if (start.size() < sizeof header_) throw Damaged("it is truncated inside its ELF header");
  header_ = first->at<Elf64_Ehdr>(0);

  const unsigned char* ident = header_.e_ident;
  if (ident[EI_CLASS] != ELFCLASS64) refuse(Kind::kOtherClass, "it is not a 64-bit library");
  if (ident[EI_DATA] != ELFDATA2LSB) refuse(Kind::kOtherSystem, "it is not little-endian");
  if (ident[EI_OSABI] != ELFOSABI_SYSV && ident[EI_OSABI] != ELFOSABI_GNU) {
    refuse(Kind::kOtherSystem,
           "it is for another operating system (OS ABI " + std::to_string(ident[EI_OSABI]) + ")");
  }
  if (ident[EI_ABIVERSION] >= (ident[EI_OSABI] == ELFOSABI_GNU ? kGnuAbiVersions : 1)) {
    refuse(Kind::kUnloadable, "its ELF ABI version is not one that glibc accepts");
  }
  if (ident[EI_VERSION] != EV_CURRENT || header_.e_version != EV_CURRENT ||
      std::any_of(ident + EI_PAD, ident + EI_NIDENT, [](auto byte) { return byte != 0; })) {
    refuse(Kind::kDamaged, "its ELF header is invalid");
  }
  if (header_.e_type != ET_DYN && header_.e_type != ET_EXEC) {
    refuse(Kind::kUnloadable, header_.e_type == ET_REL
                                  ? "it is an object file that was never linked"
                                  : "it is an ELF file but not a shared library");
  }
  read_segments(file);
  read_dynamic(file);
}

void ElfImage::read_segments(const File& file) {
  if (header_.e_phentsize != sizeof(Elf64_Phdr)) {
    refuse(Kind::kDamaged, "its program headers are invalid");
  }
  if (header_.e_phnum > kMostSegments) {
    refuse(Kind::kDamaged, "it has over 1,024 segments, which is abicheck's limit");
  }
  Region table =
      file.read(header_.e_phoff, header_.e_phnum * sizeof(Elf64_Phdr), "program header table");
  for (size_t i = 0; i < header_.e_phnum; ++i) {
    const Elf64_Phdr& segment = segments_.emplace_back(table->item<Elf64_Phdr>(i));
    if (segment.p_type != PT_LOAD || segment.p_filesz == 0) continue;
    if (segment.p_offset > file.size() || segment.p_filesz > file.size() - segment.p_offset) {
      refuse(Kind::kDamaged, "it is truncated: the file ends at byte " +
                                 std::to_string(file.size()) + ", before its segments do");
    }
    if ((segment.p_vaddr - segment.p_offset) % kSmallestPage != 0) {
      refuse(Kind::kUnloadable, "its segments are not aligned to pages");
    }
  }
}

void ElfImage::read_dynamic(const File& file) {
  const Elf64_Phdr* dynamic = segment_of_type(PT_DYNAMIC);
  if (!dynamic || dynamic->p_filesz == 0) {
    refuse(Kind::kUnloadable,
           "it has no dynamic section, like a debug-only file or a static executable");
  }
  // glibc ignores the size in the header and reads on to DT_NULL, so we do too.
  const Elf64_Phdr* segment = segment_at(dynamic->p_vaddr);
  uint64_t rest = segment ? segment->p_filesz - (dynamic->p_vaddr - segment->p_vaddr) : 0;
  uint64_t size = std::min<uint64_t>(rest, (kMostDynamicEntries + 1) * sizeof(Elf64_Dyn));
  Region table = read(file, dynamic->p_vaddr, std::min(size, kUsualDynamicSize), "dynamic section");
  for (size_t i = 0; i < size / sizeof(Elf64_Dyn); ++i) {
    if (i * sizeof(Elf64_Dyn) == table->size()) {
      table = read(file, dynamic->p_vaddr, size, "dynamic section");
    }
    auto entry = table->item<Elf64_Dyn>(i);
    if (entry.d_tag == DT_NULL) break;
    if (i == kMostDynamicEntries) table->fail("has over 16,384 entries, which is abicheck's limit");
    dynamic_.push_back(entry);
  }
}

void ElfImage::refuse(Kind kind, std::string reason) const {
  throw Refusal{kind, std::move(reason), header_.e_machine};
}

std::optional<uint64_t> ElfImage::value(int64_t tag) const {
  for (auto entry = dynamic_.rbegin(); entry != dynamic_.rend(); ++entry) {  // The last one wins.
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return std::nullopt;
}

const Elf64_Phdr* ElfImage::segment_of_type(uint32_t type) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == type) return &segment;
  }
  return nullptr;
}

const Elf64_Phdr* ElfImage::segment_at(uint64_t address) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && address >= segment.p_vaddr &&
        address - segment.p_vaddr < segment.p_filesz) {
      return &segment;
    }
  }
  return nullptr;
}

Region ElfImage::read(const File& file, uint64_t address, uint64_t size, const char* what) const {
  const Elf64_Phdr* segment = segment_at(address);
  if (!segment || size > segment->p_filesz - (address - segment->p_vaddr)) {
    throw Damaged(std::string("its ") + what + " lies outside its segments");
  }
  return file.read(segment->p_offset + (address - segment->p_vaddr), size, what);
}

Region ElfImage::table(const File& file, int64_t tag, const char* what) const {
  std::optional<uint64_t> address = value(tag);
  if (!address) return {};
  const Elf64_Phdr* segment = segment_at(*address);
  uint64_t size = segment ? segment->p_filesz - (*address - segment->p_vaddr) : 0;
  for (int64_t other : {DT_SYMTAB, DT_STRTAB, DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_VERDEF,
                        DT_VERNEED, DT_RELA, DT_JMPREL}) {
    if (uint64_t next = value(other).value_or(0); next > *address) {
      size = std::min(size, next - *address);
    }
  }
  return read(file, *address, size, what);
}

Region ElfImage::sized_table(const File& file, int64_t tag, int64_t size_tag,
                             const char* what) const {
  std::optional<uint64_t> address = value(tag);
  uint64_t size = value(size_tag).value_or(0);
  return address && size ? read(file, *address, size, what) : Region();
}

}  // namespace abicheck
