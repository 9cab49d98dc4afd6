#include "calibration/sample_source.h"

#include "tests/support/expect.h"
#include "tests/support/run_model.h"

namespace tflq::testing {
namespace {

// Sample i is the one number first + i. Negative ones cannot be read.
class Numbers : public SampleSource {
 public:
  Numbers(int first, int64_t size) : first_(first), size_(size) {}

  int64_t size() const override { return size_; }
  std::string Name(int64_t index) const override { return Cat("n", first_ + index); }
  absl::Status Read(int64_t index, Sample& sample) const override {
    ++reads;
    TFLQ_ENSURE(first_ + index >= 0, Name(index), " is damaged");
    sample = {FloatArray({1}, {static_cast<float>(first_ + index)})};
    return absl::OkStatus();
  }

  mutable int reads = 0;

 private:
  int first_;
  int64_t size_;
};

std::vector<float> ReadAll(const SourcePtr& source) {
  std::vector<float> numbers;
  Sample sample;
  for (int64_t i = 0; i < source->size(); ++i) {
    Must(source->Read(i, sample));
    numbers.push_back(Values<float>(sample[0])[0]);
  }
  return numbers;
}

// How many samples each of three passes through a cache reads from the source behind it.
std::vector<int> ReadsPerPass(int64_t size, int64_t budget, int64_t expected) {
  const auto numbers = std::make_shared<Numbers>(0, size);
  const std::vector<float> all = ReadAll(numbers);
  const SourcePtr cached = CachedSource(numbers, budget, expected);
  std::vector<int> reads;
  for (int pass = 0; pass < 3; ++pass) {
    numbers->reads = 0;
    EXPECT_EQ(ReadAll(cached), all);
    reads.push_back(numbers->reads);
  }
  return reads;
}

TEST(SampleSource, InMemoryGivesItsSamples) {
  const SourcePtr source = InMemorySource({{FloatArray({1}, {7})}, {FloatArray({1}, {9})}});
  EXPECT_EQ(ReadAll(source), (std::vector<float>{7, 9}));
  EXPECT_EQ(source->Name(1), "sample 1");
}

TEST(SampleSource, SubsetKeepsTheNames) {
  const SourcePtr subset = SubsetSource(std::make_shared<Numbers>(10, 5), {4, 1});
  EXPECT_EQ(ReadAll(subset), (std::vector<float>{14, 11}));
  EXPECT_EQ(subset->Name(0), "n14");
}

TEST(SampleSource, JoinedPassesOverEmptyParts) {
  const SourcePtr none = InMemorySource({});
  const SourcePtr joined = JoinedSource(
      {none, std::make_shared<Numbers>(1, 2), none, std::make_shared<Numbers>(8, 1), none});
  EXPECT_EQ(ReadAll(joined), (std::vector<float>{1, 2, 8}));
  EXPECT_EQ(joined->Name(2), "n8");
}

TEST(CachedSource, KeepsExpectedSamplesAtOnceAndOthersWhenReadAgain) {
  EXPECT_EQ(ReadsPerPass(10, 1000, 10), (std::vector{10, 0, 0}));
  EXPECT_EQ(ReadsPerPass(10, 1000, 4), (std::vector{10, 6, 0}));
}

TEST(CachedSource, IsBoundedInBytesAndInSamples) {
  EXPECT_EQ(ReadsPerPass(10, 3 * sizeof(float), 10), (std::vector{10, 7, 7}));
  EXPECT_EQ(ReadsPerPass(2000, 1 << 30, 2000), (std::vector{2000, 1488, 1488}));
}

TEST(CachedSource, ReportsAnErrorEveryTime) {
  const SourcePtr cached = CachedSource(std::make_shared<Numbers>(-1, 2), 1000, 2);
  Sample sample;
  EXPECT_TRUE(FailsWith(cached->Read(0, sample), "n-1 is damaged"));
  EXPECT_TRUE(FailsWith(cached->Read(0, sample), "n-1 is damaged"));
}

TEST(EvenSubset, TakesOneFromEachStretch) {
  const std::vector<int64_t> indices = EvenSubset(1000, 10, 5);
  ASSERT_EQ(indices.size(), 10);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(indices[i] / 100, i);
  EXPECT_EQ(indices, EvenSubset(1000, 10, 5));
  EXPECT_NE(indices, EvenSubset(1000, 10, 6));
}

TEST(EvenSubset, HandlesExtremeCounts) {
  EXPECT_EQ(EvenSubset(3, 100), (std::vector<int64_t>{0, 1, 2}));
  EXPECT_TRUE(EvenSubset(0, 4).empty());
  EXPECT_TRUE(EvenSubset(4, 0).empty());
  EXPECT_GE(EvenSubset(INT64_MAX, 4).back(), INT64_MAX / 4 * 3);
}

}  // namespace
}  // namespace tflq::testing
