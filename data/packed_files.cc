#include "data/packed_files.h"

#include <re2/re2.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "data/formats/table.h"
#include "data/formats/zip.h"
#include "data/names.h"
#include "schema/archive.h"
#include "schema/tflite_metadata.h"

namespace tflq::data_io {
namespace {

absl::StatusOr<std::vector<ZipMember>> PackedFiles(const Model& model) {
  if (model.archive.data.empty()) return std::vector<ZipMember>();
  TFLQ_ASSIGN_OR_RETURN(const Bytes alone, MoveArchive(model.archive, 0));
  return ListZip(SourceOfBytes(alone));
}

absl::StatusOr<std::string> PackedText(const ZipMember& member) {
  if (member.size == 0) return "";
  TFLQ_ENSURE(member.size <= kResidentBytes, "it is too long for a description of the model");
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, member.Unpack({}));
  return ReadText(file);
}

// Until 2025, Ultralytics wrote its settings as Python prints a dictionary. That differs from JSON
// in its quotes, its numbers as keys, its tuples and three words.
std::string PythonLiteralAsJson(const std::string& text) {
  static const RE2 kToken(R"re((?s)('(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*"|[\w.+-]+|.))re",
                          RE2::Latin1);
  std::string json;
  re2::StringPiece rest(text);
  for (std::string token; RE2::Consume(&rest, kToken, &token);) {
    const bool quoted = token.size() > 1 && (token[0] == '\'' || token[0] == '"');
    if (quoted) absl::CUnescape(token.substr(1, token.size() - 2), &token);
    if (quoted || (!rest.empty() && rest[0] == ':')) {
      json += nlohmann::json(token).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    } else {
      json += token == "None" ? "null"
              : token == "("  ? "["
              : token == ")"  ? "]"
                              : absl::AsciiStrToLower(token);
    }
  }
  return json;
}

// Throws where a field has another type than Ultralytics gives it.
void TakeExportSettings(const nlohmann::json& settings, ModelCard& card) {
  const auto stated = [](const nlohmann::json& object, const char* key) {
    return object.contains(key) && object[key] == true;
  };
  card.by_ultralytics = true;
  card.task = settings.value("task", "");
  // Exports from before there was a "head" name the architecture only in their description.
  const std::string head = settings.value("head", "");
  card.is_rt_detr =
      RE2::PartialMatch(head.empty() ? settings.value("description", "") : head, "(?i)rt-?detr");
  card.picks_boxes = stated(settings, "end2end") || head == "v10Detect" ||
                     head == "RTDETRDecoder" ||
                     (settings.contains("args") && stated(settings["args"], "nms"));
  if (settings.contains("kpt_shape") && !settings["kpt_shape"].is_null()) {
    const nlohmann::json& shape = settings["kpt_shape"];
    card.keypoint_values = shape.at(0).get<uint16_t>() * shape.at(1).get<uint8_t>();
  }
  if (!settings.contains("names")) return;
  const nlohmann::json& names = settings["names"];
  for (size_t i = 0; i < names.size(); ++i) {
    const nlohmann::json& name = names.is_array() ? names.at(i) : names.at(Cat(i));
    card.classes.push_back(name.is_number() ? name.dump() : name.get<std::string>());
  }
}

// Leaves the card alone if the file is another exporter's.
absl::Status ReadExportSettings(const ZipMember& member, ModelCard& card) {
  TFLQ_ASSIGN_OR_RETURN(const std::string text, PackedText(member));
  if (!text.starts_with('{') && member.name.ends_with(".txt")) return absl::OkStatus();
  const nlohmann::json settings = nlohmann::json::parse(
      member.name.ends_with(".txt") ? PythonLiteralAsJson(text) : text, nullptr,
      /*allow_exceptions=*/false);
  TFLQ_ENSURE(!settings.is_discarded(), "it is damaged");
  const auto has = [&](const char* key) { return settings.contains(key); };
  const bool has_yolo_task =
      has("task") && settings["task"].is_string() &&
      IsAmong(settings["task"].get<std::string>(), " detect segment pose obb classify ");
  if (!has_yolo_task && !has("kpt_shape") && !(has("names") && (has("stride") || has("head"))))
    return absl::OkStatus();
  try {
    TakeExportSettings(settings, card);
  } catch (const nlohmann::json::exception& error) {
    return Invalid("it is not as Ultralytics writes it: ", error.what());
  }
  return absl::OkStatus();
}

// An empty line is a class without a name, so the lines are not read as a table.
absl::StatusOr<std::vector<std::string>> ReadClassNames(const ZipMember& member) {
  TFLQ_ASSIGN_OR_RETURN(const std::string text, PackedText(member));
  std::vector<std::string> names = absl::StrSplit(text, '\n');
  for (std::string& name : names) absl::StripAsciiWhitespace(&name);
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

std::string ClassFileFor(const MetadataNotes& notes, const Model& model, const Entry& entry,
                         const std::string& output) {
  const std::vector<int32_t>& outputs = model.subgraphs[0].outputs;
  for (const NamedTensor& named : entry.outputs) {
    const size_t place = std::ranges::find(outputs, named.tensor) - outputs.begin();
    if ((output.empty() || named.name == output) && !notes.class_files.at(place).empty())
      return notes.class_files[place];
  }
  return "";
}

}  // namespace
}  // namespace tflq::data_io

namespace tflq {

absl::StatusOr<ModelCard> ReadModelCard(const Model& model, const Entry& entry,
                                        const std::string& output) {
  using data_io::ZipMember;
  if (entry.subgraph != 0) return ModelCard();
  TFLQ_ASSIGN_OR_RETURN(const MetadataNotes notes, ReadMetadataNotes(model));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<ZipMember> files,
                        data_io::Named(data_io::PackedFiles(model), "the archive after the model"));
  ModelCard card;
  const auto place = [](const ZipMember& file) { return Cat("the model's ", file.name); };
  // An export can be stamped anew, and the later file then counts.
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    if (!RE2::FullMatch(file->name, R"((?i).*metadata\.json|(.*/)?(temp_)?meta\.txt)")) continue;
    TFLQ_RETURN_IF_ERROR(Annotate(data_io::ReadExportSettings(*file, card), place(*file)));
    if (card.by_ultralytics) return card;
  }
  card.by_ultralytics = notes.author == "Ultralytics";
  const std::string name = data_io::ClassFileFor(notes, model, entry, output);
  if (const auto file = std::ranges::find(files, name, &ZipMember::name); file != files.end()) {
    TFLQ_ASSIGN_OR_RETURN(card.classes,
                          data_io::Named(data_io::ReadClassNames(*file), place(*file)));
  }
  return card;
}

}  // namespace tflq
