#ifndef TFLQ_KERNELS_MATRIX_VECTOR_H_
#define TFLQ_KERNELS_MATRIX_VECTOR_H_

#include <cstdint>

// A row-major matrix times one vector: the step of recurrent operators, which cannot batch over
// time.

namespace tflq {

float DotFloats(const float* a, const float* b, int64_t count);
int64_t DotIntegers(const int8_t* a, const int16_t* b, int64_t count);

// y += matrix x
void AddMatrixVector(const float* matrix, int64_t rows, int64_t columns, const float* x, float* y);
// y += x matrix
void AddVectorMatrix(const float* x, const float* matrix, int64_t rows, int64_t columns, float* y);

// Quantizes x to 8 bits over its own range, as dynamic-range operators do while they run. It stores
// the steps from the zero point and returns their scale.
float QuantizeVector(const float* x, int64_t count, bool asymmetric, int16_t* steps);

}  // namespace tflq

#endif  // TFLQ_KERNELS_MATRIX_VECTOR_H_
