#include "calibration/padding.h"

#include <algorithm>

#include "calibration/token_axes.h"

namespace tflq {

const PaddedSample::Layout* PaddedSample::LayoutOf(int32_t tensor, int64_t size) const {
  if (real_.empty() || tensor >= layouts_->tensors.size()) return nullptr;
  const Layout& layout = layouts_->tensors[tensor];
  return layout.token_stride > 0 && layout.size == size ? &layout : nullptr;
}

bool PaddedSample::IsReal(int32_t tensor, int64_t element) const {
  if (real_.empty() || layouts_->tensors[tensor].token_stride == 0) return true;
  const Layout& layout = layouts_->tensors[tensor];
  const int64_t text = element / layout.batch_stride % layouts_->batch * layouts_->tokens;
  return real_[text + element / layout.token_stride % layouts_->tokens] &&
         real_[text + element / layout.key_stride % layouts_->tokens];
}

template <typename Visit>
void PaddedSample::ForEachStretch(int32_t tensor, Visit visit) const {
  const Layout& layout = layouts_->tensors[tensor];
  const int64_t run = layout.run(), tokens = layouts_->tokens;
  if (layout.key_stride > layout.token_stride || layout.key_stride >= layout.batch_stride) {
    for (int64_t at = 0; at < layout.size; at += run) visit(at, run, IsReal(tensor, at));
    return;
  }
  // The runs of scores and of transposed keys are single elements, which are too many to locate one
  // by one.
  for (int64_t at = 0; at < layout.size; at += run * tokens) {
    const auto text = real_.begin() + at / layout.batch_stride % layouts_->batch * tokens;
    if (layout.key_stride < layout.token_stride && !text[at / layout.token_stride % tokens]) {
      visit(at, run * tokens, false);
      continue;
    }
    for (auto key = text; key != text + tokens;) {
      const auto end = std::find(key, text + tokens, !*key);
      visit(at + (key - text) * run, (end - key) * run, *key);
      key = end;
    }
  }
}

std::span<const float> PaddedSample::RealValues(int32_t tensor, std::span<const float> values,
                                                std::vector<float>& scratch) const {
  const Layout* layout = LayoutOf(tensor, std::ssize(values));
  if (layout == nullptr) return values;
  scratch.clear();
  ForEachStretch(tensor, [&](int64_t at, int64_t count, bool real) {
    if (real) scratch.insert(scratch.end(), &values[at], &values[at] + count);
  });
  return scratch;
}

bool PaddedSample::KeepsRows(int32_t tensor) const {
  if (layouts_ == nullptr) return true;
  const Layout& layout = layouts_->tensors[tensor];
  return layout.token_stride == 0 || layout.run() % layout.width == 0;
}

int64_t PaddedSample::ValuesBeforePadding(int32_t tensor, int64_t size) const {
  const Layout* layout = LayoutOf(tensor, size);
  if (layout == nullptr) return size;
  int64_t end = 0;
  ForEachStretch(tensor, [&](int64_t at, int64_t count, bool real) {
    if (real) end = at + count;
  });
  return end;
}

void PaddedSample::Clear(int32_t tensor, std::span<float> values) const {
  const Layout* layout = LayoutOf(tensor, std::ssize(values));
  if (layout == nullptr) return;
  ForEachStretch(tensor, [&](int64_t at, int64_t count, bool real) {
    if (!real) std::fill_n(&values[at], count, 0.0f);
  });
}

PaddingFinder::PaddingFinder(const Model& model, const Entry& entry,
                             const RuntimeOptions& runtime) {
  if (entry.inputs.empty() || !runtime.skips_padding) return;
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  const std::optional<KeyMask> found = FindKeyMask(graph, runtime);
  if (!found) return;
  const Shape& mask_shape = graph.tensors[found->mask].shape;
  if (mask_shape.size() < 2 || mask_shape.back() < 2 || NumElements(mask_shape) == 0) return;
  PaddedSample::Layouts layouts = {.batch = mask_shape.front(), .tokens = mask_shape.back()};

  const std::vector<bool> scored = SourcesOf(graph, found->scores);
  AxisStrides tokens(graph.tensors.size());
  AxisStrides texts(graph.tensors.size());
  for (const NamedTensor& input : entry.inputs) {
    const Tensor& tensor = graph.tensors[input.tensor];
    if (!scored[input.tensor] || tensor.shape.size() < 2 || tensor.shape[0] != layouts.batch ||
        tensor.shape[1] != layouts.tokens || tensor.size() == 0) {
      continue;
    }
    texts[input.tensor] = {tensor.size() / layouts.batch};
    tokens[input.tensor] = {texts[input.tensor][0] / layouts.tokens};
  }
  if (!FollowAxis(graph, layouts.tokens, runtime, tokens)) return;
  if (layouts.batch > 1 && !FollowAxis(graph, layouts.batch, runtime, texts)) return;
  for (size_t t = 0; t < tokens.size(); ++t) {
    const Tensor& tensor = graph.tensors[t];
    PaddedSample::Layout& layout = layouts.tensors.emplace_back();
    if (tokens[t].empty() || (layouts.batch > 1 && texts[t].empty())) continue;
    layout = {tensor.size(), tensor.shape.back(), std::ranges::max(tokens[t]),
              layouts.batch > 1 ? texts[t][0] : tensor.size(), std::ranges::min(tokens[t])};
  }

  absl::StatusOr<Excerpt> mask = MaskExcerpt(graph, entry, *found, runtime);
  if (!mask.ok()) return;
  mask_ = *std::move(mask);
  key_mask_ = *found;
  layouts_ = std::make_shared<const PaddedSample::Layouts>(std::move(layouts));
}

PaddedSample PaddingFinder::Of(const Sample& sample) const {
  PaddedSample padded;
  if (!mask_) return padded;
  padded.layouts_ = layouts_;
  // A sample that the mask's nodes refuse fails in the model too, with a better message.
  const auto outputs = mask_->Run(sample);
  const int64_t count = layouts_->batch * layouts_->tokens;
  if (!outputs.ok() || (*outputs)[0].empty() || (*outputs)[0].size() % count != 0) return padded;
  const std::vector<float>& mask = (*outputs)[0];
  padded.real_.resize(count);
  const int64_t per_text = std::ssize(mask) / layouts_->batch;
  for (int64_t i = 0; i < std::ssize(mask); ++i) {
    if (!key_mask_.Hides(mask[i]))
      padded.real_[i / per_text * layouts_->tokens + i % layouts_->tokens] = true;
  }
  const int64_t real = std::count(padded.real_.begin(), padded.real_.end(), true);
  if (real == 0 || real == count) padded.real_.clear();
  return padded;
}

std::vector<PaddingFinder> PaddingFindersFor(const Model& model, std::span<const Feed> feeds,
                                             const RuntimeOptions& runtime) {
  std::vector<PaddingFinder> paddings;
  for (const Feed& feed : feeds)
    paddings.emplace_back(model, FindEntry(model, feed.signature).value_or(Entry()), runtime);
  return paddings;
}

}  // namespace tflq
