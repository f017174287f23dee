// Just enough of the Itanium C++ mangling to tell what a symbol is called.
//
// `_ZNK10tensorflow6Tensor4flatIfEE...` is a nested name: N, qualifiers, then
// length-prefixed components, each perhaps with template arguments between I
// and E, and a closing E. Demangling 400,000 such names takes seconds; skimming
// the components takes milliseconds. Template arguments are skipped by counting
// brackets, which an exotic expression can mislead; the cost is a missed match.
#pragma once

#include <string_view>

namespace abicheck {

struct NameOutline {
  std::string_view special;   // "TV" for a vtable, "TI" for a typeinfo, ...
  std::string_view outer;     // the outermost namespace; "std" for the standard abbreviations
  std::string_view owner;     // the component before the leaf
  std::string_view leaf;      // an identifier, an operator's code, "(" or "~"
  std::string_view argument;  // the first capitalised identifier in any template argument
};

// For a name that is not mangled, only `leaf` is set.
NameOutline outline(std::string_view symbol);

// The same `outer` as outline() gives, without reading further.
std::string_view outer_namespace(std::string_view symbol);

}  // namespace abicheck
