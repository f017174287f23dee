#include "kin.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view symbol(reinterpret_cast<const char*>(data), size);
  abicheck::kin_group(symbol);
  abicheck::kin_key(symbol);
  return 0;
}
