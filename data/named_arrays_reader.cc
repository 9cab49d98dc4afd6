// Samples from an .npz or .safetensors file, which holds arrays under keys.

#include <algorithm>
#include <map>

#include "data/array_reader.h"

namespace tflq::data_io {
namespace {

// Finds the array for each input: the one that the options name, else the one that has the input's
// name, else the only one that fits the input and is not taken.
class ArrayChooser {
 public:
  ArrayChooser(std::string path, std::vector<NamedArray> arrays, RequestPtr request)
      : path_(std::move(path)), request_(std::move(request)), keys_(request_->inputs.size()) {
    for (NamedArray& array : arrays) {
      all_keys_.push_back(array.name);
      arrays_.emplace(array.name, std::move(array.array));
    }
  }

  absl::Status Choose() {
    for (const std::string& choice : request_->options.arrays) TFLQ_RETURN_IF_ERROR(Apply(choice));
    const std::vector<InputSpec>& inputs = request_->inputs;
    Settle([&](size_t i, const std::string& key) { return key == inputs[i].name; });
    for (size_t i = 0; i < keys_.size(); ++i) {
      if (!keys_[i] && arrays_.contains(inputs[i].name + "/0")) keys_[i] = inputs[i].name;
    }
    Settle([&](size_t i, const std::string& key) { return inputs[i].AnswersTo(key); });
    Settle([&](size_t, const std::string&) { return keys_.size() == 1 && arrays_.size() == 1; });
    const std::vector<std::optional<std::string>> by_name = keys_;
    // A lone candidate is taken even if it does not fit, so that the error says why.
    Settle([&](size_t, const std::string& key) { return keys_.size() == 1 && !IsLabelName(key); });
    const auto fits = [&](size_t i, const std::string& key) {
      return !IsLabelName(key) && Open(key, i, {.stack_first = true}).ok();
    };
    Settle(fits);
    for (size_t i = 0; i < keys_.size(); ++i) {
      TFLQ_ENSURE(keys_[i], "cannot tell which array is for ", inputs[i].Text(), ": it holds ",
                  NameList(all_keys_), ", of which ", NameList(Candidates(i, fits)),
                  " fit; choose with " TFLQ_OPTION(array) " ",
                  keys_.size() == 1 ? "" : inputs[i].name + "=", "KEY");
      if (!by_name[i]) {
        notes_.inferred.push_back(Cat("array '", *keys_[i], "' feeds '", inputs[i].name, "'"));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Opened> OpenAll(ArrayUse use) const {
    std::vector<Opened> columns(keys_.size());
    for (size_t i = 0; i < columns.size(); ++i) {
      TFLQ_ASSIGN_OR_RETURN(columns[i],
                            arrays_.contains(*keys_[i]) ? Open(*keys_[i], i, use) : OpenRagged(i));
      columns[i].notes.Merge(notes_);
    }
    return SideBySide(std::move(columns), *request_);
  }

 private:
  // `choice` is "KEY" or "INPUT=KEY".
  absl::Status Apply(const std::string& choice) {
    notes_.options_used = {TFLQ_OPTION(array)};
    const size_t split = arrays_.contains(choice) ? choice.npos : choice.rfind('=');
    const std::string key = choice.substr(split + 1);
    for (size_t i = 0; i < keys_.size(); ++i) {
      if (split == choice.npos ? keys_.size() > 1
                               : !request_->inputs[i].AnswersTo(choice.substr(0, split)))
        continue;
      if (keys_[i]) return Misuse(TFLQ_OPTION(array) " names two arrays for one input");
      if (!arrays_.contains(key))
        return Misuse("it has no array '", key, "', only ", NameList(all_keys_));
      keys_[i] = key;
      return absl::OkStatus();
    }
    return Misuse(TFLQ_OPTION(array) " takes INPUT=KEY, and the inputs are ",
                  InputList(request_->inputs));
  }

  using Test = std::function<bool(size_t input, const std::string& key)>;

  std::vector<std::string> Candidates(size_t input, const Test& suits) const {
    std::vector<std::string> found;
    for (const std::string& key : all_keys_) {
      if (std::ranges::count(keys_, key) == 0 && suits(input, key)) found.push_back(key);
    }
    return found;
  }

  // Gives each open input its candidate, if it has just one. That may leave another with one.
  void Settle(const Test& suits) {
    for (size_t i = 0; i < keys_.size(); ++i) {
      const auto found = keys_[i] ? std::vector<std::string>() : Candidates(i, suits);
      if (found.size() != 1) continue;
      keys_[i] = found[0];
      return Settle(suits);
    }
  }

  absl::StatusOr<Opened> Open(const std::string& key, size_t input, ArrayUse use) const {
    const std::string context = Cat("array '", key, "'");
    TFLQ_ASSIGN_OR_RETURN(StoredArray array, Named(arrays_.at(key), context));
    use.context = ": " + context;
    const RequestPtr one = keys_.size() == 1 ? request_ : ForOneInput(*request_, input);
    return Named(OpenArraySamples(std::move(array), path_, one, use), context);
  }

  // Samples of different shapes are arrays of their own: "NAME/0", "NAME/1" and so on.
  absl::StatusOr<Opened> OpenRagged(size_t input) const {
    Opened all;
    std::vector<SourcePtr> sources;
    for (std::string key; arrays_.contains(key = Cat(*keys_[input], "/", sources.size()));) {
      TFLQ_ASSIGN_OR_RETURN(const Opened one, Open(key, input, {.whole = true}));
      all.notes.Merge(one.notes);
      sources.push_back(one.samples);
    }
    all.samples = JoinedSource(std::move(sources));
    return all;
  }

  std::string path_;
  RequestPtr request_;
  std::map<std::string, absl::StatusOr<StoredArray>> arrays_;
  std::vector<std::string> all_keys_;
  // For each input.
  std::vector<std::optional<std::string>> keys_;
  DataNotes notes_;
};

}  // namespace

absl::StatusOr<Opened> OpenNamedArrays(const std::string& path, const RequestPtr& request) {
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, request->open(path));
  TFLQ_ASSIGN_OR_RETURN(std::vector<NamedArray> arrays, ListArrays(file, KindOfFile(path)));
  ArrayChooser chooser(path, std::move(arrays), request);
  TFLQ_RETURN_IF_ERROR(chooser.Choose());
  absl::StatusOr<Opened> stacks = chooser.OpenAll({.stack_first = true});
  if (stacks.ok() || request->inputs.size() == 1) return stacks;
  // Arrays that disagree as stacks may together be one sample for inputs of free extents.
  absl::StatusOr<Opened> single = chooser.OpenAll({.whole = true});
  const bool has_fixed_input = std::ranges::any_of(request->inputs, [](const InputSpec& input) {
    return input.pattern.empty() || input.pattern[0] >= 0;
  });
  return has_fixed_input && single.ok() && single->samples->size() == 1 ? single : stacks;
}

}  // namespace tflq::data_io
