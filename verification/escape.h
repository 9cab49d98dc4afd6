#ifndef TFLQ_VERIFICATION_ESCAPE_H_
#define TFLQ_VERIFICATION_ESCAPE_H_

#include <string>
#include <string_view>

// Names come from files that anyone may have made. These keep them plain text wherever they go.

namespace tflq {

// Valid UTF-8 on one line. Control characters, marks that reorder text and bytes that are not
// UTF-8 are spelled out, as \x1b or \u202e. Escaping twice changes nothing more.
std::string EscapeForTerminal(std::string_view text);

// For element content and quoted attributes, in XML and in HTML.
std::string EscapeForXml(std::string_view text);

// One field, quoted where needed, that a spreadsheet will not take for a formula.
std::string EscapeForCsv(std::string_view text);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_ESCAPE_H_
