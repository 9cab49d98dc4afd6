#include "api/caller_data.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>

#include "api/bridge.h"

namespace tflq::api {
namespace {

// Calls `visit` with a value of the C++ type that stores `type`.
template <typename Visit>
absl::Status WithType(Type type, const Visit& visit) {
  switch (type) {
    case Type::kFloat32:
      return visit(float{});
    case Type::kFloat64:
      return visit(double{});
    case Type::kInt8:
      return visit(int8_t{});
    case Type::kInt16:
      return visit(int16_t{});
    case Type::kInt32:
      return visit(int32_t{});
    case Type::kInt64:
      return visit(int64_t{});
    default:
      return visit(uint8_t{});
  }
}

absl::Status ConvertValues(const Tensor& from, Type type, Array& to) {
  std::vector<double> values;
  TFLQ_RETURN_IF_ERROR(WithType(from.type, [&]<typename T>(T) {
    values.assign(from.As<T>().begin(), from.As<T>().end());
    return absl::OkStatus();
  }));
  return WithType(type, [&]<typename T>(T) {
    const double lo = std::numeric_limits<T>::lowest();
    const double past =
        type == Type::kBool ? 2 : static_cast<double>(std::numeric_limits<T>::max()) + 1;
    for (size_t i = 0; i < values.size(); ++i) {
      const double value = values[i];
      const bool whole = std::is_floating_point_v<T> || value == std::trunc(value);
      TFLQ_ENSURE(whole && value >= lo && value < past, TypeName(to.type), " cannot hold ", value);
      to.As<T>()[i] = static_cast<T>(value);
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Shape> FitShape(const Shape& given, const tflq::Tensor& input) {
  const Shape& wanted = input.shape_signature.empty() ? input.shape : input.shape_signature;
  Shape shape = given;
  if (shape.size() + 1 == wanted.size()) shape.insert(shape.begin(), 1);
  TFLQ_ENSURE(std::ranges::equal(shape, wanted,
                                 [](int32_t got, int32_t want) { return want < 0 || got == want; }),
              "has shape ", ShapeText(given), ", but the model takes ", ShapeText(wanted));
  return shape;
}

absl::Status Fit(const Tensor& given, const tflq::Tensor& input, Array& array) {
  TFLQ_RETURN_IF_ERROR(CheckTensor(given));
  const bool quantized = input.quant.quantized();
  const DType wanted = quantized ? DType::kFloat32 : input.type;
  const std::optional<Type> type = ToPublic(wanted);
  if (!type) return Unsupported("a data set cannot supply ", TypeName(wanted), " values");
  TFLQ_ASSIGN_OR_RETURN(const Shape shape, FitShape(given.shape, input));
  array.Reset(wanted, shape);
  if (given.type == *type) {
    std::ranges::copy(given.bytes, array.bytes.begin());
  } else {
    TFLQ_RETURN_IF_ERROR(ConvertValues(given, *type, array));
  }
  if (wanted != DType::kFloat32) return absl::OkStatus();
  if (quantized && ToPublic(input.type) == given.type) {
    const Affine affine = input.quant.affine();
    for (float& value : array.As<float>()) value = (value - affine.zero_point) * affine.scale;
  }
  TFLQ_ENSURE(std::ranges::all_of(array.As<float>(), [](float x) { return std::isfinite(x); }),
              "holds a NaN or an infinity");
  return absl::OkStatus();
}

class CallerSource : public SampleSource {
 public:
  CallerSource(std::shared_ptr<const Dataset> dataset, const Model& model, const Entry& entry)
      : dataset_(std::move(dataset)), size_(dataset_->size()), concurrent_(dataset_->concurrent()) {
    for (const NamedTensor& input : entry.inputs) {
      names_.push_back(input.name);
      inputs_.push_back(model.subgraphs[entry.subgraph].tensors[input.tensor]);
    }
  }

  int64_t size() const override { return size_; }
  std::string Name(int64_t index) const override { return Cat("sample ", index); }
  absl::Status Read(int64_t index, tflq::Sample& sample) const override {
    return Annotate(Caught([&] { return Fetch(index, sample); }), Name(index));
  }

 private:
  absl::Status Fetch(int64_t index, tflq::Sample& sample) const {
    std::unique_lock lock(mutex_, std::defer_lock);
    if (!concurrent_) lock.lock();
    const Result<Sample> given = dataset_->Read(index);
    if (!concurrent_) lock.unlock();
    if (!given.ok()) {
      return given.status().ok() ? Invalid("the data set gave nothing")
                                 : ToInternal(given.status());
    }
    TFLQ_ENSURE(given->size() == inputs_.size(), "has ", given->size(),
                " tensors, but the model's inputs are ", InputList());
    const bool named = std::ranges::any_of(*given, [](auto& t) { return !t.name.empty(); });
    sample.resize(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const auto tensor =
          named ? std::ranges::find(*given, names_[i], &Tensor::name) : given->begin() + i;
      TFLQ_ENSURE(tensor != given->end(), "has no tensor '", names_[i],
                  "'; the model's inputs are ", InputList());
      TFLQ_RETURN_IF_ERROR(
          Annotate(Fit(*tensor, inputs_[i], sample[i]), Cat("input '", names_[i], "'")));
    }
    return absl::OkStatus();
  }

  std::string InputList() const {
    std::string list;
    for (const std::string& name : names_) list += Cat(list.empty() ? "'" : ", '", name, "'");
    return list;
  }

  std::shared_ptr<const Dataset> dataset_;
  int64_t size_;
  bool concurrent_;
  std::vector<std::string> names_;
  std::vector<tflq::Tensor> inputs_;
  mutable std::mutex mutex_;
};

absl::Status DropBadSamples(const SampleSource& source, const Job& job, DataDescription& data) {
  std::vector<int64_t> kept;
  tflq::Sample sample;
  for (size_t i = 0; i < data.origins.size(); ++i) {
    TFLQ_RETURN_IF_ERROR(job.Report("checking samples", i, data.origins.size()));
    const absl::Status status = source.Read(data.origins[i], sample);
    if (status.ok()) {
      kept.push_back(data.origins[i]);
    } else if (absl::IsInvalidArgument(status)) {
      data.skipped.emplace_back(status.message());
    } else {
      return status;
    }
  }
  TFLQ_ENSURE(!kept.empty(), "every sample is bad; ", data.skipped.front());
  data.origins = std::move(kept);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DataSet> OpenCallerData(std::shared_ptr<const Dataset> dataset, const Model& model,
                                       const Entry& entry, const DataOptions& options,
                                       const Job& job) {
  const SourcePtr source = std::make_shared<CallerSource>(std::move(dataset), model, entry);
  TFLQ_ENSURE(source->size() > 0, "the data set has no samples");
  DataDescription data;
  data.path = "the data set";
  data.kinds = {"arrays"};
  data.normalizations = {"fed as supplied"};
  data.found = source->size();
  const std::vector<int64_t> chosen = EvenSubset(
      data.found, options.max_samples > 0 ? options.max_samples : data.found, options.seed);
  const auto start = [&](int64_t shard) {
    return chosen.begin() + std::ssize(chosen) * shard / options.shard_count;
  };
  data.origins.assign(start(options.shard_index), start(options.shard_index + 1));
  TFLQ_ENSURE(!data.origins.empty(), "the shard has no samples");
  if (options.skip_bad_samples) TFLQ_RETURN_IF_ERROR(DropBadSamples(*source, job, data));
  SourcePtr samples = SubsetSource(source, data.origins);
  return DataSet{std::move(samples), std::move(data)};
}

}  // namespace tflq::api
