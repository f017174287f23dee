#include "names/mangling.h"

#include "io/bytes.h"

namespace abicheck {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_one_of(char c, std::string_view set) { return set.find(c) != set.npos; }

class Skimmer {
 public:
  explicit Skimmer(std::string_view after_prefix) : rest_(after_prefix) {}

  // Reads up to the first component, and says whether the name is nested.
  bool enter() {
    if (peek() == 'T' && is_one_of(peek(1), "hv")) {  // A thunk, then its target.
      for (int offsets = take(2)[1] == 'h' ? 1 : 2; offsets > 0; --offsets) skip_past('_');
    } else if (is_one_of(peek(), "TG")) {
      result.special = take(2);
    }
    while (is_one_of(peek(), "ZL")) take(1);
    if (peek() != 'N') return false;
    do take(1);
    while (is_one_of(peek(), "rVKRO"));
    return true;
  }

  std::string_view first_component() { return peek() == 'S' ? "std" : identifier(); }

  void read_components(bool nested) {
    while (!rest_.empty() && peek() != 'E') {
      bool was_prefix = peek() == 'S' && peek(1) == 't';
      if (!read_component()) return;
      if (!nested && !was_prefix && peek() != 'I' && peek() != 'B') return;
    }
  }

  NameOutline result;

 private:
  char peek(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  std::string_view take(size_t count) {
    std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_past(char end) { take(std::min(rest_.find(end), rest_.size()) + 1); }

  std::string_view identifier() {
    size_t length = 0;
    while (is_digit(peek())) {
      length = std::min<size_t>(length * 10 + static_cast<size_t>(take(1)[0] - '0'), kLongestName);
    }
    return take(length);
  }

  void push(std::string_view component) {
    if (starts_with(component, "lts_") || component == "__cxx11" || component == "__1") return;
    if (result.outer.empty()) result.outer = component;
    result.owner = result.leaf;
    result.leaf = component;
  }

  bool read_component() {
    char c = peek();
    if (is_digit(c)) {
      push(identifier());
    } else if (c == 'I') {
      skip_template_arguments();
    } else if (c == 'B') {  // An ABI tag, such as [abi:cxx11].
      take(1);
      identifier();
    } else if (c == 'L') {
      take(1);
    } else if (c == 'S') {
      skip_substitution();
      push("std");
    } else if (is_one_of(c, "CD") && is_digit(peek(1))) {
      push(take(2)[0] == 'C' ? "(" : "~");
    } else if (is_lower(c)) {
      push(take(2));
      return result.leaf != "cv";  // A conversion's type follows.
    } else {
      return false;
    }
    return true;
  }

  void skip_substitution() { is_lower(peek(1)) ? void(take(2)) : skip_past('_'); }

  void skip_template_arguments() {
    size_t depth = 0;
    do {
      char c = peek();
      if (is_digit(c)) {
        std::string_view name = identifier();
        if (result.argument.empty() && !name.empty() && is_upper(name[0])) result.argument = name;
      } else if (c == 'S' || c == 'T') {
        skip_substitution();
      } else if (c == 'A' || (c == 'D' && peek(1) == 'v')) {
        skip_past('_');
      } else if (c == 'L' && is_lower(peek(1))) {  // A literal of a built-in type.
        skip_past('E');
      } else if (c == 'D') {
        depth += is_one_of(take(2).back(), "Tt");
      } else if (c == 'E') {
        take(1);
        --depth;
        skip_enum_value();
      } else {
        depth += is_one_of(take(1)[0], "INLXFJ");
      }
    } while (depth > 0 && !rest_.empty());
  }

  // In `LN3foo3BarE2E`, the 2 is the enumerator's value and not a length.
  void skip_enum_value() {
    size_t digits = 0;
    while (is_digit(peek(digits))) ++digits;
    if (digits > 0 && peek(digits) == 'E' && !is_lower(peek(digits + 1))) take(digits);
  }

  std::string_view rest_;
};

}  // namespace

NameOutline outline(std::string_view symbol) {
  if (!starts_with(symbol, "_Z")) return {{}, {}, {}, symbol, {}};
  Skimmer skimmer(symbol.substr(2));
  skimmer.read_components(skimmer.enter());
  return skimmer.result;
}

std::string_view outer_namespace(std::string_view symbol) {
  if (!starts_with(symbol, "_Z")) return {};
  Skimmer skimmer(symbol.substr(2));
  skimmer.enter();
  return skimmer.first_component();
}

}  // namespace abicheck
