#include "verification/escape.h"

#include <cstdint>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace tflq {
namespace {

struct CodePoint {
  uint32_t value = 0;
  // 0 where the bytes are not UTF-8.
  size_t length = 0;
};

CodePoint DecodeFirst(std::string_view text) {
  const uint8_t lead = text[0];
  if (lead < 0x80) return {lead, 1};
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length) return {};
  uint32_t value = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    const uint8_t next = text[i];
    if ((next & 0xc0) != 0x80) return {};
    value = value << 6 | (next & 0x3f);
  }
  constexpr uint32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = value >= 0xd800 && value <= 0xdfff;
  if (value < kSmallest[length] || value > 0x10ffff || surrogate) return {};
  return {value, length};
}

bool IsPlain(uint32_t c) {
  const bool control = c < 0x20 || (c >= 0x7f && c <= 0x9f);
  const bool moves_text = c == 0x61c || c == 0x200e || c == 0x200f ||
                          (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
  const bool banned_in_xml = c == 0xfffe || c == 0xffff;
  return !control && !moves_text && !banned_in_xml;
}

}  // namespace

std::string EscapeForTerminal(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const CodePoint point = DecodeFirst(text);
    if (point.length > 0 && IsPlain(point.value)) {
      plain += text.substr(0, point.length);
    } else if (point.length > 1) {
      absl::StrAppendFormat(&plain, "\\u%04x", point.value);
    } else {
      absl::StrAppendFormat(&plain, "\\x%02x", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(point.length > 0 ? point.length : 1);
  }
  return plain;
}

std::string EscapeForXml(std::string_view text) {
  return absl::StrReplaceAll(
      EscapeForTerminal(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string EscapeForCsv(std::string_view text) {
  const std::string plain = EscapeForTerminal(text);
  // Where the list separator is a semicolon, a spreadsheet starts a new cell after each one, and
  // fused operators have many in their names.
  std::string field;
  bool starts_cell = true;
  for (const char c : plain) {
    if (starts_cell && (c == '=' || c == '+' || c == '-' || c == '@')) field += '\'';
    starts_cell = c == ';' || (starts_cell && (c == ' ' || c == '"'));
    field += c;
    if (c == '"') field += c;
  }
  return field.find_first_of(",;\"") == std::string::npos ? field : '"' + field + '"';
}

}  // namespace tflq
