#include "converter/plan/scale_groups.h"

#include <cmath>

namespace tflq {
namespace {

// A step that grows more than this costs more than the extra operator does.
constexpr float kMostCoarsening = 3;

Range Covered(const ScaleGroup& group) {
  return group.pin ? RangeOf({group.type, *group.pin}) : WithZero(group.range);
}

bool FitsPin(const ScaleGroup& group, const ScaleGroup& pinned) {
  const Range room = Covered(pinned);
  const Range needed = Covered(group);
  const float slack = 1.5f * pinned.pin->scale;
  return needed.lo >= room.lo - slack && needed.hi <= room.hi + slack;
}

bool Coarsens(const ScaleGroup& group, Range joined) {
  return Covered(group).width() > 0 && joined.width() > kMostCoarsening * Covered(group).width();
}

bool IsHarmless(const ScaleGroup& source, const ScaleGroup& reader) {
  if (source.type != reader.type) return false;
  if (!source.pin && !std::isfinite(source.range.width())) return false;
  if (source.pin && reader.pin) return *source.pin == *reader.pin;
  if (const std::optional<Affine>& pin = source.pin ? source.pin : reader.pin) {
    if ((source.symmetric || reader.symmetric) && pin->zero_point != 0) return false;
  }
  // A reader with one source can hold no more than that source does.
  if (!reader.merges && !reader.pin) return true;
  if (source.pin && !FitsPin(reader, source)) return false;
  if (reader.pin && !FitsPin(source, reader)) return false;
  const Range joined = Hull(Covered(source), Covered(reader));
  return !(source.is_read && Coarsens(source, joined)) && !Coarsens(reader, joined);
}

}  // namespace

int32_t ScaleGroups::Add(const ScaleGroup& group) {
  groups_.push_back(group);
  return sets_.Add();
}

void ScaleGroups::Join(int32_t a, int32_t b) {
  const ScaleGroup x = (*this)[a];
  const ScaleGroup y = (*this)[b];
  groups_[sets_.Join(a, b)] = {x.type,
                               Hull(x.range, y.range),
                               x.pin ? x.pin : y.pin,
                               x.symmetric || y.symmetric,
                               x.is_read || y.is_read,
                               x.merges || y.merges,
                               std::max(x.least_scale, y.least_scale)};
}

void ScaleGroups::JoinIfHarmless(int32_t source, int32_t reader) {
  if (IsHarmless((*this)[source], (*this)[reader])) Join(source, reader);
}

Encoding ScaleGroups::Resolve(int32_t id) {
  const ScaleGroup& group = (*this)[id];
  if (group.pin) return {group.type, *group.pin};
  Encoding encoding = EncodingFor(group.range, group.type, group.symmetric);
  encoding.params.scale = std::max(encoding.params.scale, group.least_scale);
  return encoding;
}

}  // namespace tflq
