#include "io/bytes.h"
#include "io/ld_cache.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    abicheck::read_ld_cache({reinterpret_cast<const char*>(data), size});
  } catch (const abicheck::Damaged&) {
  }
  return 0;
}
