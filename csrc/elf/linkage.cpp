#include "elf/linkage.h"

namespace abicheck {
namespace {

constexpr uint64_t kMostLinkageText = 4 << 20;
constexpr size_t kMostVersions = kHiddenVersion;

class LinkageReader {
 public:
  explicit LinkageReader(const Bytes& strings) : strings_(strings) {}

  void read_entries(const ElfImage& image) {
    for (const Elf64_Dyn& entry : image.dynamic()) {
      uint64_t value = entry.d_un.d_val;
      switch (entry.d_tag) {
        case DT_NEEDED:
        case DT_FILTER: linkage.needed.push_back(text(value)); break;
        case DT_AUXILIARY: linkage.auxiliaries.push_back(text(value)); break;
        case DT_SONAME: linkage.soname = text(value); break;
        case DT_RPATH: linkage.rpath = text(value); break;
        case DT_RUNPATH: linkage.runpath = text(value); break;
      }
    }
    if (linkage.runpath) linkage.rpath.reset();
  }

  void read_definitions(const Bytes& table) {
    for (uint64_t offset = 0; table.size() != 0;) {
      auto node = table.at<Elf64_Verdef>(offset);
      std::string name = text(table.at<Elf64_Verdaux>(offset + node.vd_aux).vda_name);
      name_index(table, node.vd_ndx, node.vd_flags & VER_FLG_BASE ? "" : name);
      linkage.defined_versions.push_back(std::move(name));
      if (node.vd_next == 0) break;
      offset += node.vd_next;
    }
  }

  void read_needs(const Bytes& table, NeedByIndex& need_by_index) {
    for (uint64_t offset = 0; table.size() != 0;) {
      auto library = table.at<Elf64_Verneed>(offset);
      if (library.vn_version != VER_NEED_CURRENT) table.fail("has an unknown format");
      for (uint64_t at = offset + library.vn_aux;;) {
        auto node = table.at<Elf64_Vernaux>(at);
        std::string name = text(node.vna_name);
        need_by_index[name_index(table, node.vna_other, name)] = linkage.needed_versions.size();
        linkage.needed_versions.push_back(
            {text(library.vn_file), std::move(name), (node.vna_flags & VER_FLG_WEAK) != 0});
        if (node.vna_next == 0) break;
        at += node.vna_next;
      }
      if (library.vn_next == 0) break;
      offset += library.vn_next;
    }
  }

  Linkage linkage;

 private:
  std::string text(uint64_t offset) { return std::string(budget_.spend(strings_.string(offset))); }

  uint16_t name_index(const Bytes& table, uint16_t tag, const std::string& name) {
    if (++versions_ > kMostVersions) table.fail("does not end");
    auto index = static_cast<uint16_t>(tag & (kHiddenVersion - 1));
    if (linkage.version_names.size() <= index) linkage.version_names.resize(index + 1u);
    linkage.version_names[index] = name;
    return index;
  }

  const Bytes& strings_;
  TextBudget budget_{kMostLinkageText};
  size_t versions_ = 0;
};

}  // namespace

Linkage read_linkage(const File& file, const ElfImage& image, const Bytes& strings,
                     NeedByIndex& need_by_index) {
  LinkageReader reader(strings);
  reader.read_entries(image);
  reader.read_definitions(*image.table(file, DT_VERDEF, "version definition table"));
  reader.read_needs(*image.table(file, DT_VERNEED, "version requirement table"), need_by_index);

  Linkage& linkage = reader.linkage;
  linkage.machine = image.header().e_machine;
  uint64_t flags = image.value(DT_FLAGS_1).value_or(0);
  linkage.executable = image.header().e_type == ET_EXEC || flags & kDf1Pie;
  linkage.no_open = flags & DF_1_NOOPEN;
  linkage.no_default_folders = flags & DF_1_NODEFLIB;
  linkage.packed_relocations = image.value(kDtRelr).has_value();
  if (const Elf64_Phdr* tls = image.segment_of_type(PT_TLS)) linkage.tls_size = tls->p_memsz;
  const Elf64_Phdr* stack = image.segment_of_type(PT_GNU_STACK);
  // Without the header, x86-64 presumes an executable stack; later machines do not.
  linkage.executable_stack = stack ? stack->p_flags & PF_X : linkage.machine == EM_X86_64;
  return std::move(linkage);
}

}  // namespace abicheck
