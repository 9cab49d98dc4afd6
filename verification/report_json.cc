#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "verification/escape.h"
#include "verification/glance.h"
#include "verification/json_values.h"
#include "verification/page/page.h"

namespace tflq {
namespace {

constexpr size_t kWorstOnPage = 8;

// None of these measurements is more precise than a float, so further digits are left out.
Json Measured(double value) {
  return std::abs(value) < 1e38 ? FloatJson(static_cast<float>(value)) : Json(value);
}

template <typename Items, typename Convert>
Json ArrayOf(const Items& items, const Convert& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json InputJson(const FedInput& input) {
  return {{"signature", input.signature},
          {"name", input.name},
          {"range", RangeJson(input.range)},
          {"clipped_percent", Measured(input.clipped.Percent())}};
}

Json PartJson(const PartComparison& part) {
  return {{"name", part.name}, {"sqnr_db", Measured(part.error.SqnrDb())}};
}

Json OutputJson(const OutputComparison& output) {
  const bool real = !output.discrete && output.error.count > 0;
  const bool agrees = output.agreement && output.agreement->total > 0;
  return {{"signature", output.signature},
          {"name", output.name},
          {"sqnr_db", real ? Measured(output.error.SqnrDb()) : Json()},
          {"cosine", real ? Measured(output.error.Cosine()) : Json()},
          {"max_error", Measured(output.error.max_error)},
          {"worst_sample_db", real ? Measured(output.spread.worst_sample_db) : Json()},
          {"variation_db", real && output.spread.variation_db < kSqnrLimit
                               ? Measured(output.spread.variation_db)
                               : Json()},
          {"agreement_percent", agrees ? Measured(output.agreement->Percent()) : Json()},
          {"parts", ArrayOf(NamedParts(output), PartJson)},
          {"kind", KindName(output.kind)},
          {"spectral_distance_db", output.spectrum.count > 0
                                       ? Measured(std::sqrt(output.spectrum.MeanSquaredError()))
                                       : Json()}};
}

Json FigureJson(const PairedFigure& figure) {
  return {{"name", figure.name},
          {"reference", Measured(figure.reference)},
          {"candidate", Measured(figure.candidate)},
          {"drop", Measured(figure.drop)},
          {"drop_low", figure.interval ? Measured(figure.interval->lo) : Json()},
          {"drop_high", figure.interval ? Measured(figure.interval->hi) : Json()}};
}

Json MetricJson(const MetricResult& metric) {
  Json json = FigureJson(metric.main());
  json["labelled"] = metric.labelled;
  json["truth"] = metric.truth;
  for (const PairedFigure& figure : std::span(metric.figures).subspan(1)) {
    json[figure.name] = FigureJson(figure);
  }
  for (const JointFigure& figure : metric.joint) json[figure.name] = Measured(figure.value);
  return json;
}

// The fields `top1` and `top5`, which are older than `metric` and spell two of its keys otherwise.
Json AccuracyJson(const std::optional<MetricResult>& metric, std::string_view name) {
  if (!metric || !metric->labelled) return {};
  const auto figure = std::ranges::find(metric->figures, name, &PairedFigure::name);
  if (figure == metric->figures.end()) return {};
  Json json = FigureJson(*figure);
  return {{"reference_percent", json["reference"]},
          {"candidate_percent", json["candidate"]},
          {"drop", json["drop"]},
          {"drop_low", json["drop_low"]},
          {"drop_high", json["drop_high"]}};
}

Json ComparisonJson(const Comparison& comparison, const Report& report) {
  return {{"samples", comparison.samples},
          {"on_calibration_data", report.on_calibration_data},
          {"held_out", report.held_out},
          {"on_generated_inputs", report.on_generated_inputs},
          {"inputs", ArrayOf(comparison.inputs, InputJson)},
          {"outputs", ArrayOf(comparison.outputs, OutputJson)},
          {"top1", AccuracyJson(comparison.metric, "top1")},
          {"top5", AccuracyJson(comparison.metric, "top5")},
          {"metric", comparison.metric ? MetricJson(*comparison.metric) : Json()}};
}

Json GateJson(const GateResult& gate) {
  return {{"name", gate.name},
          {"passed", gate.passed},
          {"limit", gate.limit},
          {"value", gate.value},
          {"message", gate.message}};
}

Json OperatorJson(const OperatorRecord& op) {
  Json origins = Json::array();
  for (const SourceOperator& origin : op.origins)
    origins.push_back({{"type", origin.type}, {"name", origin.name}});
  return {{"subgraph", op.subgraph}, {"type", op.type},
          {"name", op.name},         {"precision", PrecisionName(op.precision)},
          {"reason", op.reason},     {"origins", origins},
          {"region", op.region}};
}

Json LayerJson(const Layer& layer) {
  const bool quantized = layer.params.scale != 0;
  return {{"subgraph", layer.subgraph},
          {"node", layer.node},
          {"type", layer.type},
          {"name", layer.name},
          {"precision", PrecisionName(layer.precision)},
          {"isolated_db", layer.isolated ? Measured(layer.isolated->SqnrDb()) : Json()},
          {"accumulated_db", Measured(layer.accumulated.SqnrDb())},
          {"clipped_percent", quantized ? Measured(layer.clipped.Percent()) : Json()},
          {"scale", quantized ? FloatJson(layer.params.scale) : Json()},
          {"zero_point", quantized ? Json(layer.params.zero_point) : Json()},
          {"rescaled", layer.rescaled}};
}

Json IntegerEndJson(const IntegerEnd& end) {
  Json json = {{"signature", end.signature},
               {"name", end.name},
               {"side", end.is_output ? "output" : "input"},
               {"type", TypeName(end.type)},
               {"scale", FloatJson(end.params.scale)},
               {"zero_point", end.params.zero_point}};
  if (!end.lifted) return json;
  json["mean"] = ArrayOf(end.lifted->mean, FloatJson);
  json["std"] = ArrayOf(end.lifted->std, FloatJson);
  json["normalization_shape"] = end.lifted->shape;
  return json;
}

Json ArenaJson(const ArenaRecord& arena) {
  return {{"plain_bytes", arena.plain_bytes},
          {"bytes", arena.bytes},
          {"plain_multiply_adds", arena.plain_multiply_adds},
          {"added_multiply_adds", arena.added_multiply_adds}};
}

Json CandidateJson(const CandidateRecord& candidate) {
  return {{"mode", candidate.mode},
          {"operators", candidate.operators},
          {"bytes", candidate.bytes},
          {"time_ratio", Measured(candidate.time_ratio)},
          {"time_is_measured", candidate.time_is_measured},
          {"sqnr_db", Measured(candidate.outcome.sqnr_db)},
          {"meets_goal", candidate.meets_goal},
          {"chosen", candidate.chosen}};
}

Json ConversionJson(const ConversionRecord& record) {
  return {{"calibration_samples", record.calibration_samples},
          {"methods", record.methods},
          {"method_layers", record.method_layers},
          {"candidates", ArrayOf(record.candidates, CandidateJson)},
          {"arena", record.arena ? ArenaJson(*record.arena) : Json()}};
}

Json LiteRtJson(const LiteRtRecord& record) {
  const bool ran = record.failure.empty();
  return {{"library", record.library},
          {"accelerator", record.gpu ? "gpu" : "cpu"},
          {"reference_seconds", record.reference_seconds},
          {"seconds", ran ? Json(record.seconds) : Json()},
          {"failure", ran ? Json() : Json(record.failure)}};
}

Json FallbackJson(const CpuFallback& op) {
  return {{"subgraph", op.subgraph}, {"type", op.type}, {"name", op.name}, {"reason", op.reason}};
}

Json TargetJson(const TargetRecord& target) {
  const auto positive = [](auto value) { return value > 0 ? Json(value) : Json(); };
  return {{"resolver_calls", target.resolver_calls},
          {"arena_bytes", positive(target.arena_bytes)},
          {"reference_arena_bytes", positive(target.reference_arena_bytes)},
          {"cpu_fallbacks", ArrayOf(target.cpu_fallbacks, FallbackJson)},
          {"oldest_runtime", target.oldest_runtime.empty() ? Json() : Json(target.oldest_runtime)},
          {"not_delegated", ArrayOf(target.not_delegated, FallbackJson)},
          {"predicted_time_ratio", positive(target.time_ratio)}};
}

Json ReportJson(const Report& report) {
  const std::vector<OperatorRecord>& operators =
      report.conversion ? report.conversion->operators : report.census.operators;
  Json json = {
      {"version", kReportVersion},
      {"passed", report.gates.passed()},
      {"reference", FileJson(report.reference)},
      {"candidate", FileJson(report.candidate)},
      {"operator_counts", CensusJson(report.census)},
      {"integer_ends", ArrayOf(report.census.integer_ends, IntegerEndJson)},
      {"conversion", report.conversion ? ConversionJson(*report.conversion) : Json()},
      {"data", report.data},
      {"generated_samples", report.generated_samples},
      {"comparison", report.comparison ? ComparisonJson(*report.comparison, report) : Json()},
      {"litert", report.litert ? LiteRtJson(*report.litert) : Json()},
      {"gates", ArrayOf(report.gates.results, GateJson)},
      {"warnings", AllWarnings(report)},
      {"notes", AllNotes(report)},
      {"operators", ArrayOf(operators, OperatorJson)},
      {"layers", report.layers ? ArrayOf(report.layers->layers, LayerJson) : Json()}};
  if (report.target) json["target"] = TargetJson(*report.target);
  return json;
}

void SpellOutControls(Json& value) {
  if (value.is_string()) value = EscapeForTerminal(value.get_ref<const std::string&>());
  if (!value.is_structured()) return;
  for (Json& member : value) SpellOutControls(member);
}

Json HistogramJson(const Layer& layer) {
  if (layer.histogram.empty()) return {};
  return {{"range", RangeJson(layer.histogram_range)},
          {"observed", RangeJson(layer.observed)},
          {"chosen", RangeJson(layer.representable)},
          {"counts", layer.histogram}};
}

Json FigureCardJson(const PairedFigure& figure) {
  return {{"label", figure.label},
          {"reference", figure.ValueText(figure.reference)},
          {"candidate", figure.ValueText(figure.candidate)},
          {"detail", figure.interval ? Cat(figure.DropText(), " (95%: ", figure.IntervalText(), ")")
                                     : figure.DropText()}};
}

std::string Base64(const std::vector<uint8_t>& bytes) {
  return absl::Base64Escape({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

Json PredictionJson(const Prediction& shown) {
  const auto box_json = [](const Prediction::Box& box) -> Json {
    const Rectangle& area = box.area;
    return {
        {"area", {Measured(area.x), Measured(area.y), Measured(area.width), Measured(area.height)}},
        {"label", box.label},
        {"caption", box.caption}};
  };
  // The page only colours the classes, so their lowest byte is enough.
  return {{"boxes", ArrayOf(shown.boxes, box_json)},
          {"mask", Base64({shown.mask.begin(), shown.mask.end()})},
          {"mask_width", shown.mask_width},
          {"lines", shown.lines}};
}

Json ThumbnailJson(const Thumbnail& image) {
  return {{"width", image.width}, {"height", image.height}, {"pixels", Base64(image.pixels)}};
}

Json ChangedSampleJson(const ChangedSample& sample) {
  Json json = ThumbnailJson(sample.image);
  json.update({{"name", sample.name},
               {"sqnr_db", Measured(sample.sqnr_db)},
               {"reference", PredictionJson(sample.reference)},
               {"candidate", PredictionJson(sample.candidate)}});
  return json;
}

}  // namespace

Json FloatJson(float value) {
  char digits[32];
  const char* end = std::to_chars(std::begin(digits), std::end(digits), value).ptr;
  double number = 0;
  const bool parsed = absl::SimpleAtod(absl::string_view(digits, end - digits), &number);
  return parsed && std::isfinite(number) ? Json(number) : Json();
}

Json RangeJson(Range range) {
  return range.empty() ? Json() : Json{{"min", FloatJson(range.lo)}, {"max", FloatJson(range.hi)}};
}

Json FileJson(const ModelFileFacts& file) { return {{"path", file.path}, {"bytes", file.bytes}}; }

Json CensusJson(const Census& census) {
  Json counts;
  for (const Precision precision : kAllPrecisions) {
    counts[std::string(PrecisionName(precision))] = census.Count(precision);
  }
  return counts;
}

std::string JsonText(const Json& document, int indent) {
  return document.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

std::string RenderJson(const Report& report) { return JsonText(ReportJson(report)); }

std::string PageData(const Report& report) {
  Json data = ReportJson(report);
  data["operators"] = ArrayOf(ExceptionalOperators(report), OperatorJson);
  for (size_t i = 0; i < report.gates.results.size(); ++i) {
    data["gates"][i]["option"] = report.gates.results[i].Option();
  }
  data["verdict"] = VerdictLine(report);
  data["glance"] = ArrayOf(RowsAtAGlance(report), [](const auto& row) {
    return Json::array({row.first, row.second});
  });
  data["changed"] = ArrayOf(report.changed_samples, ChangedSampleJson);
  data["generated"] = ArrayOf(report.generated_images, ThumbnailJson);
  if (report.comparison && report.comparison->metric) {
    const MetricResult& metric = *report.comparison->metric;
    data["metric_cards"] = ArrayOf(metric.figures, FigureCardJson);
    data["metric_lines"] = ArrayOf(metric.joint, [](const JointFigure& f) { return f.text; });
    data["metric_lines"].push_back(Cat("metric: ", metric.subject, ", against ", metric.truth));
  }
  if (report.layers) {
    data["histograms"] = ArrayOf(report.layers->layers, HistogramJson);
    const auto place = [&](const Layer* layer) { return layer - report.layers->layers.data(); };
    data["worst"] = ArrayOf(WorstLayers(*report.layers, kWorstOnPage), place);
    data["layer_samples"] = report.layers->samples;
    data["unmatched"] = report.layers->unmatched;
  }
  SpellOutControls(data);
  // Without a "<", nothing in a name can end the script element that holds the data.
  return absl::StrReplaceAll(JsonText(data, -1), {{"<", "\\u003c"}});
}

std::string RenderExplorerJson(const LayerAnalysis& analysis) {
  // Above this a layer is practically exact. Higher values would stretch the colour scale, and hide
  // the differences among the others.
  constexpr double kBestShownDb = 60;
  Json results = Json::object();
  for (const Layer& layer : analysis.layers) {
    if (!layer.isolated) continue;
    results[layer.tensor_name]["value"] =
        Measured(std::min(layer.isolated->SqnrDb(), kBestShownDb));
  }
  const Json gradient = {{{"stop", 0}, {"bgColor", "#e5533d"}},
                         {{"stop", 0.5}, {"bgColor", "#f4d35e"}},
                         {{"stop", 1}, {"bgColor", "#74c69d"}}};
  return JsonText({{"results", results}, {"gradient", gradient}});
}

}  // namespace tflq
