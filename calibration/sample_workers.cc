#include "calibration/sample_workers.h"

#include <algorithm>
#include <bit>
#include <set>

#include "base/system/processes.h"
#include "runtime/repacking.h"

namespace tflq {
namespace {

// A session's slot and its prepared node, and a tensor's statistics without the histogram.
constexpr int64_t kBookkeepingBytesPerTensor = 512;
// The weights that stay packed take one part in so many of the budget.
constexpr int64_t kPackedShare = 4;

int64_t PlannedBytes(const Program& program) {
  int64_t bytes = 0;
  for (int32_t s = 0; s < program.model().subgraphs.size(); ++s) {
    bytes += program.graph(s).arena_bytes +
             kBookkeepingBytesPerTensor * std::ssize(program.graph(s).bytes);
  }
  return bytes;
}

// As floats, whatever type they have here.
int64_t BytesOfWeights(const Program& program) {
  std::set<const uint8_t*> counted;
  int64_t bytes = 0;
  for (const Subgraph& graph : program.model().subgraphs) {
    for (const Tensor& tensor : graph.tensors) {
      if (tensor.is_constant() && counted.insert(tensor.data.data()).second)
        bytes += ByteSize(DType::kFloat32, tensor.size());
    }
  }
  return bytes;
}

}  // namespace

void ReturnMemoryAfter(int64_t freed_bytes, const Job& job) {
  // Pages that go back cost a fault each when they are next used.
  if (freed_bytes >= job.memory_budget / 4) sys::ReturnFreedMemory();
}

SampleWorkers::SampleWorkers(std::span<const std::shared_ptr<const Program>> programs,
                             const Job& job, int64_t other_bytes)
    : programs_(programs), job_(job), other_bytes_(other_bytes) {
  // A conversion holds up to four quantized candidates, together as large as the float model.
  const int64_t weights = BytesOfWeights(*programs[0]);
  job_.memory_budget = std::max(job.memory_budget - weights, job.memory_budget / 4);
  // The stage before may have replaced many of them.
  ReturnMemoryAfter(weights / 2, job_);
  for (const auto& program : programs) {
    session_bytes_ += PlannedBytes(*program);
    repacked_.push_back(
        ChooseRepackedNodes(*program, job_.memory_budget / kPackedShare / std::ssize(programs)));
  }
  workers_.resize(Affordable());
}

SampleWorkers::~SampleWorkers() {
  const int64_t used = std::ranges::count_if(
      workers_, [](const Worker& worker) { return !worker.sessions.empty(); });
  workers_.clear();
  ReturnMemoryAfter(used * (session_bytes_ + other_bytes_), job_);
}

int SampleWorkers::Affordable() const {
  if (largest_elements_ > 0 && measured_elements_ == 0) return 1;
  const double growth = largest_elements_ == 0 ? 1
                                               : static_cast<double>(largest_elements_) /
                                                     static_cast<double>(measured_elements_);
  const double expected = std::min(static_cast<double>(session_bytes_) * growth, 1e18);
  return AffordableThreads(job_, static_cast<int64_t>(expected) + other_bytes_);
}

SampleWorkers::Loan::Loan(SampleWorkers& owner, const Sample& sample, int64_t stated_elements)
    : owner_(owner) {
  for (const Array& array : sample) oversize_elements_ += NumElements(array.shape);
  if (oversize_elements_ <= stated_elements) oversize_elements_ = 0;

  std::unique_lock lock(owner.mutex_);
  owner.largest_elements_ = std::max(owner.largest_elements_, oversize_elements_);
  // Measuring goes through all tensors, and what a session holds soon stops growing.
  measures_ = oversize_elements_ > owner.measured_elements_ || std::has_single_bit(++owner.loans_);
  owner.returned_.wait(lock, [&] {
    const auto usable = std::span(owner.workers_).first(owner.Affordable());
    worker_ = static_cast<int>(std::ranges::find(usable, false, &Worker::busy) - usable.begin());
    return worker_ < usable.size();
  });
  owner.workers_[worker_].busy = true;
}

std::span<const std::unique_ptr<Session>> SampleWorkers::Loan::OpenSessions() {
  std::vector<std::unique_ptr<Session>>& sessions = owner_.workers_[worker_].sessions;
  for (size_t p = sessions.size(); p < owner_.programs_.size(); ++p)
    sessions.push_back(std::make_unique<Session>(owner_.programs_[p], owner_.repacked_[p]));
  return sessions;
}

SampleWorkers::Loan::~Loan() {
  int64_t held = 0;
  if (measures_) {
    for (const auto& session : owner_.workers_[worker_].sessions) held += session->HeldBytes();
  }
  {
    const std::lock_guard lock(owner_.mutex_);
    owner_.workers_[worker_].busy = false;
    owner_.session_bytes_ = std::max(owner_.session_bytes_, held);
    owner_.measured_elements_ = std::max(owner_.measured_elements_, oversize_elements_);
    for (Worker& surplus : std::span(owner_.workers_).subspan(owner_.Affordable())) {
      if (!surplus.busy) surplus.sessions.clear();
    }
  }
  owner_.returned_.notify_all();
}

}  // namespace tflq
