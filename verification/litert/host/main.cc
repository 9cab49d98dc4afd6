// The child process in which the user's LiteRT library runs; see protocol.h. It declares the little
// of LiteRT's C interface that it needs, as that has been from release 2.2 on.

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>
#include <string>
#include <vector>

#include "base/system/hosting.h"
#include "verification/litert/protocol.h"

namespace tflq::litert_protocol {
namespace {

void Send(int64_t number) {
  if (!sys::SendToParent(&number, sizeof(number))) std::_Exit(0);
}

void Send(const void* data, size_t size) {
  Send(static_cast<int64_t>(size));
  if (!sys::SendToParent(data, size)) std::_Exit(0);
}

void Receive(void* data, size_t size) {
  if (!sys::ReceiveFromParent(data, size)) std::_Exit(0);
}

int64_t ReceiveNumber() {
  int64_t number = 0;
  Receive(&number, sizeof(number));
  return number;
}

template <typename Container = std::string>
Container ReceiveAll() {
  const size_t size = ReceiveNumber();
  Container content(size / sizeof(typename Container::value_type), 0);
  Receive(content.data(), size);
  return content;
}

[[noreturn]] void Fail(const std::string& message) {
  Send(message.data(), message.size());
  std::_Exit(1);
}

void Succeed() { Send(0); }

using Handle = void*;
using Shape = std::vector<int32_t>;

struct Layout {
  // The low seven bits. The next says whether there are strides.
  uint32_t rank;
  int32_t extents[8];
  uint32_t strides[8];

  Shape shape() const { return {extents, extents + std::min(rank & 127, 8U)}; }
};

struct TensorType {
  int32_t element;
  Layout layout;
};

struct EnvironmentOption {
  int32_t tag;
  struct alignas(8) {
    int32_t type;
    alignas(8) const char* text;
  } value;
};

constexpr int kCpu = 1, kGpu = 2;
constexpr int kForReading = 0, kForWriting = 1;
constexpr int32_t kLibraryFolderTag = 22, kTextType = 8;

// A signature's inputs or its outputs.
struct Side {
  std::vector<std::string> names;
  std::vector<TensorType> types;
  std::vector<Handle> buffers;
};

struct Signature {
  size_t index = 0;
  Side inputs;
  Side outputs;
};

class Runtime {
 public:
  void Open() {
    const std::string path = ReceiveAll();
    folder_ = ReceiveAll();
    gpu_ = ReceiveNumber() != 0;
    std::string error;
    library_ = sys::OpenLibrary(path, error);
    if (library_ == nullptr) Fail("it cannot be loaded: " + error);
    // Earlier releases lack this function, and have other parameters for some that are used here.
    if (sys::FindFunction(library_, "LiteRtCreateModelFromFd") == nullptr)
      Fail("it is not the libLiteRt of LiteRT 2.2 or later");
    // Accelerators are libraries of their own.
    const EnvironmentOption folder = {kLibraryFolderTag, {kTextType, folder_.c_str()}};
    Call("LiteRtCreateEnvironment", gpu_ ? 1 : 0, &folder, &environment_);
    Succeed();
  }

  void Load() {
    const size_t size = ReceiveNumber();
    void* file = operator new (size, std::align_val_t{64});
    Receive(file, size);
    Call("LiteRtCreateModelFromBuffer", environment_, file, size, &model_);
    Compile();
    bool has_gpu = false, all_on_gpu = false;
    if (gpu_) {
      Function<void, Handle, bool*>("LiteRtEnvironmentHasGpuEnvironment")(environment_, &has_gpu);
      if (!has_gpu) Fail("it finds no GPU, or no accelerator library beside itself");
      Call("LiteRtCompiledModelIsNonCpuFullyAccelerated", compiled_, &all_on_gpu);
    }
    Succeed();
    Send(all_on_gpu ? 1 : 0);
  }

