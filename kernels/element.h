#ifndef TFLQ_KERNELS_ELEMENT_H_
#define TFLQ_KERNELS_ELEMENT_H_

#include <cstdint>

namespace tflq {

// The types that convolutions and pools read and write.
enum class Element { kFloat, kInt8, kUint8, kInt16 };

constexpr int ElementBytes(Element element) {
  return element == Element::kFloat ? 4 : element == Element::kInt16 ? 2 : 1;
}

// Calls `visit` with a zero of the element's C++ type.
template <typename Visitor>
auto VisitInteger(Element element, Visitor visit) {
  if (element == Element::kInt8) return visit(int8_t{});
  if (element == Element::kUint8) return visit(uint8_t{});
  return visit(int16_t{});
}
template <typename Visitor>
auto VisitElement(Element element, Visitor visit) {
  return element == Element::kFloat ? visit(float{}) : VisitInteger(element, visit);
}

}  // namespace tflq

#endif  // TFLQ_KERNELS_ELEMENT_H_
