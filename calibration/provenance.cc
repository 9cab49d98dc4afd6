#include "calibration/provenance.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"

namespace tflq {
namespace {

// The parts that were cut from the same data in the same way, by their shard.
using ShardSet = std::map<int64_t, std::vector<const StatisticsPart*>>;

// Two data sets can look alike from outside, so each shard may occur several times, as long as all
// occur equally often.
absl::Status CheckShardSet(const ShardSet& set, int64_t count, int64_t& unknown_parts) {
  constexpr size_t kMostNamed = 12;
  const auto copies = [](const ShardSet::value_type& shard) { return std::ssize(shard.second); };
  const auto fullest = std::ranges::max_element(set, {}, copies);
  int64_t lacking = copies(*fullest) * count;
  for (const auto& shard : set) lacking -= copies(shard);
  if (lacking <= unknown_parts) {
    unknown_parts -= lacking;
    return absl::OkStatus();
  }
  const std::string& name = fullest->second[0]->name;
  TFLQ_ENSURE(std::ssize(set) < count, name, " and ", fullest->second.back()->name,
              " are both shard ", fullest->first, " of ", count, "; give each shard once");
  std::vector<int64_t> missing;
  for (int64_t shard = 1; shard <= count && missing.size() < kMostNamed; ++shard) {
    if (!set.contains(shard)) missing.push_back(shard);
  }
  return Invalid(name, " is shard ", fullest->first, " of ", count, ", and no file is shard ",
                 absl::StrJoin(missing, ", "),
                 count - std::ssize(set) > std::ssize(missing) ? ", ..." : "",
                 " of the same data; give all shards, each made with the same data and flags. For ",
                 "a part of the data alone, calibrate with " TFLQ_OPTION(max_samples));
}

absl::Status CheckShards(std::span<const StatisticsPart> parts) {
  std::map<std::pair<int64_t, uint64_t>, ShardSet> sets;
  int64_t unknown_parts = 0;
  for (const StatisticsPart& part : parts) {
    if (const std::optional<Provenance>& from = part.provenance) {
      sets[{from->shard_count, from->data_key}][from->shard].push_back(&part);
    } else {
      ++unknown_parts;
    }
  }
  for (const auto& [key, set] : sets)
    TFLQ_RETURN_IF_ERROR(CheckShardSet(set, key.first, unknown_parts));
  return absl::OkStatus();
}

// A part may have several values for an aspect, as with clips of two rates. Two parts agree if they
// have one in common.
absl::Status CheckPreparedAlike(const StatisticsPart& first, const StatisticsPart& second) {
  using Values = std::map<std::pair<std::string, std::string>, std::vector<std::string>>;
  const auto values_of = [](const StatisticsPart& part) {
    Values values;
    for (const Preparation& one : part.provenance->preparations)
      values[{one.input, one.aspect}].push_back(one.value);
    return values;
  };
  const Values others = values_of(second);
  for (const auto& [about, values] : values_of(first)) {
    const auto other = others.find(about);
    TFLQ_ENSURE(
        other == others.end() || std::ranges::find_first_of(values, other->second) != values.end(),
        first.name, " and ", second.name, " differ in the ", about.second, " of '", about.first,
        "': ", values[0], " against ", other->second[0], "; use the same data flags for all parts");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckPartsBelongTogether(std::span<const StatisticsPart> parts) {
  // Shards are many and alike, so each is held only against the first part that tells of an aspect.
  std::map<std::pair<std::string, std::string>, const StatisticsPart*> first_to_tell;
  for (const StatisticsPart& part : parts) {
    if (!part.provenance) continue;
    const StatisticsPart* compared = &part;
    for (const Preparation& one : part.provenance->preparations) {
      const StatisticsPart* first =
          first_to_tell.try_emplace({one.input, one.aspect}, &part).first->second;
      if (first == std::exchange(compared, first)) continue;
      TFLQ_RETURN_IF_ERROR(CheckPreparedAlike(*first, part));
    }
  }
  return CheckShards(parts);
}

}  // namespace tflq
