#include "tflq/c_api.h"

#include "tests/api/fixtures.h"

namespace tflq::testing {
namespace {

tflq_code ReadSample(void* bad_index, int64_t index, tflq_sink* sink) {
  if (index == *static_cast<int64_t*>(bad_index)) return tflq_sink_fail(sink, "camera unplugged");
  const std::vector<float> values = SampleValues(index);
  const int32_t shape[] = {1, 8};
  const tflq_tensor tensor = {sizeof(tflq_tensor), "x", TFLQ_FLOAT32, 2, shape, values.data(), 32};
  return tflq_sink_add(sink, &tensor);
}

class CApi : public ::testing::Test {
 protected:
  CApi() {
    const tflq_dataset data = {sizeof(tflq_dataset), nullptr, 20, ReadSample, &bad_index_};
    tflq_options_add_dataset(options_, "calib", &data);
  }
  ~CApi() override {
    tflq_report_destroy(report_);
    tflq_options_destroy(options_);
  }

  tflq_code Quantize(const tflq_model* model) {
    tflq_report_destroy(report_);
    return tflq_quantize(model, options_, &report_);
  }
  std::string Part(const char* name) const {
    size_t size = 0;
    const char* text = tflq_report_get(report_, name, &size);
    return text ? std::string(text, size) : "(absent)";
  }

  const Bytes file_ = SmallModelFile();
  const tflq_model model_ = {sizeof(tflq_model), "small", file_.data(), file_.size()};
  int64_t bad_index_ = -1;
  tflq_options* options_ = tflq_options_create();
  tflq_report* report_ = nullptr;
};

TEST_F(CApi, GatesOnTheCallersMetric) {
  const tflq_metric by_call = [](void* calls, const void*, size_t, tflq_sink* sink) {
    const float score = 10 - 3 * (*static_cast<int*>(calls))++;
    const tflq_tensor tensor = {sizeof(tflq_tensor), nullptr, TFLQ_FLOAT32, 0, nullptr, &score, 4};
    return score > 5 ? tflq_sink_add(sink, &tensor) : tflq_sink_fail(sink, "worn out");
  };
  int calls = 0;
  tflq_options_set_metric(options_, by_call, &calls);
  tflq_options_set(options_, "max-drop", "2");
  ASSERT_EQ(Quantize(&model_), TFLQ_OK);
  EXPECT_TRUE(Contains(Part("failed-gates"), "--max-drop: score goes from 10 to 7, a drop of 3"));
  EXPECT_EQ(Quantize(&model_), TFLQ_BAD_INPUT);
  EXPECT_TRUE(Contains(Part("error"), "on the reference: worn out"));
}

TEST_F(CApi, GivesTheModelAndTheDocumentsThatWereAskedFor) {
  tflq_options_set(options_, "document", "junit");
  tflq_options_set(options_, "max-size", "10");
  ASSERT_EQ(Quantize(&model_), TFLQ_OK) << Part("error");
  EXPECT_FALSE(tflq_report_passed(report_));
  EXPECT_EQ(Part("output").substr(4, 4), "TFL3");
  EXPECT_TRUE(Contains(Part("junit"), "<failure"));
  EXPECT_TRUE(Contains(Part("failed-gates"), "--max-size"));
  EXPECT_EQ(Part("report"), "(absent)");
  EXPECT_EQ(Part("error"), "(absent)");
}

TEST_F(CApi, GeneratesImagesOnlyForAnImageModel) {
  ASSERT_EQ(tflq_options_set(options_, "synthesize", "true"), TFLQ_OK);
  EXPECT_NE(Quantize(&model_), TFLQ_OK);
  EXPECT_TRUE(Contains(Part("error"), "--synthesize"));
}

TEST_F(CApi, AFailedSetterFailsTheCommand) {
  EXPECT_EQ(tflq_options_set(options_, "efort", "fast"), TFLQ_USAGE);
  EXPECT_EQ(tflq_options_set(options_, "effort", "fast"), TFLQ_OK);
  EXPECT_TRUE(Contains(tflq_options_error(options_), "efort"));
  EXPECT_EQ(Quantize(&model_), TFLQ_USAGE);
  EXPECT_TRUE(Contains(Part("error"), "efort"));
}

TEST_F(CApi, CallbacksCanFailAndCancel) {
  bad_index_ = 3;
  EXPECT_EQ(Quantize(&model_), TFLQ_BAD_INPUT);
  EXPECT_TRUE(Contains(Part("error"), "sample 3: camera unplugged"));
  bad_index_ = -1;
  tflq_options_set_progress(
      options_, [](void*, const char*, int64_t, int64_t) -> tflq_code { return 1; }, nullptr);
  EXPECT_EQ(Quantize(&model_), TFLQ_CANCELLED);
}

TEST_F(CApi, TakesALaterStructOnlyIfItsNewFieldsAreZero) {
  struct {
    tflq_model model;
    int64_t later_field;
  } grown = {model_, 0};
  grown.model.struct_size = sizeof(grown);
  EXPECT_EQ(Quantize(&grown.model), TFLQ_OK);
  grown.later_field = 1;
  EXPECT_EQ(Quantize(&grown.model), TFLQ_USAGE);
  grown.model.struct_size = 0;
  EXPECT_EQ(Quantize(&grown.model), TFLQ_USAGE);
  EXPECT_EQ(Quantize(nullptr), TFLQ_USAGE);
}

}  // namespace
}  // namespace tflq::testing
