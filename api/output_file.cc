#include "api/output_file.h"

#include <algorithm>

#include "base/file.h"
#include "base/system/processes.h"
#include "schema/linked_model.h"
#include "schema/model_file.h"
#include "verification/wording.h"

namespace tflq::api {
namespace {

constexpr size_t kReturnEveryBytes = 16 << 20;

// Gives up each piece as it goes, so that the weights are never in memory twice.
Bytes JoinPieces(std::vector<Bytes> pieces) {
  size_t size = 0;
  for (const Bytes& piece : pieces) size += piece.size();
  if (size >= kMappedBytes) {
    if (std::optional<Bytes> spilled = SpillToDisk(pieces)) return *std::move(spilled);
  }
  std::vector<uint8_t> file;
  file.reserve(size);
  size_t returned = 0;
  for (Bytes& piece : pieces) {
    file.insert(file.end(), piece.data(), piece.data() + piece.size());
    piece = {};
    if (file.size() - returned < kReturnEveryBytes) continue;
    sys::ReturnFreedMemory();
    returned = file.size();
  }
  return Bytes::Of(std::move(file));
}

absl::StatusOr<Bytes> Serialize(Model model) {
  TFLQ_ASSIGN_OR_RETURN(std::vector<Bytes> pieces, WriteModel(model));
  model = {};
  return JoinPieces(std::move(pieces));
}

Options OptionsWithoutData(const Options& given) {
  Options options;
  const bool keeps_mode = given.mode == Mode::kFloat16 || given.mode == Mode::kWeightOnly;
  options.mode = keeps_mode ? *given.mode : Mode::kDynamic;
  options.effort = given.effort;
  options.graph_rewrites = given.graph_rewrites;
  options.runtime = given.runtime;
  options.threads = given.threads;
  options.memory_budget = given.memory_budget;
  options.limits = given.limits;
  options.custom_ops = given.custom_ops;
  options.progress = given.progress;
  return options;
}

}  // namespace

absl::StatusOr<Bytes> WithSections(const Bytes& container, const SectionContents& contents) {
  TFLQ_ASSIGN_OR_RETURN(std::vector<Bytes> pieces, ReplaceSections(container, contents));
  return JoinPieces(std::move(pieces));
}

absl::StatusOr<OutputFile> OutputFile::For(const Blob& input, const Options& options,
                                           const Converter& convert, tflq::Report& findings) {
  OutputFile file;
  if (!IsLiteRtLm(input.bytes)) return file;
  file.container_ = ToBytes(input);
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Section> sections, ReadSections(file.container_));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<size_t> linked, LinkedSections(sections));
  file.other_bytes_ = std::ssize(input.bytes);
  for (size_t place = 0; place < sections.size(); ++place) {
    const auto& [type, role, content] = sections[place];
    if (std::ranges::count(linked, place) > 0) {
      file.linked_[place == linked[0] ? "" : role] = place;
      file.other_bytes_ += kSectionAlignment - std::ssize(content);
    } else if (type == SectionType::kModel && options.member.empty()) {
      const absl::StatusOr<Report> report =
          convert(ToBlob(content, Cat(NameOf(input), "/", role)), OptionsWithoutData(options));
      if (absl::IsUnimplemented(report.status())) {
        findings.warnings.push_back(Cat("The model ", Quoted(role), " was kept as it is: ",
                                        std::string(report.status().message()), "."));
        continue;
      }
      TFLQ_RETURN_IF_ERROR(report.status());
      const int64_t saved = std::ssize(content) - std::ssize(report->output.bytes);
      findings.notes.push_back(
          saved <= 0
              ? Cat("The model ", Quoted(role), " would get no smaller, and was kept as it is.")
              : Cat("The model ", Quoted(role), " went from ", content.size(), " to ",
                    report->output.bytes.size(), " bytes without data, and was not verified. ",
                    "To fit and verify it, give its data with " TFLQ_OPTION(member) " ", role,
                    "."));
      if (saved <= 0) continue;
      file.others_[place] = ToBytes(report->output);
      file.other_bytes_ += kSectionAlignment - saved;
    }
  }
  return file;
}

absl::StatusOr<Bytes> OutputFile::With(Model model) const {
  if (container_.empty()) return Serialize(std::move(model));
  SectionContents contents = others_;
  for (auto& [role, part] : Unlink(std::exchange(model, {}))) {
    TFLQ_ASSIGN_OR_RETURN(contents[linked_.at(role)], Serialize(std::move(part)));
  }
  return WithSections(container_, contents);
}

}  // namespace tflq::api
