#include <algorithm>
#include <map>

#include "data/array_reader.h"
#include "data/label_names.h"

namespace tflq::data_io {
namespace {

struct Archive {
  std::string path;
  BytesPtr file;
  std::vector<ZipMember> members;
  std::map<std::string, const ZipMember*> by_name;

  const ZipMember* Find(const std::string& name) const {
    const auto found = by_name.find(name);
    return found == by_name.end() ? nullptr : found->second;
  }

  absl::StatusOr<Opened> Open(const ZipMember& member, const RequestPtr& request,
                              ArrayUse use = {.stack_first = true}) const {
    TFLQ_ASSIGN_OR_RETURN(StoredArray array, OpenNpzMember(file, member));
    return Named(OpenArraySamples(std::move(array), path, request, use),
                 Cat("array '", member.name, "'"));
  }
};

template <typename Predicate>
std::vector<const ZipMember*> Select(const Archive& archive, const Predicate& wanted) {
  std::vector<const ZipMember*> found;
  for (const ZipMember& member : archive.members) {
    if (wanted(member)) found.push_back(&member);
  }
  return found;
}

// For a model with one input, in a file such as {x, y}: the only array that can be meant.
const ZipMember* LoneCandidate(const Archive& archive, const RequestPtr& request) {
  if (archive.members.size() == 1) return archive.members.data();
  auto found = Select(archive, [](const ZipMember& member) { return !IsLabelName(member.name); });
  if (found.size() > 1) {
    std::erase_if(found,
                  [&](const ZipMember* member) { return !archive.Open(*member, request).ok(); });
  }
  return found.size() == 1 ? found[0] : nullptr;
}

absl::StatusOr<const ZipMember*> MemberFor(const Archive& archive, const RequestPtr& request,
                                           size_t index) {
  const InputSpec& input = request->inputs[index];
  if (const ZipMember* member = archive.Find(input.name)) return member;
  const auto alike = Select(archive, [&](const ZipMember& member) {
    return input.AnswersTo(member.name) &&
           std::ranges::count(request->inputs, member.name, &InputSpec::name) == 0;
  });
  if (alike.size() == 1) return alike[0];
  if (request->inputs.size() == 1) {
    if (const ZipMember* member = LoneCandidate(archive, request)) return member;
  }
  return Invalid("cannot tell which array is for ", input.Text(), ": it holds ",
                 KeyList(archive.members), "; save the samples under the key '", input.name, "'");
}

// Samples of different shapes are arrays of their own: "NAME/0", "NAME/1" and so on.
absl::StatusOr<Opened> OpenRagged(const Archive& archive, const RequestPtr& request) {
  Opened all;
  std::vector<SourcePtr> sources;
  while (const ZipMember* member =
             archive.Find(Cat(request->inputs[0].name, "/", sources.size()))) {
    TFLQ_ASSIGN_OR_RETURN(const Opened one, archive.Open(*member, request, {.whole = true}));
    all.notes.Merge(one.notes);
    sources.push_back(one.samples);
  }
  all.samples = JoinedSource(std::move(sources));
  return all;
}

absl::StatusOr<Opened> OpenColumns(const Archive& archive, const RequestPtr& request,
                                   ArrayUse use) {
  std::vector<Opened> columns(request->inputs.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::string& name = request->inputs[i].name;
    const RequestPtr one = columns.size() == 1 ? request : ForOneInput(*request, i);
    if (archive.Find(name) == nullptr && archive.Find(name + "/0") != nullptr) {
      TFLQ_ASSIGN_OR_RETURN(columns[i], OpenRagged(archive, one));
    } else {
      TFLQ_ASSIGN_OR_RETURN(const ZipMember* member, MemberFor(archive, request, i));
      TFLQ_ASSIGN_OR_RETURN(columns[i], archive.Open(*member, one, use));
    }
  }
  return SideBySide(std::move(columns), *request);
}

}  // namespace

absl::StatusOr<Opened> OpenNpzSamples(const std::string& path, const RequestPtr& request) {
  Archive archive = {.path = path};
  TFLQ_ASSIGN_OR_RETURN(archive.file, OpenFile(path));
  TFLQ_ASSIGN_OR_RETURN(archive.members, ListNpz(*archive.file));
  for (const ZipMember& member : archive.members) archive.by_name[member.name] = &member;
  absl::StatusOr<Opened> stacks = OpenColumns(archive, request, {.stack_first = true});
  if (stacks.ok() || request->inputs.size() == 1) return stacks;
  // Arrays that disagree as stacks may together be one sample for inputs of free extents.
  absl::StatusOr<Opened> single = OpenColumns(archive, request, {.whole = true});
  const bool has_fixed_input = std::ranges::any_of(request->inputs, [](const InputSpec& input) {
    return input.pattern.empty() || input.pattern[0] >= 0;
  });
  return has_fixed_input && single.ok() && single->samples->size() == 1 ? single : stacks;
}

}  // namespace tflq::data_io
