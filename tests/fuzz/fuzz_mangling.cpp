#include "names/similar.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view symbol(reinterpret_cast<const char*>(data), size);
  abicheck::similarity_group(symbol);
  abicheck::similarity_key(symbol);
  return 0;
}