  void Run() {
    const std::string key = ReceiveAll();
    last_ = &SignatureOf(key);
    Signature& call = *last_;
    std::vector<std::string> values(call.inputs.names.size());
    bool resized = false;
    for (int64_t i = 0, count = ReceiveNumber(); i < count; ++i) {
      const size_t place = PlaceIn(call.inputs, ReceiveAll(), key.empty() ? i : -1);
      const Shape shape = ReceiveAll<Shape>();
      values[place] = ReceiveAll();
      Layout& layout = call.inputs.types[place].layout;
      if (shape == layout.shape()) continue;
      Call("LiteRtCompiledModelResizeInputTensorNonStrict", compiled_, call.index, place,
           shape.data(), shape.size());
      Call("LiteRtGetCompiledModelInputTensorLayout", compiled_, call.index, place, &layout);
      resized = true;
    }
    std::vector<size_t> wanted(ReceiveNumber());
    for (size_t i = 0; i < wanted.size(); ++i)
      wanted[i] = PlaceIn(call.outputs, ReceiveAll(), key.empty() ? static_cast<int64_t>(i) : -1);

    if (resized || call.outputs.buffers.empty()) MakeBuffers(call);
    for (size_t i = 0; i < values.size(); ++i) {
      Access(call.inputs.buffers[i], kForWriting, [&](void* data, size_t size) {
        if (size != values[i].size())
          Fail("its input '" + call.inputs.names[i] + "' has another size");
        std::memcpy(data, values[i].data(), size);
      });
    }
    Invoke();
    values.clear();
    for (const size_t place : wanted) {
      Access(call.outputs.buffers[place], kForReading,
             [&](void* data, size_t size) { values.emplace_back(static_cast<char*>(data), size); });
    }
    Succeed();
    for (size_t i = 0; i < wanted.size(); ++i) {
      const Shape shape = call.outputs.types[wanted[i]].layout.shape();
      Send(shape.data(), shape.size() * sizeof(int32_t));
      Send(values[i].data(), values[i].size());
    }
  }

  void Time() {
    using Clock = std::chrono::steady_clock;
    // Other programs disturb some runs, so the least counts. This is long enough for a processor to
    // reach its full speed.
    constexpr std::chrono::milliseconds kBudget(200);
    constexpr int kLeastRuns = 3;
    if (last_ == nullptr) Fail("nothing has been run");
    const Clock::time_point end = Clock::now() + kBudget;
    std::chrono::nanoseconds least = std::chrono::nanoseconds::max();
    for (int runs = 0; runs < kLeastRuns || Clock::now() < end; ++runs) {
      const Clock::time_point start = Clock::now();
      Invoke();
      // A GPU has finished only once its result can be read.
      if (gpu_) Access(last_->outputs.buffers.at(0), kForReading, [](void*, size_t) {});
      least = std::min<std::chrono::nanoseconds>(least, Clock::now() - start);
    }
    Succeed();
    Send(least.count());
  }

  void Reset() {
    for (auto& [key, signature] : signatures_) DropBuffers(signature);
    signatures_.clear();
    last_ = nullptr;
    Function<void, Handle>("LiteRtDestroyCompiledModel")(compiled_);
    Compile();
    Succeed();
  }

 private:
  template <typename Result, typename... Arguments>
  auto Function(const std::string& name) const -> Result (*)(Arguments...) {
    void* function = sys::FindFunction(library_, name.c_str());
    if (function == nullptr) Fail("it lacks the function " + name);
    return reinterpret_cast<Result (*)(Arguments...)>(function);
  }

  // The arguments' own types are taken for the function's.
  template <typename... Arguments>
  void Call(const std::string& name, Arguments... arguments) const {
    if (const int status = Function<int, Arguments...>(name)(arguments...))
      Fail(name + " failed with status " + std::to_string(status));
  }

  template <typename Use>
  void Access(Handle buffer, int mode, const Use& use) const {
    size_t size = 0;
    void* data = nullptr;
    Call("LiteRtGetTensorBufferPackedSize", buffer, &size);
    Call("LiteRtLockTensorBuffer", buffer, &data, mode);
    use(data, size);
    Call("LiteRtUnlockTensorBuffer", buffer);
  }

  void Compile() {
    Handle options = nullptr;
    Call("LiteRtCreateOptions", &options);
    Call("LiteRtSetOptionsHardwareAccelerators", options, gpu_ ? kCpu | kGpu : kCpu);
    Call("LiteRtCreateCompiledModel", environment_, model_, options, &compiled_);
  }

