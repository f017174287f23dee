// A module that is an ELF file on disk.
#pragma once

#include <map>
#include <memory>
#include <variant>

#include "elf/linkage.h"
#include "elf/symbols.h"
#include "io/parallel.h"
#include "names/similar.h"
#include "vtables/local_names.h"
#include "vtables/reader.h"

namespace abicheck {

class ElfModule final : public Module {
 public:
  // What the relocations ask of the loader.
  struct Relocated {
    std::vector<Reference> undefined;
    std::vector<std::pair<uint32_t, bool>> defined;  // symbol index, and whether static TLS
    bool own_static_tls = false;
    uint32_t unknown_type = 0;
  };

  ElfModule(FileAddress address, const File& file);

  bool defines(const Reference& reference) const override;
  void for_each_export(
      const std::function<void(std::string_view, VersionTag)>& visit) const override;
  std::vector<std::string> similar(std::string_view name) const override;
  std::optional<Slots> vtable(std::string_view symbol) const override;
  void require_intact() const override { symbols_.require_intact(); }

  const Relocated& relocated() const;

  // Symbols that it defines and uses, but that its own hash table does not find.
  const std::vector<Reference>& unreachable_definitions() const;

  // The virtual tables of its classes that derive from an exported or imported class.
  const std::vector<DerivedTable>& derived_tables() const;
  void name_private_functions(LocalNames& names) const;
  std::string class_name(const DerivedTable& table) const;

  // For each text, whether it is among the library's constants.
  std::vector<bool> holds(const std::vector<std::string>& texts) const;

 private:
  Reference reference_to(uint32_t index, bool static_tls) const;
  std::optional<Elf64_Sym> find(const Reference& reference) const;

  FileAddress address_;
  ElfImage image_;
  SymbolTable symbols_;
  NeedByIndex need_by_index_;
  Lazy<Relocated> relocated_;
  Lazy<std::vector<Reference>> unreachable_;
  Lazy<SimilarityIndex> similar_[kSimilarityGroups];
  Lazy<std::vector<Pointer>> pointers_;
  Lazy<std::vector<DerivedTable>> derived_tables_;
};

// Opens each file once, however many paths lead to it.
class ElfFiles {
 public:
  using Opened = std::variant<std::shared_ptr<ElfModule>, Refusal>;

  Opened open(const std::string& path);

 private:
  std::mutex mutex_;
  std::map<FileId, std::shared_ptr<ElfModule>> modules_;
};

}  // namespace abicheck
