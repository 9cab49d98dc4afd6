#ifndef TFLQ_CONVERTER_RECIPE_SELECTION_H_
#define TFLQ_CONVERTER_RECIPE_SELECTION_H_

#include <functional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "converter/choice.h"
#include "graph/model.h"

// What flags and both forms of recipe have in common.

namespace tflq {

// Whether a regex occurs in a text.
using Search = std::function<bool(const std::string& text)>;
absl::StatusOr<Search> CompileSearch(const std::string& regex);

// The operator type as OpName spells it. AI Edge Quantizer has a name of its own for one.
std::string CanonicalType(const std::string& name);

// "the model has ADD, CONV_2D": how a message about an unmatched rule ends.
std::string TypesPresent(const Model& model);

Choices SameForAll(const Model& model, const Choice& choice);

// Fails for weight settings that exist in no runtime.
absl::Status CheckWeights(const Choice& choice);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RECIPE_SELECTION_H_
