// Options, and the callbacks that they hold.

#include "api/c/handles.h"

struct tflq_sink {
  std::vector<tflq::api::Tensor> tensors;
  tflq::api::Status failure;
};

namespace tflq::api::c {
namespace {

// The status of a callback, from its return code and the message that it left in its sink.
Status Outcome(tflq_code code, const tflq_sink& sink) {
  if (code == TFLQ_OK) return sink.failure;
  return {code > TFLQ_OK && code <= TFLQ_INTERNAL ? static_cast<Code>(code) : Code::kBadInput,
          sink.failure.ok() ? "the callback failed" : sink.failure.message};
}

Status AddTensor(const tflq_tensor* given, tflq_sink& sink) {
  tflq_tensor tensor;
  if (Status status = ReadStruct(given, "tflq_tensor", tensor); !status.ok()) return status;
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape) || (tensor.size > 0 && !tensor.data)) {
    return Usage("tflq_tensor lacks its shape or its data");
  }
  const auto* data = static_cast<const uint8_t*>(tensor.data);
  sink.tensors.push_back({TextOf(tensor.name),
                          static_cast<Type>(tensor.type),
                          {tensor.shape, tensor.shape + tensor.rank},
                          {data, data + tensor.size}});
  return {};
}

class CallbackDataset : public Dataset {
 public:
  explicit CallbackDataset(const tflq_dataset& dataset) : dataset_(dataset) {}

  int64_t size() const override { return dataset_.count; }
  Result<Sample> Read(int64_t index) const override {
    tflq_sink sink;
    const tflq_code code = dataset_.read(dataset_.user, index, &sink);
    if (Status status = Outcome(code, sink); !status.ok()) return status;
    return std::move(sink.tensors);
  }

 private:
  tflq_dataset dataset_;
};

// C passes pointers to tensors, since an array of structs could not grow.
struct TensorList {
  explicit TensorList(std::span<const Tensor> tensors) {
    for (const Tensor& tensor : tensors) {
      views.push_back({sizeof(tflq_tensor), tensor.name.c_str(), static_cast<int32_t>(tensor.type),
                       static_cast<int32_t>(tensor.shape.size()), tensor.shape.data(),
                       tensor.bytes.data(), tensor.bytes.size()});
    }
    for (const tflq_tensor& view : views) pointers.push_back(&view);
  }

  std::vector<tflq_tensor> views;
  std::vector<const tflq_tensor*> pointers;
};

CustomKernel KernelOf(const tflq_custom_op& op) {
  return [op](std::span<const Tensor> inputs, std::span<const uint8_t> options,
              std::span<Tensor> outputs) -> Status {
    const TensorList given(inputs);
    const TensorList declared(outputs);
    const tflq_call call = {
        sizeof(tflq_call), given.pointers.data(), inputs.size(), declared.pointers.data(),
        outputs.size(),    options.data(),        options.size()};
    tflq_sink sink;
    const tflq_code code = op.compute(op.user, &call, &sink);
    if (Status status = Outcome(code, sink); !status.ok()) return status;
    if (sink.tensors.size() != outputs.size()) {
      return {Code::kBadInput, "the kernel gave " + std::to_string(sink.tensors.size()) +
                                   " outputs, not " + std::to_string(outputs.size())};
    }
    std::ranges::move(sink.tensors, outputs.begin());
    return {};
  };
}

CustomMetric MetricOf(tflq_metric metric, void* user) {
  return [=](std::span<const uint8_t> model) -> Result<std::vector<double>> {
    tflq_sink sink;
    const tflq_code code = metric(user, model.data(), model.size(), &sink);
    if (Status status = Outcome(code, sink); !status.ok()) return status;
    std::vector<double> scores;
    for (const Tensor& tensor : sink.tensors) {
      if (tensor.type == Type::kFloat64) {
        std::ranges::copy(tensor.As<double>(), std::back_inserter(scores));
      } else if (tensor.type == Type::kFloat32) {
        std::ranges::copy(tensor.As<float>(), std::back_inserter(scores));
      } else {
        return Usage("scores must be TFLQ_FLOAT64 or TFLQ_FLOAT32");
      }
    }
    return scores;
  };
}

