#include "data/numbered_names.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/system/paths.h"

namespace tflq::data_io {
namespace {

struct NumberedName {
  // Without leading zeros.
  std::vector<std::string> numbers;
  // The name up to its first number that no letter follows, with "#" for each number.
  std::optional<std::string> series;
};

NumberedName ParseNumbers(const std::string& name) {
  NumberedName parsed;
  std::string pattern;
  for (size_t at = 0; at < name.size();) {
    if (!absl::ascii_isdigit(name[at])) {
      pattern += absl::ascii_tolower(name[at++]);
      continue;
    }
    const size_t end = std::min(name.find_first_not_of("0123456789", at), name.size());
    at = std::min(name.find_first_not_of('0', at), end - 1);
    parsed.numbers.push_back(name.substr(at, end - at));
    pattern += '#';
    if (!parsed.series && !absl::ascii_isalpha(name[end])) parsed.series = pattern;
    at = end;
  }
  return parsed;
}

// Each number is padded to one width, so that the text between numbers counts too.
std::string WithPaddedNumbers(const std::string& name) {
  constexpr size_t kWidth = 24;
  std::string key;
  for (size_t at = 0; at < name.size();) {
    const size_t end = std::min(name.find_first_not_of("0123456789", at), name.size());
    if (end > at) key.append(kWidth - std::min(end - at, kWidth), '0');
    key += absl::AsciiStrToLower(name.substr(at, end - at + 1));
    at = end + 1;
  }
  return key;
}

}  // namespace

bool ComesBefore(const std::string& a, const std::string& b) {
  const auto rank = [](unsigned char c) { return c == '/' ? 0 : c; };
  return std::ranges::lexicographical_compare(a, b, {}, rank, rank);
}

void SortNames(std::vector<std::string>& names) {
  std::ranges::sort(names, ComesBefore);
  std::map<std::string, std::vector<size_t>> places;
  for (size_t i = 0; i < names.size(); ++i) {
    if (const auto series = ParseNumbers(names[i]).series) places[*series].push_back(i);
  }
  for (const auto& [series, own] : places) {
    std::vector<std::pair<std::string, std::string>> members;
    for (const size_t i : own) members.emplace_back(WithPaddedNumbers(names[i]), names[i]);
    std::ranges::sort(members);
    for (size_t i = 0; i < own.size(); ++i) names[own[i]] = std::move(members[i].second);
  }
}

std::vector<std::string> PairingKeys(const std::vector<std::string>& files) {
  std::vector<std::string> stems;
  std::vector<std::vector<std::string>> numbers;
  for (const std::string& file : files) {
    stems.push_back(sys::PathText(sys::ToPath(file).replace_extension()));
    numbers.push_back(ParseNumbers(stems.back()).numbers);
  }
  const auto is_alike = [&](const auto& own) { return own.size() == numbers[0].size(); };
  if (files.empty() || !std::ranges::all_of(numbers, is_alike)) return stems;
  std::vector<std::string> keys(files.size());
  for (size_t n = 0; n < numbers[0].size(); ++n) {
    if (std::ranges::all_of(numbers, [&](const auto& own) { return own[n] == numbers[0][n]; }))
      continue;
    for (size_t i = 0; i < files.size(); ++i) keys[i] += Cat(numbers[i][n], " ");
  }
  return keys[0].empty() ? stems : keys;
}

}  // namespace tflq::data_io
