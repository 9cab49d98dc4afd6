#include "verification/glance.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/option_mention.h"
#include "verification/escape.h"
#include "verification/wording.h"

namespace tflq {
namespace {

constexpr size_t kLines = 24;
constexpr size_t kColumns = 100;
constexpr size_t kMargin = 12;
constexpr size_t kMostOutputs = 4;
constexpr size_t kMostIntegerEnds = 4;

// Keeps the end, where names and paths differ, and cuts no character in two.
std::string Tail(std::string_view text, size_t most) {
  if (text.size() <= most) return std::string(text);
  text.remove_prefix(text.size() - most + 3);
  while (!text.empty() && (text.front() & 0xC0) == 0x80) text.remove_prefix(1);
  return Cat("...", text);
}

std::string ShortEndName(const std::string& signature, const std::string& name) {
  return Cat("'", Tail(name, 28), "'",
             signature.empty() ? "" : Cat(" of '", Tail(signature, 16), "'"));
}

// Breaks between words. Every line but the first starts with `indent` spaces.
std::vector<std::string> Wrapped(std::string line, std::string_view text, size_t indent) {
  std::vector<std::string> lines;
  const size_t start = line.size();
  const std::string escaped = EscapeForTerminal(text);
  for (const auto whole : absl::StrSplit(escaped, ' ')) {
    const std::string word = Tail({whole.data(), whole.size()}, kColumns - indent);
    if (line.size() + 1 + word.size() > kColumns && line.size() > start)
      lines.push_back(std::exchange(line, std::string(indent, ' ') + word));
    else
      line += line.size() > start ? " " + word : word;
  }
  lines.push_back(std::move(line));
  return lines;
}

std::string OutputText(const OutputComparison& output) {
  if (output.error.count == 0) return "empty on every sample";
  std::vector<std::string> figures;
  if (output.agreement && output.agreement->total > 0) figures.push_back(AgreementText(output));
  if (output.discrete) return figures.empty() ? "only background in both" : figures[0];
  if (output.kind == OutputKind::kCoordinates)
    figures.push_back("off by " + Brief(std::sqrt(output.error.MeanSquaredError())));
  if (output.spectrum.count > 0)
    figures.push_back("spectrum off by " + Decibels(std::sqrt(output.spectrum.MeanSquaredError())));
  figures.push_back(Cat("SQNR ", Decibels(output.error.SqnrDb()),
                        output.kind == OutputKind::kLogits ? " as probabilities" : ""));
  const std::vector<PartComparison> parts = NamedParts(output);
  if (parts.empty() && figures.size() == 1 && output.kind == OutputKind::kValues)
    figures.push_back("cosine " + Fixed(output.error.Cosine(), 4));
  if (!parts.empty()) {
    const auto worst = std::ranges::min_element(
        parts, {}, [](const PartComparison& part) { return part.error.SqnrDb(); });
    figures.push_back(Cat(Decibels(worst->error.SqnrDb()), " for '", Tail(worst->name, 24), "'"));
  }
  return absl::StrJoin(figures, ", ");
}

void AddAccuracy(const Report& report, std::vector<std::pair<std::string, std::string>>& rows) {
  if (!report.comparison)
    return void(rows.emplace_back("accuracy", "not measured: there was no data"));
  const Comparison& comparison = *report.comparison;
  if (comparison.metric) {
    const PairedFigure& figure = comparison.metric->main();
    rows.emplace_back("accuracy",
                      Cat(figure.label, " ", figure.ValueText(figure.reference), " -> ",
                          figure.ValueText(figure.candidate), ", ", figure.DropText(),
                          figure.interval ? Cat(" (95%: ", figure.IntervalText(), ")") : ""));
    rows.emplace_back("accuracy", Cat("against ", comparison.metric->truth));
  }
  std::vector<const OutputComparison*> outputs;
  for (const OutputComparison& output : comparison.outputs) outputs.push_back(&output);
  if (outputs.size() > kMostOutputs)
    std::ranges::stable_sort(outputs, {},
                             [](const OutputComparison* output) { return output->error.SqnrDb(); });
  for (const OutputComparison* output :
       std::span(outputs).first(std::min(outputs.size(), kMostOutputs)))
    rows.emplace_back(
        "accuracy", Cat(ShortEndName(output->signature, output->name), ": ", OutputText(*output)));
  if (comparison.samples == 0) return;
  rows.emplace_back(
      "accuracy",
      Cat(outputs.size() > kMostOutputs
              ? Cat("and ", Counted(outputs.size() - kMostOutputs, "better output"), ", ")
              : "",
          "on ", SamplesText(report)));
}

}  // namespace

std::string SizeText(const Report& report) {
  const double before = report.reference.bytes;
  const double after = report.candidate.bytes;
  const std::string sizes =
      Cat(ByteCount(report.reference.bytes), " -> ", ByteCount(report.candidate.bytes));
  if (before <= 0 || after <= 0 || before == after) return sizes;
  return Cat(sizes, " (", Fixed(std::max(before, after) / std::min(before, after), 2),
             after < before ? "x smaller)" : "x larger)");
}

std::string AgreementText(const OutputComparison& output) {
  const std::string_view figure = output.kind == OutputKind::kRankedList   ? "overlap "
                                  : output.kind == OutputKind::kSparseMask ? "IoU "
                                  : output.discrete                        ? "agreement "
                                                                           : "top-1 agreement ";
  return Cat(figure, Percentage(output.agreement->Percent()));
}

std::vector<std::string> CandidateLines(const Report& report) {
  std::vector<std::string> lines;
  for (const CandidateRecord& each :
       report.conversion ? report.conversion->candidates : std::vector<CandidateRecord>()) {
    lines.push_back(absl::StrFormat("%-11s %10s  %.2f of float's time  %s%s", each.mode,
                                    ByteCount(each.bytes), each.time_ratio, each.outcome.figures,
                                    each.chosen       ? "  (chosen)"
                                    : each.meets_goal ? ""
                                                      : "  (misses the goal)"));
  }
  return lines;
}

std::string VerdictLine(const Report& report) {
  const std::vector<GateResult>& gates = report.gates.results;
  const size_t warnings = AllWarnings(report).size();
  const std::string also = warnings == 0 ? "" : Cat(", with ", Counted(warnings, "warning"));
  const auto failed = std::ranges::find(gates, false, &GateResult::passed);
  if (failed != gates.end())
    return Cat("FAILED", failed->name == kVerdictGate ? "" : " " + failed->Option(), ": ",
               failed->message);
  if (!gates.empty()) return Cat("PASSED ", Counted(gates.size(), "gate"), also);
  return Cat(report.comparison && !report.on_generated_inputs ? "OK" : "NOT VERIFIED", also);
}

std::vector<std::pair<std::string, std::string>> RowsAtAGlance(const Report& report) {
  std::vector<std::pair<std::string, std::string>> rows = {{"size", SizeText(report)}};
  const std::string operators = Cat("operators: ", DescribeCensus(report.census));
  const double ratio = report.target ? report.target->time_ratio : 0;
  std::string time = ratio > 0 ? Cat("about ", Fixed(ratio, 2), " of float's time; ") : "";
  if (report.litert && report.litert->failure.empty()) time = report.litert->TimeText() + "; ";
  rows.emplace_back("speed", time + operators);
  AddAccuracy(report, rows);
  for (const std::string& line : CandidateLines(report)) rows.emplace_back("tried", line);
  if (!report.next_step.empty()) rows.emplace_back("next", report.next_step);
  return rows;
}

std::string RenderGlance(const Report& report) {
  std::vector<std::pair<std::string, std::string>> rows = RowsAtAGlance(report);
  rows.emplace(rows.begin(), "model",
               Cat(Tail(report.reference.path, 38), report.conversion ? " -> " : " against ",
                   Tail(report.candidate.path, 38)));
  for (const GateResult& gate : report.gates.results) {
    if (!VerdictLine(report).ends_with(gate.message))
      rows.emplace_back(gate.passed ? "passed" : "FAILED", Cat(gate.Option(), ": ", gate.message));
  }
  for (const IntegerEnd& end :
       std::span(report.census.integer_ends)
           .first(std::min(report.census.integer_ends.size(), kMostIntegerEnds))) {
    rows.emplace_back("ends", Cat(ShortEndName(end.signature, end.name), ": ", TypeName(end.type),
                                  ", scale ", absl::StrFormat("%.9g", end.params.scale),
                                  ", zero point ", end.params.zero_point));
    if (end.lifted) rows.emplace_back("ends", DescribeLifted(*end.lifted));
  }
  for (const std::string& line : report.data) rows.emplace_back("data", line);
  // The target's notes say what the application needs, and those that name an option say what was
  // decided for the user. The others only tell what was done.
  for (const std::string& note : report.notes) rows.emplace_back("note", note);
  for (const std::string& note :
       report.conversion ? report.conversion->notes : std::vector<std::string>()) {
    if (note.find(kMentionOpen) != std::string::npos) rows.emplace_back("note", note);
  }

  std::vector<std::string> lines = Wrapped("", VerdictLine(report), 2);
  std::string_view above;
  for (const auto& [label, text] : rows) {
    std::string margin = Cat("  ", label == above ? "" : label);
    margin.resize(kMargin, ' ');
    const std::vector<std::string> more = Wrapped(margin, text, kMargin + 2);
    if (lines.size() + more.size() >= kLines) continue;
    lines.insert(lines.end(), more.begin(), more.end());
    above = label;
  }
  lines.emplace_back("  " TFLQ_OPTION(verbose) " has the rest.");
  return absl::StrJoin(lines, "\n") + "\n";
}

}  // namespace tflq