  void Invoke() const {
    Call("LiteRtRunCompiledModel", compiled_, last_->index, last_->inputs.buffers.size(),
         last_->inputs.buffers.data(), last_->outputs.buffers.size(),
         last_->outputs.buffers.data());
  }

  // `which` is "Input" or "Output".
  Side ReadSide(Handle signature, const std::string& which) const {
    size_t count = 0;
    Call("LiteRtGetNumSignature" + which + "s", signature, &count);
    Side side = {.types = std::vector<TensorType>(count)};
    for (size_t i = 0; i < count; ++i) {
      const char* name = nullptr;
      Handle tensor = nullptr;
      Call("LiteRtGetSignature" + which + "Name", signature, i, &name);
      Call("LiteRtGetSignature" + which + "TensorByIndex", signature, i, &tensor);
      Call("LiteRtGetRankedTensorType", tensor, &side.types[i]);
      side.names.emplace_back(name);
    }
    return side;
  }

  Signature& SignatureOf(const std::string& key) {
    if (const auto known = signatures_.find(key); known != signatures_.end()) return known->second;
    size_t count = 0;
    Call("LiteRtGetNumModelSignatures", model_, &count);
    for (size_t index = 0; index < count; ++index) {
      Handle handle = nullptr;
      const char* its_key = nullptr;
      Call("LiteRtGetModelSignature", model_, index, &handle);
      Call("LiteRtGetSignatureKey", handle, &its_key);
      if (!key.empty() && key != its_key) continue;
      Signature found = {index, ReadSide(handle, "Input"), ReadSide(handle, "Output")};
      // The file's shapes can have open extents, and these have none.
      for (size_t i = 0; i < found.inputs.types.size(); ++i)
        Call("LiteRtGetCompiledModelInputTensorLayout", compiled_, index, i,
             &found.inputs.types[i].layout);
      return signatures_[key] = std::move(found);
    }
    Fail("it finds no signature '" + key + "'");
  }

  // Without a signature, names need not differ, so the position counts.
  static size_t PlaceIn(const Side& side, const std::string& name, int64_t position) {
    const size_t place =
        position >= 0 ? position : std::ranges::find(side.names, name) - side.names.begin();
    if (place >= side.names.size()) Fail("it finds no input or output '" + name + "'");
    return place;
  }

  void DropBuffers(Signature& call) const {
    for (Side* side : {&call.inputs, &call.outputs}) {
      for (Handle buffer : side->buffers)
        Function<void, Handle>("LiteRtDestroyTensorBuffer")(buffer);
      side->buffers.clear();
    }
  }

  void MakeBuffers(Signature& call) const {
    DropBuffers(call);
    std::vector<Layout> layouts(call.outputs.types.size());
    Call("LiteRtGetCompiledModelOutputTensorLayouts", compiled_, call.index, layouts.size(),
         layouts.data(), true);
    for (size_t i = 0; i < layouts.size(); ++i) call.outputs.types[i].layout = layouts[i];
    for (Side* side : {&call.inputs, &call.outputs}) {
      const std::string which = side == &call.inputs ? "Input" : "Output";
      for (size_t i = 0; i < side->types.size(); ++i) {
        Handle needs = nullptr;
        Call("LiteRtGetCompiledModel" + which + "BufferRequirements", compiled_, call.index, i,
             &needs);
        Call("LiteRtCreateManagedTensorBufferFromRequirements", environment_, &side->types[i],
             needs, &side->buffers.emplace_back());
      }
    }
  }

  void* library_ = nullptr;
  std::string folder_;
  bool gpu_ = false;
  Handle environment_ = nullptr;
  Handle model_ = nullptr;
  Handle compiled_ = nullptr;
  std::map<std::string, Signature> signatures_;
  Signature* last_ = nullptr;
};

}  // namespace
}  // namespace tflq::litert_protocol

// It ends when its parent closes the channel, and leaves the cleaning up to the system.
int main() {
  using namespace tflq::litert_protocol;  // NOLINT(google-build-using-namespace)
  Runtime runtime;
  while (true) {
    const int64_t request = ReceiveNumber();
    if (request == kOpen) runtime.Open();
    if (request == kLoad) runtime.Load();
    if (request == kRun) runtime.Run();
    if (request == kTime) runtime.Time();
    if (request == kReset) runtime.Reset();
  }
}
