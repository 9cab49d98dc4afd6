#ifndef TFLQ_TESTS_DATA_SUPPORT_H_
#define TFLQ_TESTS_DATA_SUPPORT_H_

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "base/process.h"
#include "base/system/paths.h"
#include "data/byte_source.h"
#include "data/formats/npy.h"
#include "data/open.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::data_io {

using testing::Contains;
using testing::FailsWith;
using testing::Must;
using Rows = std::vector<std::vector<float>>;

template <typename T>
std::string Raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <typename T>
std::string Npy(DType type, const Shape& shape, const std::vector<T>& values) {
  return Must(NpyHeader(type, shape)) + Raw(values);
}
inline std::string Npy(const Shape& shape, const std::vector<float>& values) {
  return Npy(DType::kFloat32, shape, values);
}

// A test with a folder of its own, and a model that consists of its inputs.
class DataTest : public ::testing::Test {
 protected:
  DataTest() { std::filesystem::create_directory(sys::ToPath(folder_)); }

  std::string Path(const std::string& name) const { return folder_ + "/" + name; }
  std::string Put(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories(sys::ToPath(Path(name)).parent_path());
    std::ofstream(sys::ToPath(Path(name)), std::ios::binary) << content;
    return Path(name);
  }
  std::string Content(const std::string& name) const {
    return std::string(AsText(Must(Must(OpenFile(Path(name)))->Read(0, Size(name)))));
  }
  int64_t Size(const std::string& name) const {
    return static_cast<int64_t>(std::filesystem::file_size(sys::ToPath(Path(name))));
  }

  // Extents of -1 are free.
  void AddInput(const std::string& name, const Shape& pattern, DType type = DType::kFloat32,
                QuantParams quant = {}) {
    Shape shape = pattern;
    std::ranges::replace(shape, -1, 1);
    Tensor& tensor = builder_.tensor(builder_.Input(name, shape, type, std::move(quant)));
    tensor.shape_signature = pattern;
    tensor.has_rank = true;
  }
  void ClearInputs() { builder_ = {}; }

  absl::StatusOr<DataSet> Open(const std::string& name) const {
    const Model model = builder_.Build();
    return OpenData(Path(name), model, Entries(model)[0], options_, {.threads = 2});
  }

  // Each sample's float values, one input after another.
  absl::StatusOr<Rows> Values(const std::string& name) const {
    TFLQ_ASSIGN_OR_RETURN(const DataSet data, Open(name));
    Rows rows(data.samples->size());
    Sample sample;
    for (size_t i = 0; i < rows.size(); ++i) {
      TFLQ_RETURN_IF_ERROR(data.samples->Read(static_cast<int64_t>(i), sample));
      for (const Array& array : sample) {
        std::ranges::copy(array.As<float>(), std::back_inserter(rows[i]));
      }
    }
    return rows;
  }

  Array First(const std::string& name) const {
    Sample sample;
    Must(Must(Open(name)).samples->Read(0, sample));
    return sample[0];
  }

  DataOptions options_;

 private:
  const TemporaryFolder temporary_ = Must(TemporaryFolder::Create());
  const std::string folder_ = temporary_.Path("mes données");
  testing::ModelBuilder builder_;
};

}  // namespace tflq::data_io

#endif  // TFLQ_TESTS_DATA_SUPPORT_H_
