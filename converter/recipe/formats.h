#ifndef TFLQ_CONVERTER_RECIPE_FORMATS_H_
#define TFLQ_CONVERTER_RECIPE_FORMATS_H_

#include "converter/recipe/json_fields.h"
#include "converter/recipe/recipe.h"
#include "converter/recipe/selection.h"

namespace tflq {

// AI Edge Quantizer's form: a list of rules.
absl::StatusOr<Request> ReadRuleList(const NamedModel& model, const Json& list);

// The rules of a recipe that AI Edge Quantizer has by this name, if they are for one .tflite file.
std::optional<Json> NamedRules(std::string_view name);
bool IsBundleRecipeName(std::string_view name);

// What SaveRecipe writes: an object.
absl::StatusOr<Request> ReadSavedRecipe(const NamedModel& model, const Json& recipe);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RECIPE_FORMATS_H_
