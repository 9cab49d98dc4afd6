// The commands, and their reports.

#include "api/c/handles.h"
#include "api/option_table.h"

struct tflq_report {
  tflq::api::Status status;
  bool passed = false;
  tflq::api::Blob output;
  std::map<std::string, std::string, std::less<>> texts;
};

namespace tflq::api::c {
namespace {

Result<Blob> BlobOf(const tflq_model* given) {
  tflq_model model;
  if (Status status = ReadStruct(given, "tflq_model", model); !status.ok()) return status;
  if (model.data != nullptr) {
    return Blob{{static_cast<const uint8_t*>(model.data), model.size}, TextOf(model.name)};
  }
  if (model.name == nullptr) return Usage("tflq_model has neither data nor a path");
  return LoadFile(model.name);
}

std::string Lines(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

void Fill(Report from, tflq_report& to) {
  to.output = std::move(from.output);
  to.texts = {{"summary", std::move(from.summary)},
              {"json", std::move(from.json)},
              {"warnings", Lines(from.warnings)},
              {"failed-gates", Lines(from.failed_gates)}};
  for (auto& [document, text] : from.documents) {
    to.texts[std::string(DocumentName(document))] = std::move(text);
  }
  to.passed = from.passed;
}

template <typename Command>
tflq_code Execute(const tflq_model* model, const tflq_options* options, tflq_report** report,
                  const Command& command) {
  if (report == nullptr) return TFLQ_USAGE;
  *report = new (std::nothrow) tflq_report;
  if (*report == nullptr) return TFLQ_OVER_LIMIT;
  (*report)->status = Guarded([&]() -> Status {
    const tflq_options defaults;
    const tflq_options& chosen = options ? *options : defaults;
    if (!chosen.failure.ok()) return chosen.failure;
    const Result<Blob> blob = BlobOf(model);
    if (!blob.ok()) return blob.status();
    Result<Report> result = command(*blob, chosen.options);
    if (result.ok()) Fill(std::move(*result), **report);
    return result.status();
  });
  return CodeOf((*report)->status);
}

std::optional<std::string_view> PartOf(const tflq_report* report, std::string_view part) {
  if (part == "error") {
    if (report == nullptr) return "out of memory";
    if (!report->status.ok()) return report->status.message;
  }
  if (report == nullptr) return std::nullopt;
  const std::span<const uint8_t> output = report->output.bytes;
  if (part == "output" && !output.empty()) {
    return std::string_view(reinterpret_cast<const char*>(output.data()), output.size());
  }
  const auto found = report->texts.find(part);
  if (found == report->texts.end()) return std::nullopt;
  return found->second;
}

}  // namespace

// GCC does not carry the header's attributes over to a definition inside a namespace.
extern "C" {

TFLQ_C_EXPORT const char* tflq_version() { return Version(); }

TFLQ_C_EXPORT tflq_code tflq_quantize(const tflq_model* model, const tflq_options* options,
                                      tflq_report** report) {
  return Execute(model, options, report, Quantize);
}

TFLQ_C_EXPORT tflq_code tflq_verify(const tflq_model* reference, const tflq_model* candidate,
                                    const tflq_options* options, tflq_report** report) {
  return Execute(reference, options, report, [&](const Blob& first, const Options& chosen) {
    const Result<Blob> second = BlobOf(candidate);
    return second.ok() ? Verify(first, *second, chosen) : second.status();
  });
}

TFLQ_C_EXPORT tflq_code tflq_inspect(const tflq_model* model, const tflq_options* options,
                                     tflq_report** report) {
  return Execute(model, options, report, Inspect);
}

TFLQ_C_EXPORT tflq_code tflq_calibrate(const tflq_model* model, const tflq_options* options,
                                       tflq_report** report) {
  return Execute(model, options, report, Calibrate);
}

TFLQ_C_EXPORT void tflq_report_destroy(tflq_report* report) { delete report; }

TFLQ_C_EXPORT int tflq_report_passed(const tflq_report* report) {
  return report != nullptr && report->passed;
}

TFLQ_C_EXPORT const char* tflq_report_get(const tflq_report* report, const char* part,
                                          size_t* size) {
  const std::optional<std::string_view> found = PartOf(report, part ? part : "");
  if (size != nullptr) *size = found ? found->size() : 0;
  return found ? found->data() : nullptr;
}

TFLQ_C_EXPORT tflq_code tflq_report_save(tflq_report* report, const char* part, const char* path) {
  if (report == nullptr) return TFLQ_USAGE;
  Status status = Guarded([&] {
    const std::optional<std::string_view> found = PartOf(report, TextOf(part));
    if (!found) return Usage("the report has no part '" + TextOf(part) + "'");
    return SaveFile(TextOf(path), {reinterpret_cast<const uint8_t*>(found->data()), found->size()});
  });
  const tflq_code code = CodeOf(status);
  if (report->status.ok()) report->status = std::move(status);
  return code;
}

}  // extern "C"
}  // namespace tflq::api::c