Status SetBytes(Options& options, const std::string& name, const uint8_t* data, size_t size) {
  if (data == nullptr || size == 0) return Usage("'" + name + "' is empty");
  if (name == "recipe") {
    options.recipe.emplace(data, data + size);
  } else if (name == "stats") {
    const auto copy = std::make_shared<const std::vector<uint8_t>>(data, data + size);
    options.statistics.push_back({*copy, "", copy});
  } else if (name == "labels" && size % sizeof(int32_t) == 0) {
    options.labels.resize(size / sizeof(int32_t));
    std::memcpy(options.labels.data(), data, size);
  } else {
    return Usage("the option '" + name + "' cannot be set from these bytes");
  }
  return {};
}

template <typename Change>
tflq_code Update(tflq_options* handle, const Change& change) {
  if (handle == nullptr) return TFLQ_USAGE;
  Status status = Guarded(change);
  const tflq_code code = CodeOf(status);
  if (handle->failure.ok()) handle->failure = std::move(status);
  return code;
}

}  // namespace

// GCC does not carry the header's attributes over to a definition inside a namespace.
extern "C" {

TFLQ_C_EXPORT tflq_options* tflq_options_create() {
  tflq_options* options = nullptr;
  (void)Guarded([&] {
    options = new tflq_options;
    return Status{};
  });
  return options;
}

TFLQ_C_EXPORT void tflq_options_destroy(tflq_options* options) { delete options; }

TFLQ_C_EXPORT const char* tflq_options_error(const tflq_options* options) {
  return options == nullptr ? "" : options->failure.message.c_str();
}

TFLQ_C_EXPORT tflq_code tflq_options_set(tflq_options* options, const char* name,
                                         const char* value) {
  return Update(options, [&] { return SetOption(options->options, TextOf(name), TextOf(value)); });
}

TFLQ_C_EXPORT tflq_code tflq_options_set_bytes(tflq_options* options, const char* name,
                                               const void* data, size_t size) {
  return Update(options, [&] {
    return SetBytes(options->options, TextOf(name), static_cast<const uint8_t*>(data), size);
  });
}

TFLQ_C_EXPORT tflq_code tflq_options_add_dataset(tflq_options* options, const char* name,
                                                 const tflq_dataset* dataset) {
  return Update(options, [&]() -> Status {
    tflq_dataset copy;
    if (Status status = ReadStruct(dataset, "tflq_dataset", copy); !status.ok()) return status;
    if (copy.read == nullptr) return Usage("tflq_dataset has no read function");
    const bool calibration = TextOf(name) == "calib";
    if (!calibration && TextOf(name) != "eval") return Usage("a data set is 'calib' or 'eval'");
    (calibration ? options->options.calibration : options->options.evaluation)
        .push_back({"", std::make_shared<CallbackDataset>(copy), TextOf(copy.signature)});
    return {};
  });
}

TFLQ_C_EXPORT tflq_code tflq_options_add_custom_op(tflq_options* options,
                                                   const tflq_custom_op* op) {
  return Update(options, [&]() -> Status {
    tflq_custom_op copy;
    if (Status status = ReadStruct(op, "tflq_custom_op", copy); !status.ok()) return status;
    if (!copy.name || !copy.compute) return Usage("tflq_custom_op needs a name and a function");
    options->options.custom_ops[copy.name] = KernelOf(copy);
    return {};
  });
}

TFLQ_C_EXPORT tflq_code tflq_options_set_progress(tflq_options* options, tflq_progress progress,
                                                  void* user) {
  return Update(options, [&] {
    options->options.progress = [=](std::string_view stage, int64_t done, int64_t total) {
      return !progress || progress(user, std::string(stage).c_str(), done, total) == TFLQ_OK;
    };
    return Status{};
  });
}

TFLQ_C_EXPORT tflq_code tflq_options_set_metric(tflq_options* options, tflq_metric metric,
                                                void* user) {
  return Update(options, [&] {
    options->options.custom_metric = metric ? MetricOf(metric, user) : nullptr;
    return Status{};
  });
}

TFLQ_C_EXPORT tflq_code tflq_sink_add(tflq_sink* sink, const tflq_tensor* tensor) {
  if (sink == nullptr) return TFLQ_USAGE;
  if (sink->failure.ok()) sink->failure = Guarded([&] { return AddTensor(tensor, *sink); });
  return CodeOf(sink->failure);
}

TFLQ_C_EXPORT tflq_code tflq_sink_fail(tflq_sink* sink, const char* message) {
  if (sink) sink->failure = Guarded([&] { return Status{Code::kBadInput, TextOf(message)}; });
  return TFLQ_BAD_INPUT;
}

}  // extern "C"
}  // namespace tflq::api::c
