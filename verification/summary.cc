#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "verification/glance.h"
#include "verification/report.h"
#include "verification/text_block.h"
#include "verification/wording.h"

namespace tflq {
namespace {

constexpr size_t kMostGroups = 12;
constexpr size_t kMostNames = 3;
constexpr size_t kMostPartsShown = 4;
constexpr size_t kMostLayers = 5;

// "CONV_2D 'a', ADD 'b'", or counts by type where the names would be too many. Operators are called
// what they are in the user's file, and a region counts as one.
std::string GroupText(const std::vector<const OperatorRecord*>& group) {
  std::vector<std::string> names;
  std::set<std::string> named;
  std::vector<std::pair<std::string, int>> counts;
  for (const OperatorRecord* op : group) {
    const SourceOperator source =
        op->origins.empty() ? SourceOperator{op->type, op->name} : op->origins[0];
    const std::string name =
        op->region.empty() ? Cat(source.type, " ", Quoted(source.name)) : op->region;
    if (!named.insert(name).second) continue;
    names.push_back(name);
    const std::string kind = name.substr(0, name.find(" '"));
    const auto count = std::ranges::find(counts, kind, &std::pair<std::string, int>::first);
    ++(count == counts.end() ? counts.emplace_back(kind, 0) : *count).second;
  }
  if (names.size() <= kMostNames) return absl::StrJoin(names, ", ");
  std::vector<std::string> words;
  for (const auto& [kind, count] : counts) words.push_back(Cat(count, " ", kind));
  return Cat(absl::StrJoin(words, ", "), ", from ", Quoted(group[0]->name), " on");
}

// Nine digits give back the very float32.
void AddIntegerEnds(const Census& census, TextBlock& block) {
  // A language model has hundreds, for its caches.
  constexpr size_t kMostEnds = 16;
  for (const IntegerEnd& end : census.integer_ends) {
    if (&end - census.integer_ends.data() == kMostEnds) {
      return block.Row("ends", Cat("and ", census.integer_ends.size() - kMostEnds,
                                   " more, which the JSON report lists"));
    }
    block.Row("ends", Cat(end.is_output ? "output " : "input ", Quoted(end.name),
                          end.signature.empty() ? "" : Cat(" of ", Quoted(end.signature)), ": ",
                          TypeName(end.type), ", scale ", absl::StrFormat("%.9g", end.params.scale),
                          ", zero point ", end.params.zero_point));
    if (end.lifted) block.Row("ends", "  " + DescribeLifted(*end.lifted));
  }
}

// "range selection, weight rounding (7 layers)"
std::string MethodsText(const ConversionRecord& record) {
  return absl::StrJoin(record.methods, ", ", [&](std::string* text, const std::string& method) {
    const auto layers = record.method_layers.find(method);
    *text += method;
    if (layers != record.method_layers.end())
      *text += Cat(" (", Counted(layers->second, "layer"), ")");
  });
}

void AddOperators(const Report& report, TextBlock& block) {
  block.Row("operators", DescribeCensus(report.census));
  const std::vector<OperatorRecord> operators = ExceptionalOperators(report);
  std::vector<std::vector<const OperatorRecord*>> groups;
  size_t left_out = 0;
  for (const OperatorRecord& op : operators) {
    const auto group = std::ranges::find_if(groups, [&](const auto& members) {
      return members[0]->precision == op.precision && members[0]->reason == op.reason;
    });
    if (group != groups.end()) {
      group->push_back(&op);
    } else if (groups.size() < kMostGroups) {
      groups.push_back({&op});
    } else {
      ++left_out;
    }
  }
  for (const auto& group : groups) {
    const std::string& reason = group[0]->reason;
    block.Row("operators", Cat("in ", PrecisionName(group[0]->precision), ": ", GroupText(group),
                               reason.empty() ? "" : ": ", reason));
  }
  if (left_out > 0) {
    block.Row("operators",
              Cat("and ", left_out,
                  " more; " TFLQ_OPTION(json) " and " TFLQ_OPTION(report) " list them all"));
  }
}

std::string EndName(const std::string& signature, const std::string& name) {
  return signature.empty() ? Quoted(name) : Cat(Quoted(name), " of ", Quoted(signature));
}

void AddOutput(const OutputComparison& output, TextBlock& block) {
  std::vector<std::string> figures;
  if (output.error.count == 0) {
    figures = {"empty on every sample"};
  } else if (!output.discrete) {
    figures = {"SQNR " + Decibels(output.error.SqnrDb()),
               "cosine " + Fixed(output.error.Cosine(), 4),
               "largest error " + Brief(output.error.max_error),
               "worst sample " + Decibels(output.spread.worst_sample_db)};
  }
  if (output.agreement && output.agreement->total > 0) {
    figures.push_back(AgreementText(output));
  }
  block.Row("output",
            Cat(EndName(output.signature, output.name), ": ", absl::StrJoin(figures, ", ")));

  std::vector<PartComparison> parts = NamedParts(output);
  std::ranges::stable_sort(parts, {}, [](const PartComparison& p) { return p.error.SqnrDb(); });
  for (size_t i = 0; i < std::min(parts.size(), kMostPartsShown); ++i) {
    block.Row("output",
              Cat("  part ", Quoted(parts[i].name), ": ", Decibels(parts[i].error.SqnrDb())));
  }
  if (parts.size() > kMostPartsShown) {
    block.Row("output", Cat("  and ", Counted(parts.size() - kMostPartsShown, "better part")));
  }
}

void AddMetric(const MetricResult& metric, TextBlock& block) {
  for (const PairedFigure& figure : metric.figures) {
    block.Row(figure.label,
              Cat(figure.ValueText(figure.reference), " -> ", figure.ValueText(figure.candidate),
                  ", ", figure.DropText(),
                  figure.interval ? Cat(" (95% confidence: ", figure.IntervalText(), ")") : ""));
  }
  for (const JointFigure& figure : metric.joint)
    block.Row(metric.figures.back().label, figure.text);
  block.Row("metric", Cat(metric.subject, ", against ", metric.truth));
}

void AddComparison(const Report& report, TextBlock& block) {
  if (!report.comparison) return block.Row("verified", "no: there was no data to compare on");
  const Comparison& comparison = *report.comparison;
  for (const FedInput& input : comparison.inputs) {
    block.Row("fed", Cat(EndName(input.signature, input.name), ": ", RangeText(input.range)));
  }
  if (comparison.samples > 0)
    block.Row(report.on_generated_inputs ? "tried" : "verified", "on " + SamplesText(report));
  for (const OutputComparison& output : comparison.outputs) AddOutput(output, block);
  if (comparison.metric) AddMetric(*comparison.metric, block);
}

void AddLayers(const LayerAnalysis& analysis, TextBlock& block) {
  if (analysis.unmatched > std::ssize(analysis.layers)) {
    block.Row("layers", Cat("only ", analysis.layers.size(), " could be compared; ",
                            analysis.unmatched, " have no counterpart in the reference"));
  }
  for (const Layer* layer : WorstLayers(analysis, kMostLayers)) {
    const std::string clipped =
        layer->clipped.hits > 0 ? Cat(", ", Percentage(layer->clipped.Percent()), " clipped") : "";
    block.Row("worst", Cat(Decibels(layer->isolated->SqnrDb()), " alone, ",
                           Decibels(layer->accumulated.SqnrDb()), " accumulated", clipped, ": ",
                           layer->type, " ", Quoted(layer->name)));
  }
}

}  // namespace

std::string RenderSummary(const Report& report) {
  TextBlock block;
  block.Line(VerdictLine(report));
  block.Line(
      Cat(report.reference.path, report.conversion ? " -> " : " against ", report.candidate.path));
  block.Row("size", SizeText(report));
  for (const std::string& line : CandidateLines(report)) block.Row("tried", line);
  AddOperators(report, block);
  AddIntegerEnds(report.census, block);
  if (report.conversion && !report.conversion->methods.empty()) {
    block.Row("methods", MethodsText(*report.conversion));
  }
  for (const std::string& line : report.data) block.Row("data", line);
  AddComparison(report, block);
  if (report.layers) AddLayers(*report.layers, block);
  for (const std::string& note : AllNotes(report)) block.Row("note", note);
  for (const GateResult& gate : report.gates.results) {
    if (gate.passed) block.Row("passed", Cat(gate.Option(), ": ", gate.message));
  }
  if (!report.next_step.empty()) block.Row("next", report.next_step);
  return block.text() + RenderProblems(report);
}

std::string RenderProblems(const Report& report) {
  TextBlock block;
  for (const std::string& warning : AllWarnings(report)) block.Line("warning: " + warning);
  for (const GateResult& gate : report.gates.results) {
    if (!gate.passed) block.Line(Cat("FAILED ", gate.Option(), ": ", gate.message));
  }
  return block.text();
}

}  // namespace tflq
