#include "verification/page/page.h"

#include "absl/strings/str_replace.h"
#include "verification/escape.h"

namespace tflq {
namespace {

constexpr unsigned char kPage[] = {
#include "report_page.inc"
};

}  // namespace

std::string RenderHtml(const Report& report) {
  const absl::string_view page(reinterpret_cast<const char*>(kPage), sizeof(kPage));
  // One pass, so that a name which looks like a placeholder stays a name.
  return absl::StrReplaceAll(
      page, {{"{{title}}", EscapeForXml(report.candidate.path)}, {"{{data}}", PageData(report)}});
}

}  // namespace tflq
