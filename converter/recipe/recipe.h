#ifndef TFLQ_CONVERTER_RECIPE_RECIPE_H_
#define TFLQ_CONVERTER_RECIPE_RECIPE_H_

#include <optional>
#include <string>

#include "converter/choice.h"
#include "converter/options.h"

namespace tflq {

// What the user asked for, before anyone looks at what operators and targets support.
struct Request {
  Choices choices;
  // Of the model's float ends: from --io-type, or else from the recipe. Unset where neither says.
  std::optional<DType> input_type;
  std::optional<DType> output_type;
};

// One choice for each node, from the mode or the recipe and then the flags that choose by layer.
absl::StatusOr<Request> ResolveRequest(const Model& normalized, const ConverterOptions& options);

// A recipe from which ResolveRequest gives the same request for this model, reasons aside.
std::string SaveRecipe(const Model& normalized, const Request& request);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RECIPE_RECIPE_H_
