#include "api/bridge.h"

#include <algorithm>

#include "api/custom_op.h"
#include "converter/converter.h"
#include "converter/targets/target.h"
#include "schema/linked_model.h"
#include "schema/model_file.h"
#include "verification/escape.h"

namespace tflq::api {
namespace {

constexpr int kMaxThreads = 1024;

constexpr std::pair<Code, absl::StatusCode> kCodes[] = {
    {Code::kOk, absl::StatusCode::kOk},
    {Code::kUsage, absl::StatusCode::kFailedPrecondition},
    {Code::kUnsupported, absl::StatusCode::kUnimplemented},
    {Code::kOverLimit, absl::StatusCode::kResourceExhausted},
    {Code::kCancelled, absl::StatusCode::kCancelled},
    {Code::kInternal, absl::StatusCode::kInternal},
};

struct NamedLimit {
  std::string_view name;
  int64_t Limits::*field;
};

constexpr NamedLimit kLimits[] = {
    {"tensor-bytes", &Limits::tensor_bytes},     {"rank", &Limits::rank},
    {"subgraph-depth", &Limits::subgraph_depth}, {"loop-iterations", &Limits::loop_iterations},
    {"image-pixels", &Limits::image_pixels},     {"archive-bytes", &Limits::archive_bytes},
};

absl::StatusOr<Limits> LimitsOf(const Options& options) {
  Limits limits;
  for (const auto& [name, value] : options.limits) {
    const auto* found = std::ranges::find(kLimits, name, &NamedLimit::name);
    if (found == std::end(kLimits)) {
      std::string known;
      for (const NamedLimit& limit : kLimits) known += Cat(known.empty() ? "" : ", ", limit.name);
      return Misuse("--limit: there is no limit '", name, "'; there are ", known);
    }
    // Element counts saturate at 2^56, and a limit has to stay under that.
    if (value < 1 || value > int64_t{1} << 48) {
      return Misuse("--limit ", name, " must be between 1 and 2^48");
    }
    limits.*found->field = value;
  }
  return limits;
}

}  // namespace

Status ToPublic(const absl::Status& status) {
  Status result{Code::kBadInput, EscapeForTerminal(SpellOptions(std::string(status.message())))};
  for (const auto& [code, internal] : kCodes) {
    if (internal == status.code()) result.code = code;
  }
  return result;
}

absl::Status ToInternal(const Status& status) {
  for (const auto& [code, internal] : kCodes) {
    if (code == status.code) return {internal, status.message};
  }
  return Invalid(status.message);
}

Blob ToBlob(Bytes bytes, std::string name) {
  auto owner = std::make_shared<const Bytes>(std::move(bytes));
  return {owner->span(), std::move(name), owner};
}

absl::StatusOr<Model> ReadBlob(const Blob& blob, const Limits& limits,
                               std::vector<SignatureRepair>* repairs) {
  absl::StatusOr<Model> model = IsLiteRtLm(blob.bytes) ? ReadLinkedModel(ToBytes(blob), limits)
                                                       : ReadModel(ToBytes(blob), limits, repairs);
  if (!model.ok()) return Annotate(model.status(), NameOf(blob));
  return model;
}

std::optional<Type> ToPublic(DType type) {
  for (Type known : {Type::kFloat32, Type::kInt32, Type::kUint8, Type::kInt64, Type::kBool,
                     Type::kInt16, Type::kInt8, Type::kFloat64}) {
    if (static_cast<DType>(known) == type) return known;
  }
  return std::nullopt;
}

absl::Status CheckTensor(const Tensor& tensor) {
  const auto type = static_cast<DType>(tensor.type);
  TFLQ_ENSURE(ToPublic(type) == tensor.type, "unknown type ", static_cast<int>(tensor.type));
  TFLQ_ENSURE(std::ranges::all_of(tensor.shape, [](int32_t extent) { return extent >= 0; }),
              "the shape ", ShapeText(tensor.shape), " has a negative extent");
  const int64_t bytes = ByteSize(type, NumElements(tensor.shape));
  TFLQ_ENSURE(bytes == std::ssize(tensor.bytes), TypeName(type), " ", ShapeText(tensor.shape),
              " takes ", bytes, " bytes, but there are ", tensor.bytes.size());
  return absl::OkStatus();
}

tflq::Target ToInternal(Target target) {
  static_assert(static_cast<int>(Target::kNpu) == static_cast<int>(tflq::Target::kNpu));
  return static_cast<tflq::Target>(target);
}

absl::StatusOr<RunSettings> SettingsOf(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return Misuse("--threads must be between 0 and ", kMaxThreads);
  }
  if (options.memory_budget < 1) return Misuse("--memory-budget must be positive");
  RunSettings settings;
  settings.job.threads = options.threads > 0 ? options.threads : AvailableThreads();
  settings.job.memory_budget = options.memory_budget;
  if (options.progress) {
    // A trial that fails is passed over, so one refusal has to stop all later stages too.
    settings.job.progress = [&options, wanted = std::make_shared<bool>(true)](
                                std::string_view stage, int64_t done, int64_t total) {
      try {
        return *wanted = *wanted && options.progress(stage, done, total);
      } catch (...) {
        return *wanted = false;
      }
    };
  }
  settings.reset_state = options.reset_state;
  settings.runtime.rounding = DescriptionOf(ToInternal(options.target)).runtime;
  settings.runtime.reference_kernels = options.kernels == Kernels::kReference;
  TFLQ_ASSIGN_OR_RETURN(settings.runtime.limits, LimitsOf(options));
  for (const auto& [name, kernel] : options.custom_ops) {
    if (!kernel) return Misuse("the custom operator '", name, "' has no kernel");
    settings.runtime.custom_ops.push_back(DefineCustomOp(name, kernel));
  }
  return settings;
}

}  // namespace tflq::api
