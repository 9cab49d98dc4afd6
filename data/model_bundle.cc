#include "data/model_bundle.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "data/formats/zip.h"

namespace tflq {
namespace {

using data_io::BytesPtr;
using data_io::SourceOfBytes;
using data_io::ZipMember;

// MediaPipe's own bundles nest once.
constexpr int kDeepestBundle = 4;
// That of the constants within the models that tflq writes.
constexpr int kMemberAlignment = 16;
// Enough to tell models and bundles from other files.
constexpr int64_t kMemberPeek = 32;

absl::StatusOr<Bytes> BytesOfSource(const BytesPtr& source) {
  TFLQ_ASSIGN_OR_RETURN(std::vector<uint8_t> content, source->Read(0, source->size()));
  return Bytes::Of(std::move(content));
}

class BundleWalker {
 public:
  // A bundle that is stored plainly holds each byte once at each depth.
  BundleWalker(const Bytes& bundle, const Limits& limits)
      : limits_(limits),
        bytes_left_(limits.archive_bytes + kDeepestBundle * static_cast<int64_t>(bundle.size())) {}

  // Adds the models of a bundle and of those inside it, with their paths for names.
  absl::Status FindModels(const BytesPtr& bundle, const std::string& prefix, int depth,
                          std::vector<ZipMember>& models) {
    TFLQ_ASSIGN_OR_RETURN(std::vector<ZipMember> members, List(bundle, depth));
    for (ZipMember& member : members) {
      member.name.insert(0, prefix);
      TFLQ_ASSIGN_OR_RETURN(const auto start,
                            data_io::Named(member.Peek(kMemberPeek), member.name));
      if (start.size() >= 8 && data_io::AsText(start).substr(4, 4) == "TFL3") {
        models.push_back(member);
      } else if (BundleStart(start)) {
        TFLQ_ASSIGN_OR_RETURN(const BytesPtr inner, Unpack(member));
        TFLQ_RETURN_IF_ERROR(FindModels(inner, member.name + "/", depth + 1, models));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<BytesPtr> Replace(const BytesPtr& bundle, std::string_view path,
                                   const BytesPtr& content, int depth) {
    TFLQ_ASSIGN_OR_RETURN(const std::vector<ZipMember> members, List(bundle, depth));
    std::vector<std::pair<std::string, BytesPtr>> renewed;
    for (const ZipMember& member : members) {
      BytesPtr& bytes = renewed.emplace_back(member.name, content).second;
      if (member.name == path) continue;
      TFLQ_ASSIGN_OR_RETURN(bytes, Unpack(member));
      if (!path.starts_with(member.name + "/")) continue;
      TFLQ_ASSIGN_OR_RETURN(
          bytes, Replace(bytes, path.substr(member.name.size() + 1), content, depth + 1));
    }
    return data_io::PackAlignedZip(renewed, kMemberAlignment);
  }

  absl::StatusOr<BytesPtr> Unpack(const ZipMember& member) {
    if (member.size == 0) return data_io::MemoryBytes({});
    if ((bytes_left_ -= member.size) < 0) {
      return OverLimit("the bundle unpacks to too many bytes; raise " TFLQ_OPTION(limit),
                       " archive-bytes from ", limits_.archive_bytes);
    }
    return data_io::Named(member.Unpack(limits_), member.name);
  }

 private:
  static absl::StatusOr<std::vector<ZipMember>> List(const BytesPtr& bundle, int depth) {
    if (depth >= kDeepestBundle) return OverLimit("bundles nest over ", kDeepestBundle, " deep");
    // The archive's offsets count the padding before it, unless that was added afterwards.
    absl::StatusOr<std::vector<ZipMember>> members = data_io::ListZip(bundle);
    if (members.ok()) return members;
    TFLQ_ASSIGN_OR_RETURN(const std::vector<uint8_t> start, bundle->Peek(kMemberPeek));
    const auto padding = static_cast<int64_t>(BundleStart(start).value_or(0));
    TFLQ_ASSIGN_OR_RETURN(const BytesPtr archive,
                          data_io::SliceBytes(bundle, padding, bundle->size() - padding));
    return data_io::ListZip(archive);
  }

  const Limits& limits_;
  int64_t bytes_left_;
};

}  // namespace

absl::StatusOr<BundledModel> ReadBundledModel(const Bytes& bundle, const std::string& name,
                                              const Limits& limits) {
  BundleWalker walker(bundle, limits);
  std::vector<ZipMember> models;
  TFLQ_RETURN_IF_ERROR(walker.FindModels(SourceOfBytes(bundle), "", 0, models));
  TFLQ_ENSURE(!models.empty(), "it is a zip archive without a TensorFlow Lite model in it");

  const bool exact = std::ranges::count(models, name, &ZipMember::name) > 0;
  std::vector<const ZipMember*> named;
  std::vector<std::string> paths;
  for (const ZipMember& model : models) {
    paths.push_back(Cat("'", model.name, "'"));
    if (exact ? model.name == name : name.empty() || model.name.ends_with("/" + name))
      named.push_back(&model);
  }
  if (named.size() != 1) {
    return Misuse("the bundle has ", named.empty() ? "no model" : "several models",
                  name.empty() ? "" : Cat(" called '", name, "'"),
                  "; give " TFLQ_OPTION(member) " one of ", absl::StrJoin(paths, ", "));
  }
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr source, walker.Unpack(*named[0]));
  TFLQ_ASSIGN_OR_RETURN(Bytes content, BytesOfSource(source));
  return BundledModel{named[0]->name, std::move(content)};
}

absl::StatusOr<Bytes> ReplaceBundledModel(const Bytes& bundle, const BundledModel& model,
                                          const Limits& limits) {
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr renewed, BundleWalker(bundle, limits)
                                                    .Replace(SourceOfBytes(bundle), model.path,
                                                             SourceOfBytes(model.content), 0));
  return BytesOfSource(renewed);
}

}  // namespace tflq
