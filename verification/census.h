#ifndef TFLQ_VERIFICATION_CENSUS_H_
#define TFLQ_VERIFICATION_CENSUS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "graph/model.h"
#include "verification/conversion_record.h"
#include "verification/lifted_inputs.h"

namespace tflq {

inline constexpr Precision kAllPrecisions[] = {
    Precision::kInt8,    Precision::kInt16, Precision::kDynamic,  Precision::kWeightOnly,
    Precision::kFloat16, Precision::kFloat, Precision::kUntouched};

// An input or output whose integers stand for real values.
struct IntegerEnd {
  // Empty unless the model has several.
  std::string signature;
  std::string name;
  bool is_output = false;
  DType type = DType::kInt8;
  Affine params;
  // What the caller has to do to an input before that.
  std::optional<LiftedInput> lifted;
};

// The precision of a model's operators, read from the types of their operands.
struct Census {
  // In the order of execution, without QUANTIZE and DEQUANTIZE. None has a reason.
  std::vector<OperatorRecord> operators;
  // QUANTIZE and DEQUANTIZE operators.
  int64_t conversions = 0;
  std::vector<IntegerEnd> integer_ends;

  int64_t Count(Precision precision) const;
  // Operators that compute in float, however their weights are stored.
  int64_t FloatOperators() const;
};

// QUANTIZE or DEQUANTIZE.
bool IsConversion(const Node& node);

Census TakeCensus(const Model& model);

// "28 int8, 2 float"
std::string DescribeCensus(const Census& census);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_CENSUS_H_
