#ifndef TFLQ_VERIFICATION_LITERT_PROTOCOL_H_
#define TFLQ_VERIFICATION_LITERT_PROTOCOL_H_

#include <cstdint>

// What LiteRtProcess and the program in host/ say to each other. Both come from one build, so the
// protocol has no version. A number is an int64_t, and all else is a number of bytes and those
// bytes.
//
// Each request starts with its kind. Each answer starts with an error message, and goes on only if
// that is empty. After an error the host ends.

namespace tflq::litert_protocol {

enum Request : int64_t {
  // The library's path, its folder, and whether to use the GPU.
  kOpen,
  // A model's file. The answer: whether the GPU takes all of it.
  kLoad,
  // A signature's key, or "" for a model without any; the number of inputs, and each one's name,
  // int32 shape and bytes; the number of outputs, and each one's name. The answer has each output's
  // shape and bytes.
  kRun,
  // Repeats the last run. The answer: the least nanoseconds that it took.
  kTime,
  // Puts variables back as they were after loading.
  kReset,
};

}  // namespace tflq::litert_protocol

#endif  // TFLQ_VERIFICATION_LITERT_PROTOCOL_H_
