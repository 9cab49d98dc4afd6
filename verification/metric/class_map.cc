#include "verification/metric/class_map.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace tflq {
namespace {

// "trafficlight" for "Traffic_light".
std::string BareName(const std::string& name) {
  std::string bare = absl::AsciiStrToLower(name);
  std::erase_if(bare, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return bare;
}

// Empty unless each category or each class has a namesake. A category without one gets -1.
std::map<int32_t, int32_t> ClassesByName(const Labels& labels, std::span<const std::string> names) {
  std::multimap<std::string, int32_t> places;
  for (int32_t i = 0; i < std::ssize(names); ++i) places.emplace(BareName(names[i]), i);
  std::map<int32_t, int32_t> classes;
  for (const auto& [category, name] : labels.category_names) {
    const auto [first, last] = places.equal_range(BareName(name));
    if (std::distance(first, last) == 1) classes[category] = first->second;
  }
  // A file may list more categories than the model has classes, such as a group of the others.
  if (classes.size() < std::min(labels.category_names.size(), names.size())) return {};
  for (const auto& [category, name] : labels.category_names) classes.try_emplace(category, -1);
  return classes;
}

}  // namespace

// Without names, the numbers decide. COCO's 80 categories have ids from 1 to 90. YOLO models number
// them 0 to 79, and SSD models 0 to 89. A finished list does not tell how many classes there are,
// and comes from a YOLO model.
ClassMap MapCategories(const Labels& labels, int32_t classes, std::span<const std::string> names,
                       int32_t offset) {
  const std::map<int32_t, std::string>& ids = labels.category_names;
  if (offset != 0 || ids.empty()) return {.offset = offset};
  ClassMap map;
  // A list that is longer than the classes begins with a background, which shifts it.
  if (!names.empty() && (classes == 0 || classes == names.size()))
    map.classes = ClassesByName(labels, names);
  if (!map.classes.empty() || !labels.categories_are_ids) return map;
  if (classes == 0 || classes == ids.size()) {
    for (const auto& [id, name] : ids) map.classes.emplace(id, map.classes.size());
  } else if (ids.rbegin()->first == classes) {
    map.offset = -1;
  }
  return map;
}

}  // namespace tflq
