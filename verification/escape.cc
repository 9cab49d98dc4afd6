#include "verification/escape.h"

#include <utf8proc.h>

#include <cstdint>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace tflq {
namespace {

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
    int32_t point = 0;
    // Negative where the bytes are not UTF-8.
    const auto length =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &point);
    if (length > 0 && IsPlain(point)) {
      plain += text.substr(0, length);
    } else if (length > 1) {
      absl::StrAppendFormat(&plain, "\\u%04x", point);
    } else {
      absl::StrAppendFormat(&plain, "\\x%02x", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(length > 0 ? length : 1);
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
