#ifndef TFLQ_VERIFICATION_LITERT_LITERT_PROCESS_H_
#define TFLQ_VERIFICATION_LITERT_LITERT_PROCESS_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/process.h"
#include "graph/query.h"
#include "runtime/kernel.h"

namespace tflq {

struct LiteRtLibrary {
  std::string path;
  bool gpu = false;
};

// One model in the user's LiteRT, in a child process. Whatever goes wrong there, an abort included,
// is an error with the library's last complaint, after which the object is of no more use. Use it
// on the thread that started the job, which is asked whether to go on while the child is silent.
class LiteRtProcess {
 public:
  // Fails if the library cannot be used at all.
  static absl::StatusOr<std::unique_ptr<LiteRtProcess>> Start(const LiteRtLibrary& library,
                                                              const Job& job);

  // Once only. The pieces make up the model's file.
  absl::Status Load(std::span<const Bytes> pieces);
  bool failed() const { return failed_; }
  bool all_on_gpu() const { return all_on_gpu_; }

  // The inputs follow the entry's, and have their stored types. The outputs have no type set.
  absl::StatusOr<std::vector<Array>> Run(const Entry& entry, std::span<const TensorView> inputs);
  // Repeats the last run, and gives the least time that it took.
  absl::StatusOr<double> Seconds();
  absl::Status ResetState();

 private:
  explicit LiteRtProcess(std::unique_ptr<Conversation> child) : child_(std::move(child)) {}

  void Send(int64_t number);
  void Send(std::span<const uint8_t> bytes);
  void Send(std::string_view text);
  absl::StatusOr<int64_t> ReceiveNumber();
  absl::StatusOr<std::vector<uint8_t>> ReceiveBytes();
  absl::Status AwaitAnswer();
  absl::Status Explained(const absl::Status& status);

  std::unique_ptr<Conversation> child_;
  bool failed_ = false;
  bool all_on_gpu_ = false;
};

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LITERT_LITERT_PROCESS_H_
