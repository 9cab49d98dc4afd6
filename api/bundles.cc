#include "api/bundles.h"

#include "api/output_file.h"
#include "data/model_bundle.h"
#include "schema/linked_model.h"

namespace tflq::api {
namespace {

bool IsContainer(const Blob& file) { return BundleStart(file.bytes) || IsLiteRtLm(file.bytes); }

// The place of the section that --member names. Unset for the linked models, which go together.
absl::StatusOr<std::optional<size_t>> NamedSection(const std::vector<Section>& sections,
                                                   const std::string& name) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<size_t> linked, LinkedSections(sections));
  if (name.empty() || name == sections[linked[0]].role) return std::nullopt;
  const size_t place = std::ranges::find(sections, name, &Section::role) - sections.begin();
  if (place < sections.size()) return place;
  std::string roles;
  for (const Section& section : sections) {
    if (!section.role.empty()) roles += Cat(roles.empty() ? "'" : ", '", section.role, "'");
  }
  return Misuse("the container has no model called '", name, "'; give --member one of ", roles);
}

// One model of a container, and the way to put another in its place.
struct Member {
  std::string path;
  Bytes content;
  // Null where the file is to be taken whole.
  std::function<absl::StatusOr<Bytes>(const Bytes&)> replace = {};
};

absl::StatusOr<Member> FindMember(const Bytes& file, const Options& options) {
  if (IsLiteRtLm(file.span())) {
    TFLQ_ASSIGN_OR_RETURN(const std::vector<Section> sections, ReadSections(file));
    TFLQ_ASSIGN_OR_RETURN(const auto place, NamedSection(sections, options.member));
    if (!place) return Member();
    return Member{sections[*place].role, sections[*place].content, [=](const Bytes& model) {
                    return WithSections(file, {{*place, model}});
                  }};
  }
  TFLQ_ASSIGN_OR_RETURN(const RunSettings settings, SettingsOf(options));
  const Limits limits = settings.runtime.limits;
  TFLQ_ASSIGN_OR_RETURN(const BundledModel found, ReadBundledModel(file, options.member, limits));
  return Member{found.path, found.content, [=, path = found.path](const Bytes& model) {
                  return ReplaceBundledModel(file, {path, model}, limits);
                }};
}

absl::StatusOr<Member> MemberOf(const Blob& file, const Options& options) {
  if (!IsContainer(file)) {
    if (options.member.empty()) return Member();
    return Misuse("--member names a model in a .task or .litertlm, but ", NameOf(file),
                  " is no bundle");
  }
  absl::StatusOr<Member> member = FindMember(ToBytes(file), options);
  TFLQ_RETURN_IF_ERROR(Annotate(member.status(), NameOf(file)));
  return member;
}

Blob BlobOf(const Member& member, const Blob& file) {
  return member.replace ? ToBlob(member.content, Cat(NameOf(file), "/", member.path)) : file;
}

}  // namespace

absl::StatusOr<Blob> ModelInFile(const Blob& file, const Options& options) {
  TFLQ_ASSIGN_OR_RETURN(const Member member, MemberOf(file, options));
  return BlobOf(member, file);
}

absl::StatusOr<std::pair<Blob, Blob>> ModelsInFiles(const Blob& first, const Blob& second,
                                                    const Options& options) {
  std::pair models(first, second);
  const bool any_bundle = IsContainer(first) || IsContainer(second);
  for (Blob* file : {&models.first, &models.second}) {
    if (any_bundle && !IsContainer(*file)) continue;
    TFLQ_ASSIGN_OR_RETURN(*file, ModelInFile(*file, options));
  }
  return models;
}

absl::StatusOr<Report> ConvertModelInFile(
    const Blob& file, const Options& options,
    const std::function<absl::StatusOr<Report>(const Blob&, const Options&)>& convert) {
  TFLQ_ASSIGN_OR_RETURN(const Member member, MemberOf(file, options));
  if (!member.replace) return convert(file, options);
  Options for_member = options;
  for_member.output_name += "/" + member.path;
  TFLQ_ASSIGN_OR_RETURN(Report report, convert(BlobOf(member, file), for_member));
  absl::StatusOr<Bytes> bundle = member.replace(ToBytes(report.output));
  TFLQ_RETURN_IF_ERROR(Annotate(bundle.status(), NameOf(file)));
  report.output = ToBlob(*std::move(bundle), options.output_name);
  return report;
}

}  // namespace tflq::api
