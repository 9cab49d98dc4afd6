#ifndef TFLQ_CONVERTER_RECIPE_RECIPE_H_
#define TFLQ_CONVERTER_RECIPE_RECIPE_H_

#include <string>

#include "converter/core/options.h"
#include "converter/core/request.h"

namespace tflq {

// The reason that a saved recipe gives its choices.
inline constexpr char kRecipeReason[] = "the recipe";

// The request that the mode or the recipe makes, changed by the options that choose by layer. They
// may name the operators of the user's file or those of the normalized model.
absl::StatusOr<Request> ResolveRequest(const Model& original, const Model& normalized,
                                       const ConverterOptions& options);

// Whether AI Edge Quantizer has a recipe of this name, which ConverterOptions::recipe then takes.
bool IsRecipeName(std::string_view name);

// A recipe from which ResolveRequest gives the same request for this model, reasons aside.
std::string SaveRecipe(const Model& original, const Request& request);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RECIPE_RECIPE_H_
