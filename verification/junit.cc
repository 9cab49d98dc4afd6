#include <algorithm>

#include "absl/strings/str_split.h"
#include "verification/escape.h"
#include "verification/report.h"

namespace tflq {

std::string RenderJUnit(const Report& report) {
  const std::string model = EscapeForXml(report.candidate.path);
  const auto open_case = [&](std::string_view name) {
    return Cat("    <testcase classname=\"", model, "\" name=\"", EscapeForXml(name), "\">");
  };
  const std::vector<GateResult>& gates = report.gates.results;
  std::string cases;
  for (const GateResult& gate : gates) {
    const std::string message = EscapeForXml(gate.message);
    cases += Cat(open_case(gate.name),
                 gate.passed ? Cat("<system-out>", message, "</system-out>")
                             : Cat("<failure message=\"", message, "\">", message, "</failure>"),
                 "</testcase>\n");
  }
  // Some CI servers report a file without test cases as broken, so it gets a skipped one.
  if (gates.empty()) {
    cases = Cat(open_case("gates"), "<skipped message=\"no gate was set\"/></testcase>\n");
  }
  std::string summary;
  const std::string text = RenderSummary(report);
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    summary += EscapeForXml({line.data(), line.size()}) + '\n';
  }
  const std::string counts =
      Cat(" tests=\"", std::max<size_t>(gates.size(), 1), "\" failures=\"",
          std::ranges::count(gates, false, &GateResult::passed), "\" errors=\"0\"");
  return Cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites", counts,
             ">\n  <testsuite name=\"quantize_model\"", counts, " skipped=\"",
             gates.empty() ? 1 : 0, "\">\n", cases, "    <system-out>", summary,
             "</system-out>\n  </testsuite>\n</testsuites>\n");
}

}  // namespace tflq
