#include <cmath>
#include <numeric>

#include "base/range.h"
#include "data/input_spec.h"
#include "data/npz_writer.h"
#include "tests/data/support.h"

namespace tflq::data_io {
namespace {

class Arrays : public DataTest {
 protected:
  void PutNpz(const std::string& name,
              const std::vector<std::pair<std::string, std::string>>& arrays) const {
    std::vector<std::pair<std::string, BytesPtr>> members;
    for (const auto& [key, npy] : arrays)
      members.emplace_back(key + ".npy", MemoryBytes({npy.begin(), npy.end()}));
    Must(WriteZip(Path(name), members));
  }
};

// "3 x [1, 4]", or the error.
std::string CutText(const Shape& array, const Shape& pattern, bool stack_first = false) {
  InputSpec input = {.name = "x", .shape = pattern, .pattern = pattern};
  std::ranges::replace(input.shape, -1, 1);
  const absl::StatusOr<Cut> cut = CutIntoSamples(array, input, stack_first);
  return cut.ok() ? Cat(cut->samples, " x ", ShapeText(cut->shape))
                  : std::string(cut.status().message());
}

TEST(Cut, FindsTheSamples) {
  for (const Shape& one : {Shape{1, 5, 6, 1}, {5, 6, 1}, {5, 6}, {30}, {1, 1, 5, 6, 1}}) {
    EXPECT_EQ(CutText(one, {1, 5, 6, 1}), "1 x [1, 5, 6, 1]") << ShapeText(one);
  }
  for (const Shape& stack :
       {Shape{8, 1, 5, 6, 1}, {8, 5, 6, 1}, {8, 5, 6}, {8, 30}, {2, 4, 5, 6}}) {
    EXPECT_EQ(CutText(stack, {1, 5, 6, 1}), "8 x [1, 5, 6, 1]") << ShapeText(stack);
  }
  EXPECT_EQ(CutText({8, 5, 6}, {1, 30}), "8 x [1, 30]");
  EXPECT_EQ(CutText({8, 3}, {4, 3}), "2 x [4, 3]");
  EXPECT_EQ(CutText({8}, {}), "8 x []");
  EXPECT_EQ(CutText({}, {}), "1 x []");
  EXPECT_EQ(CutText({8}, {1, 1}), "8 x [1, 1]");
  EXPECT_EQ(CutText({8, 0, 3}, {0, 3}), "8 x [0, 3]");
}

TEST(Cut, FollowsFreeExtents) {
  EXPECT_EQ(CutText({8, 2, 5}, {-1, 5}), "8 x [2, 5]");
  EXPECT_EQ(CutText({8, 5}, {-1, 5}), "8 x [1, 5]");
  EXPECT_EQ(CutText({7, 5}, {1, -1, 5}), "1 x [1, 7, 5]");
  EXPECT_EQ(CutText({7}, {-1}), "1 x [7]");
  EXPECT_EQ(CutText({7}, {-1}, true), "7 x [1]");
}

TEST(Cut, RefusesOtherShapes) {
  EXPECT_TRUE(Contains(CutText({8, 3, 5, 6}, {1, 5, 6, 3}), "transpose"));
  EXPECT_TRUE(Contains(CutText({7, 3}, {4, 3}), "multiple of the model's batch size"));
  EXPECT_TRUE(Contains(CutText({8, 6, 5}, {1, 5, 6}), "does not fit input 'x'"));
  EXPECT_TRUE(Contains(CutText({8, 10}, {1, 5}), "does not fit"));
  EXPECT_TRUE(Contains(CutText({8, 10}, {1, 1}), "does not fit"));
}

TEST_F(Arrays, AreCachedOnlyIfReadingIsMoreThanACopy) {
  AddInput("x", {1, 2});
  const auto is_cached = [&](const std::string& name) {
    const SourcePtr samples = Must(Open(name)).samples;
    return CachedSource(samples, 1000, 2) != samples;
  };
  Put("folder/floats.npy", Npy({2, 2}, {1, 2, 3, 4}));
  Put("folder/doubles.npy", Npy<double>(DType::kFloat64, {2, 2}, {1, 2, 3, 4}));
  EXPECT_FALSE(is_cached("folder/floats.npy"));
  EXPECT_TRUE(is_cached("folder/doubles.npy"));
  EXPECT_TRUE(is_cached("folder"));
}

TEST_F(Arrays, EveryFormGivesTheSameTensors) {
  AddInput("x", {1, 2});
  const std::vector<float> all = {1, 2, 30, 40, 5, 6};
  Put("stack.NPY", Npy({3, 2}, all));
  Put("wide.npy", Npy<int64_t>(DType::kInt64, {3, 1, 2}, {1, 2, 30, 40, 5, 6}));
  PutNpz("plain.npz", {{"x", Npy({3, 2}, all)}});
  PutNpz("pair.npz", {{"y", Npy({3}, {0, 1, 0})}, {"data", Npy({3, 2}, all)}});
  Put("raw.bin", Raw(all));
  Put("rows.csv", "1,2\n30,40\n5,6\n");
  Put("rows.txt", "1 2\n30 40\n5 6");
  Put("tree/a/1.npy", Npy({2}, {1, 2}));
  Put("tree/a/deep er/2 b.bin", Raw<float>({30, 40}));
  PutNpz("tree/b.npz", {{"arr_0", Npy({1, 2}, {5, 6})}});
  Put("list.txt", "tree/a/1.npy 7\r\ntree\\a\\deep er\\2 b.bin 8\r\n" + Path("tree/b.npz") + " 9");
  Put("list.csv", "file,label\ntree/a/1.npy,7\ntree/a/deep er/2 b.bin,8\ntree/b.npz,9\n");
  for (const char* name : {"stack.NPY", "wide.npy", "plain.npz", "pair.npz", "raw.bin", "rows.csv",
                           "rows.txt", "tree", "list.txt", "list.csv"}) {
    EXPECT_EQ(Must(Values(name)), Rows({{1, 2}, {30, 40}, {5, 6}})) << name;
  }
}

TEST_F(Arrays, SeveralInputs) {
  AddInput("serving/a:0", {1, 2});
  AddInput("b", {});
  PutNpz("both.npz", {{"b", Npy({2}, {3, 6})}, {"serving/a:0", Npy({2, 2}, {1, 2, 4, 5})}});
  Put("split/serving_a_0/0.npy", Npy({2}, {1, 2}));
  Put("split/serving_a_0/1.npy", Npy({2}, {4, 5}));
  Put("split/b.npy", Npy({2}, {3, 6}));
  Put("both.csv", "b,serving_a_0_0,serving_a_0_1\n3,1,2\n6,4,5\n");
  Put("both.txt", "split/serving_a_0/0.npy 3.npy\nsplit/serving_a_0/1.npy 6.npy\n");
  Put("3.npy", Npy({}, {3}));
  Put("6.npy", Npy({}, {6}));
  for (const char* name : {"both.npz", "split", "both.csv", "both.txt"}) {
    EXPECT_EQ(Must(Values(name)), Rows({{1, 2, 3}, {4, 5, 6}})) << name;
  }
  Put("split/b.npy", Npy({3}, {3, 6, 9}));
  EXPECT_TRUE(FailsWith(Open("split"), "but 3 for input 'b'"));
  EXPECT_TRUE(FailsWith(Open("3.npy"), "a subfolder for each"));
  PutNpz("unnamed.npz", {{"arr_0", Npy({2}, {3, 6})}, {"arr_1", Npy({2, 2}, {1, 2, 4, 5})}});
  EXPECT_EQ(Must(Values("unnamed.npz")), Rows({{1, 2, 3}, {4, 5, 6}}));
  PutNpz("wrong.npz", {{"p", Npy({2}, {3, 6})}, {"q", Npy({2}, {1, 2})}});
  EXPECT_TRUE(FailsWith(Open("wrong.npz"), "it holds 'p', 'q'"));
}

TEST_F(Arrays, TwoArraysThatFitAreRefused) {
  AddInput("x", {1, 2});
  PutNpz("two.npz", {{"train", Npy({2}, {1, 2})}, {"test", Npy({2}, {3, 4})}});
  EXPECT_TRUE(FailsWith(Open("two.npz"), "'train', 'test' fit; choose with " TFLQ_OPTION(array)));
  options_.arrays = {"test"};
  EXPECT_EQ(Must(Values("two.npz")), Rows({{3, 4}}));
  options_.arrays = {"x=val"};
  EXPECT_TRUE(FailsWith(Open("two.npz"), "no array 'val', only 'train', 'test'"));
}

TEST_F(Arrays, BadValuesAreNamed) {
  AddInput("x", {2});
  Put("nan.npy", Npy({2, 2}, {1, 2, 3, NAN}));
  EXPECT_TRUE(FailsWith(Values("nan.npy"), "nan.npy[1]: element 1 is NaN"));
  Put("huge.npy", Npy<double>(DType::kFloat64, {2}, {1e300, 0}));
  EXPECT_TRUE(FailsWith(Values("huge.npy"), "element 0 is infinite"));
  Put("mask.npy", Npy({2}, {0, -kInfinity}));
  EXPECT_EQ(Must(Values("mask.npy")), Rows({{0, -kInfinity}}));
  Put("short.npy", Npy({2, 2}, {1, 2, 3}));
  EXPECT_TRUE(FailsWith(Open("short.npy"), "short.npy: the file is cut off"));

  ClearInputs();
  AddInput("ids", {2}, DType::kInt32);
  Put("half.npy", Npy({2}, {1, 2.5}));
  EXPECT_TRUE(FailsWith(Values("half.npy"), "2.5 (element 1) does not fit int32"));
  Put("wide.npy", Npy<int64_t>(DType::kInt64, {2}, {int64_t{1} << 31, 0}));
  EXPECT_TRUE(FailsWith(Values("wide.npy"), "2147483648 (element 0) does not fit int32"));
  Put("whole.npy", Npy({2}, {-7, 9}));
  EXPECT_EQ(AsText(First("whole.npy").bytes), Raw<int32_t>({-7, 9}));
}

TEST_F(Arrays, QuantizedInputTakesItsOwnTypeAsStored) {
  AddInput("x", {2}, DType::kInt8, QuantParams::Of({0.5, 3}));
  Put("stored.npy", Npy<int8_t>(DType::kInt8, {2}, {-1, 2}));
  Put("real.npy", Npy<int16_t>(DType::kInt16, {2}, {-1, 2}));
  EXPECT_EQ(First("stored.npy").type, DType::kInt8);
  EXPECT_EQ(Must(Values("real.npy")), Rows({{-1, 2}}));
}

TEST_F(Arrays, AreNormalizedOnlyOnRequest) {
  AddInput("x", {1, 2});
  Put("a.npy", Npy({2}, {10, 20}));
  options_.mean = {2, 4};
  options_.stddev = {2};
  EXPECT_EQ(Must(Values("a.npy")), Rows({{10, 20}}));
  EXPECT_TRUE(FailsWith(CheckOptionsWereUsed(options_, Must(Open("a.npy")).description.normalized),
                        TFLQ_OPTION(normalize_arrays)));
  options_.normalize_arrays = true;
  EXPECT_EQ(Must(Values("a.npy")), Rows({{4, 8}}));
  EXPECT_TRUE(Must(Open("a.npy")).description.normalized);
}

TEST_F(Arrays, StrayFilesAreCountedAndBadOnesSkippedOnRequest) {
  AddInput("x", {1});
  for (const char* stray :
       {".DS_Store", "labels.txt", "labels.npy", "index.csv", "__MACOSX/0.npy"}) {
    Put(Cat("d/", stray), "junk");
  }
#ifdef _WIN32
  Put("d/loop.lnk", "junk");  // Making a symbolic link takes a privilege there.
#else
  std::filesystem::create_directory_symlink(".", Path("d/loop"));
#endif
  Put("d/0.npy", Npy({1}, {0}));
  Put("d/1.npy", "junk");
  Put("d/2.npy", Npy({2}, {NAN, 3}));
  EXPECT_TRUE(FailsWith(Open("d"), "d/1.npy: not an .npy array"));
  options_.skip_bad_samples = true;
  const DataDescription description = Must(Open("d")).description;
  EXPECT_EQ(description.ignored_files, 6);
  EXPECT_EQ(description.origins, std::vector<int64_t>({0, 3}));
  ASSERT_EQ(description.skipped.size(), 2);
  EXPECT_TRUE(Contains(description.skipped[1], "2.npy[0]: element 0 is NaN"));
  EXPECT_EQ(Must(Values("d")), Rows({{0}, {3}}));
  Put("empty/notes.md", "x");
  EXPECT_TRUE(FailsWith(Open("empty"), "empty: the folder holds no"));
}

TEST_F(Arrays, ShardsDivideTheSeededSubset) {
  AddInput("x", {1});
  std::vector<float> values(100);
  std::iota(values.begin(), values.end(), 0);
  Put("a.npy", Npy({100}, values));
  options_.max_samples = 10;
  const Rows subset = Must(Values("a.npy"));
  ASSERT_EQ(subset.size(), 10);
  for (size_t i = 0; i < subset.size(); ++i) EXPECT_EQ(static_cast<int>(subset[i][0]) / 10, i);
  Rows joined;
  options_.shard_count = 3;
  for (; options_.shard_index < 3; ++options_.shard_index) {
    std::ranges::copy(Must(Values("a.npy")), std::back_inserter(joined));
  }
  EXPECT_EQ(joined, subset);
  options_ = {.max_samples = 10, .seed = 1};
  EXPECT_NE(Must(Values("a.npy")), subset);
}

TEST_F(Arrays, DamageIsFoundInSmallAndLargeArchives) {
  constexpr int32_t kEach = 1 << 16;
  AddInput("x", {kEach});
  for (const int32_t count : {2, 70}) {
    PutNpz("a.npz", {{"x", Npy({count, kEach}, std::vector<float>(size_t{kEach} * count, 1))}});
    const auto read_all = [&] {
      const DataSet data = Must(Open("a.npz"));
      Sample sample;
      for (int64_t i = data.samples->size(); i-- > 0;)
        TFLQ_RETURN_IF_ERROR(data.samples->Read(i, sample));
      return absl::OkStatus();
    };
    options_.max_samples = 0;
    EXPECT_TRUE(read_all().ok());
    std::fstream(sys::ToPath(Path("a.npz")), std::ios::in | std::ios::out | std::ios::binary)
        .seekp(1000)
        .put(1);
    EXPECT_TRUE(FailsWith(read_all(), "checksum"));
    options_.max_samples = 1;
    EXPECT_TRUE(FailsWith(read_all(), "checksum"));
  }
}

TEST_F(Arrays, WrittenArchiveDoesNotDependOnOrderAndReadsBack) {
  AddInput("even", {1});
  AddInput("ragged", {-1});
  const auto write = [&](const std::string& name, const std::vector<int>& order) {
    const auto writer = Must(NpzWriter::Create(Path(name), {"even", "ragged"}, 3));
    for (const int i : order) {
      const std::vector<float> values(i + 1, static_cast<float>(i));
      Must(writer->Put(i, 1, DType::kFloat32, Shape{i + 1}, AsBytes(Raw(values))));
      Must(writer->Put(i, 0, DType::kFloat32, Shape{1}, AsBytes(Raw<float>({values[0] + 5}))));
    }
    EXPECT_FALSE(sys::Exists(Path(name)));
    return writer->Finish();
  };
  Must(write("a.npz", {0, 1, 2}));
  Must(write("b.npz", {2, 0, 1}));
  EXPECT_EQ(Content("a.npz"), Content("b.npz"));
  EXPECT_EQ(Must(Values("a.npz")), Rows({{5, 0}, {6, 1, 1}, {7, 2, 2, 2}}));
  EXPECT_TRUE(FailsWith(write("c.npz", {0, 2}), "never written"));
  EXPECT_FALSE(sys::Exists(Path("c.npz")));
}

}  // namespace
}  // namespace tflq::data_io
