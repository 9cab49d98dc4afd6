// Usage: quantize examples/fashion OUTPUT.tflite

#include <tflq/tflq.h>

#include <iostream>

namespace api = tflq::api;

int Fail(const api::Status& status) {
  std::cerr << status.message << "\n";
  return 2;
}

int main(int argc, char** argv) {
  if (argc != 3) return Fail({api::Code::kUsage, "usage: quantize FOLDER OUTPUT"});
  const std::string folder = argv[1];
  const api::Result<api::Blob> model = api::LoadFile(folder + "/model.tflite");
  if (!model.ok()) return Fail(model.status());

  api::Options options;
  options.calibration = {{.path = folder + "/calib"}};
  options.mean = {0};
  options.stddev = {255};
  options.min_sqnr = 20;
  const api::Result<api::Report> report = api::Quantize(*model, options);
  if (!report.ok()) return Fail(report.status());

  std::cout << report->summary;
  if (!report->passed) return 1;
  const api::Status saved = api::SaveFile(argv[2], report->output.bytes);
  return saved.ok() ? 0 : Fail(saved);
}
