// Searches a library's read-only data for string constants.
//
// Some things that a library was compiled against leave no symbol, only a string:
// the module that NumPy's `import_array` imports, or the Python that pybind11 checks for.
#pragma once

#include "elf/image.h"

namespace abicheck {

// For each text, whether it occurs.
std::vector<bool> find_constants(const File& file, const ElfImage& image,
                                 const std::vector<std::string>& texts);

}  // namespace abicheck
