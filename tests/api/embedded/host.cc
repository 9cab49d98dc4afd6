#include <tflq/tflq.h>

#include <iostream>

namespace api = tflq::api;

class GreyImages : public api::Dataset {
 public:
  int64_t size() const override { return 16; }
  api::Result<api::Sample> Read(int64_t index) const override {
    return api::Sample{api::FloatTensor({28, 28, 1}, std::vector<float>(28 * 28, index / 16.f))};
  }
};

int main(int argc, char** argv) {
  const api::Result<api::Blob> model = api::LoadFile(argv[argc - 1]);
  if (!model.ok()) return 1;
  api::Options options;
  options.calibration = {{.path = "images"}};
  if (api::Quantize(*model, options).status().code != api::Code::kUnsupported) return 1;
  options.calibration = {{.dataset = std::make_shared<GreyImages>()}};
  const api::Result<api::Report> report = api::Quantize(*model, options);
  std::cout << (report.ok() ? report->summary : report.status().message);
  return report.ok() ? 0 : 1;
}
