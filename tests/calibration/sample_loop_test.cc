#include "calibration/sample_loop.h"

#include <mutex>
#include <set>
#include <thread>

#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"

namespace tflq::testing {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
// A sample of this many rows takes 4 KiB, and the layer's output 1 MiB.
constexpr int32_t kRows = 1024;

std::shared_ptr<const Program> WideningLayer(int32_t stated_rows) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {stated_rows, 1});
  if (stated_rows == 1) b.tensor(x).shape_signature = {-1, 1};
  b.Output(b.Dense(b.Dense(x, 256), 1));
  return Must(Program::Create(b.Build(), {}));
}

Feed SamplesOfRows(int count) {
  const Sample sample = {FloatArray({kRows, 1}, std::vector<float>(kRows))};
  return {"", InMemorySource(std::vector(count, sample))};
}

// The workers that 16 threads get to use, when each sample keeps its worker for a while.
size_t WorkersUsed(const std::shared_ptr<const Program>& program, int64_t budget,
                   int64_t worker_bytes = 0) {
  std::mutex mutex;
  std::set<int> workers;
  std::set<int64_t> samples;
  const auto body = [&](const SampleStep& step) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    const std::lock_guard lock(mutex);
    workers.insert(step.worker);
    samples.insert(step.index);
    return step.Run(0);
  };
  Must(ForEachSample({&program, 1}, std::array{SamplesOfRows(48)},
                     {.job = {.threads = 16, .memory_budget = budget}}, "", body, worker_bytes));
  EXPECT_EQ(samples.size(), 48);
  return workers.size();
}

TEST(SampleLoop, HasOnlyTheWorkersThatHalfOfTheBudgetHolds) {
  for (const int32_t stated_rows : {kRows, 1}) {
    const auto program = WideningLayer(stated_rows);
    EXPECT_GT(WorkersUsed(program, 1024 * kMebibyte), 3) << stated_rows;
    EXPECT_LE(WorkersUsed(program, 6 * kMebibyte), 3) << stated_rows;
    EXPECT_EQ(WorkersUsed(program, 1), 1) << stated_rows;
    EXPECT_EQ(WorkersUsed(program, 64 * kMebibyte, /*worker_bytes=*/20 * kMebibyte), 1);
  }
}

TEST(SampleLoop, AFailureReleasesTheThreadsThatWaitForAWorker) {
  const auto program = WideningLayer(1);
  const auto body = [](const SampleStep& step) {
    return step.index == 5 ? Invalid("it failed") : step.Run(0);
  };
  EXPECT_TRUE(
      FailsWith(ForEachSample({&program, 1}, std::array{SamplesOfRows(48)},
                              {.job = {.threads = 8, .memory_budget = kMebibyte}}, "", body),
                "sample 5: it failed"));
}

TEST(SampleLoop, ReportsSeveralFeedsAsOneStage) {
  const auto program = WideningLayer(kRows);
  std::vector<int64_t> steps;
  RunSettings settings;
  settings.job.progress = [&](std::string_view, int64_t done, int64_t total) {
    EXPECT_EQ(total, 5);
    steps.push_back(done);
    return true;
  };
  Must(ForEachSample({&program, 1}, std::array{SamplesOfRows(2), SamplesOfRows(3)}, settings,
                     "running", [](const SampleStep& step) { return step.Run(0); }));
  EXPECT_EQ(steps, std::vector<int64_t>({0, 1, 2, 2, 3, 4, 5}));
}

}  // namespace
}  // namespace tflq::testing
