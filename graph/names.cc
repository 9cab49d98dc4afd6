#include "graph/names.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace tflq {
namespace {

constexpr size_t kLongestName = 72;
constexpr size_t kKeptHead = 34;
constexpr size_t kKeptTail = 28;

// "package.module.Class_attribute" gives "attribute", and a class without one gives nothing.
std::string WithoutClass(const std::string& part) {
  const size_t dot = part.rfind('.');
  if (dot == std::string::npos || dot + 1 == part.size() || !absl::ascii_isupper(part[dot + 1]))
    return part;
  const size_t underscore = part.find('_', dot);
  return underscore == std::string::npos ? "" : part.substr(underscore + 1);
}

std::string LastPath(std::string_view name) {
  const std::vector<std::string> paths = absl::StrSplit(Piece(name), ';', absl::SkipEmpty());
  if (paths.empty()) return "";
  // After the last path come a number that makes the name unique, and the steps of rewrites.
  const size_t digits = std::min(paths.back().find_first_not_of("0123456789"), paths.back().size());
  const bool has_ending =
      paths.size() > 1 && (digits == paths.back().size() || paths.back()[digits] == '/');
  const std::string path =
      has_ending ? paths.end()[-2] + paths.back().substr(digits) : paths.back();
  std::vector<std::string> parts = absl::StrSplit(path, '/');
  std::ranges::transform(parts, parts.begin(), WithoutClass);
  std::erase(parts, "");
  return absl::StrJoin(parts, "/");
}

std::string WithoutMiddle(const std::string& name) {
  if (name.size() <= kKeptHead + 3 + kKeptTail) return name;
  const auto inside_character = [&](size_t i) { return (name[i] & 0xc0) == 0x80; };
  size_t head = kKeptHead;
  size_t tail = name.size() - kKeptTail;
  while (head > 0 && inside_character(head)) --head;
  while (tail < name.size() && inside_character(tail)) ++tail;
  // The first number in the middle is usually the layer's.
  std::string number;
  for (size_t i = name.find_first_of("0123456789", head); i < tail && absl::ascii_isdigit(name[i]);
       ++i)
    number += name[i];
  return Cat(name.substr(0, head), "...", number.empty() || number.size() > 4 ? "" : number + "...",
             name.substr(tail));
}

}  // namespace

std::string ShortName(std::string_view name) {
  if (name.size() <= kLongestName) return std::string(name);
  // FNV-1a, which gives the same code in every build.
  uint32_t code = 2166136261;
  for (const char byte : name) code = (code ^ static_cast<uint8_t>(byte)) * 16777619;
  return absl::StrFormat("%s#%06x", WithoutMiddle(LastPath(name)), (code >> 24 ^ code) & 0xffffff);
}

std::string RegionKindName(std::string_view kind) {
  std::string name = absl::AsciiStrToUpper(Piece(kind));
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace tflq
