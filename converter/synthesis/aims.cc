#include "converter/synthesis/aims.h"

#include <algorithm>
#include <cmath>

#include "verification/classifier.h"

namespace tflq {
namespace {

// Fewer values are a row of classes or flags, and not a list of anchors.
constexpr size_t kLeastAnchors = 64;

// How an output holds the classes of its pixels.
struct MaskForm {
  int64_t height = 1, width = 1, classes = 1;
  bool planar = false;
};

MaskForm MaskFormOf(const Shape& shape) {
  if (shape.size() != 4) return {};
  // Of the two outer axes, the one that is least like the middle one counts the classes.
  const auto unlike = [&](int axis) { return std::abs(std::log(1.0 * shape[axis] / shape[2])); };
  return unlike(1) > unlike(3) ? MaskForm{shape[2], shape[3], shape[1], true}
                               : MaskForm{shape[1], shape[2], shape[3]};
}

// Adds the slopes of log(1 + odds / o), where o are the odds that one row of scores gives `answer`.
// That is the cross-entropy, but it goes on pushing up to those odds. A lone score is for answer 1.
void AddLoss(const Aim& aim, ConstMatrix row, int64_t answer, float odds, float* slopes) {
  constexpr float kLeast = 1e-20f;
  const auto boost = [&](float p) { return odds / (p + (1 - p) * odds); };
  const int64_t stride = row.column_stride;
  if (row.columns == 1) {
    const float score = row(0, 0), sign = answer > 0 ? 1 : -1, p = answer > 0 ? score : 1 - score;
    *slopes -= aim.are_probabilities ? sign * boost(p) / std::max(p, kLeast)
                                     : sign / (1 + std::exp(sign * score) / odds);
  } else if (aim.are_probabilities) {
    slopes[answer * stride] -= boost(row(0, answer)) / std::max(row(0, answer), kLeast);
  } else {
    float top = row(0, 0), sum = 0;
    for (int64_t c = 1; c < row.columns; ++c) top = std::max(top, row(0, c));
    for (int64_t c = 0; c < row.columns; ++c) sum += slopes[c * stride] = std::exp(row(0, c) - top);
    const float factor = boost(slopes[answer * stride] / sum);
    for (int64_t c = 0; c < row.columns; ++c) slopes[c * stride] *= factor / sum;
    slopes[answer * stride] -= factor;
  }
}

// The parts of an output in which nine of ten scores are off.
void AddPeaks(const Aim& whole, const OutputMeaning& meaning, const Tape& tape,
              std::vector<Aim>& aims) {
  const std::span<const float> values = tape.Values(whole.tensor);
  const bool has_parts = meaning.HasPartsAt(tape.ShapeOf(whole.tensor));
  for (int32_t p = 0; p < (has_parts ? std::ssize(meaning.parts) : 1); ++p) {
    Aim aim = whole;
    aim.kind = Aim::Kind::kPeak;
    aim.are_probabilities |= meaning.parts[p].scale == ErrorScale::kProbability;
    size_t on = 0;
    for (int32_t i = 0; i < aim.size; ++i) {
      if (has_parts && meaning.part_of[i % meaning.part_of.size()] != p) continue;
      aim.places.push_back(i);
      on += values[i] > (aim.are_probabilities ? 0.5f : 0);
    }
    if (aim.places.size() >= kLeastAnchors && 10 * on < aim.places.size())
      aims.push_back(std::move(aim));
  }
}

}  // namespace

std::vector<Aim> FindAims(const Subgraph& graph, std::span<const OutputMeaning> meanings,
                          const Tape& tape) {
  const Shape& image = graph.tensors[graph.inputs[0]].shape;
  // The second are for a model that has none of the first.
  std::vector<Aim> scores, features;
  for (size_t o = 0; o < graph.outputs.size(); ++o) {
    const OutputMeaning& meaning = meanings[o];
    const ScoreKind made = KindOfScores(graph, graph.outputs[o]);
    const Shape& shape = tape.ShapeOf(graph.outputs[o]);
    if (NumElements(shape) == 0) continue;
    const int32_t batch = image.size() > 3 && !shape.empty() && shape[0] == image[0] ? shape[0] : 1;
    Aim aim = {Aim::Kind::kMask, graph.outputs[o], NumElements(shape) / batch,
               made == ScoreKind::kProbabilities};
    const bool are_scores =
        aim.are_probabilities || made == ScoreKind::kLogits || meaning.kind == OutputKind::kLogits;
    const MaskForm form = MaskFormOf(shape);
    const bool is_map = are_scores && std::min(form.height, form.width) > 1;
    const bool is_list_of_anchors = shape.size() == 3 && shape.back() == 1;
    if (aim.size == 1) {
      if (are_scores) scores.push_back(aim);
    } else if (std::ranges::count(shape, aim.size) > 0 && !is_list_of_anchors) {
      aim.kind = Aim::Kind::kClass;
      (meaning.kind == OutputKind::kClassScores ? scores : features).push_back(aim);
    } else if (is_map && (aim.are_probabilities || graph.outputs.size() == 1) &&
               meaning.parts[0].scale != ErrorScale::kProbability) {
      scores.push_back(aim);
    } else {
      AddPeaks(aim, meaning, tape, scores);
      if (is_map) features.push_back(aim);
    }
  }
  return scores.empty() ? features : scores;
}

Gradient SlopeToward(const Aim& aim, Dice dice, const Tape& tape) {
  // A logit of 2, well past any threshold. From 1 to 1000 did as well.
  constexpr float kOdds = 7;
  const std::span<const float> values = tape.Values(aim.tensor).first(aim.size);
  Gradient slopes = tape.Zeros(tape.Values(aim.tensor).size());
  // Some images strengthen the answer that leads anyway. They get as sure as the easiest real ones.
  const bool follows = dice.Below(4) == 0;
  if (aim.kind == Aim::Kind::kClass) {
    const int64_t answer =
        follows ? std::ranges::max_element(values) - values.begin() : dice.Below(aim.size);
    AddLoss(aim, {values.data(), 1, aim.size}, answer, kOdds, slopes.data());
  } else if (aim.kind == Aim::Kind::kPeak) {
    const int32_t place =
        follows ? std::ranges::max(aim.places, {}, [&](int32_t at) { return values[at]; })
                : aim.places[dice.Below(std::ssize(aim.places))];
    AddLoss(aim, {&values[place], 1, 1}, 1, kOdds, &slopes[place]);
  } else {
    const MaskForm form = MaskFormOf(tape.ShapeOf(aim.tensor));
    const int64_t pixels = form.height * form.width;
    const int64_t answer = 1 + dice.Below(std::max<int64_t>(form.classes - 1, 1));
    const float x0 = dice.Between(0.2, 0.8), y0 = dice.Between(0.2, 0.8);
    const float across = dice.Between(0.15, 0.5), down = dice.Between(0.2, 0.6);
    for (int64_t i = 0, y = 0; y < form.height; ++y) {
      const float v =
          ((static_cast<float>(y) + 0.5f) / static_cast<float>(form.height) - y0) / down;
      for (int64_t x = 0; x < form.width; ++x, i += form.planar ? 1 : form.classes) {
        const float u =
            ((static_cast<float>(x) + 0.5f) / static_cast<float>(form.width) - x0) / across;
        AddLoss(aim, {&values[i], 1, form.classes, 0, form.planar ? pixels : 1},
                u * u + v * v < 1 ? answer : 0, kOdds, &slopes[i]);
      }
    }
  }
  return slopes;
}

}  // namespace tflq
