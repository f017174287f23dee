// Reads the input as a snapshot's members: the index, then blocks, with "@@@@" between.
#include <numeric>

#include "store/writer.h"

using namespace abicheck;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<std::string> members;
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  for (size_t cut = 0; cut != rest.npos; rest.remove_prefix(cut == rest.npos ? 0 : cut + 4)) {
    members.emplace_back(rest.substr(0, cut = rest.find("@@@@")));
  }
  try {
    auto store = std::make_shared<Store>(members[0], [&](size_t block) {
      if (block + 1 >= members.size()) throw Damaged("no such block");
      return members[block + 1];
    });
    std::vector<uint32_t> numbers(std::min<size_t>(store->index().modules.size(), 4));
    std::iota(numbers.begin(), numbers.end(), 0);
    for (uint32_t number : numbers) {
      StoredModule module(store, number);
      module.for_each_export([&](std::string_view name, VersionTag) {
        module.defines(Reference(name));
        module.similar(name);
        module.vtable(name);
      });
    }
    StoreWriter(*store).finish(numbers);
  } catch (const Damaged&) {
  }
  return 0;
}
