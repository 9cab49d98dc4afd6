#ifndef TFLQ_CONVERTER_FITTING_CAPTURE_H_
#define TFLQ_CONVERTER_FITTING_CAPTURE_H_

#include <deque>
#include <span>
#include <vector>

#include "calibration/sample_loop.h"
#include "converter/fitting/patches.h"
#include "converter/ranges/ranges.h"

namespace tflq {

// One tensor of a float model, and its counterpart in the quantized one.
struct Tap {
  TensorId exact;
  TensorId actual;
};

// Copies of tapped tensors from whole runs, for graphs whose loops or state rule out a wavefront.
struct Capture {
  struct Copy {
    explicit Copy(const TensorView& of) : view(of), bytes(ToArray(of).bytes) {
      view.data = bytes.data();
    }
    Copy(const Copy&) = delete;

    TensorView view;
    std::vector<uint8_t> bytes;
  };
  std::vector<std::shared_ptr<const Program>> programs;
  std::deque<Copy> copies;
  // For each tap.
  std::vector<std::vector<InputPair>> pairs;
};

// Stops copying once half the memory budget is used.
absl::Status RunAndCapture(const Model& exact, const Model& actual, std::span<const Tap> taps,
                           std::span<const Feed> feeds, const RunSettings& settings,
                           Capture& capture);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_CAPTURE_H_
