#ifndef TFLQ_API_SEQUENCES_H_
#define TFLQ_API_SEQUENCES_H_

#include "api/feeds.h"
#include "verification/metric/metric.h"

// Token sequences that the model writes itself: a language model's text, which stands in for
// calibration data, and what an encoder-decoder makes of its raw inputs.

namespace tflq::api {

// A .litertlm and an encoder-decoder get --mode dynamic, unless an option asks for integers.
Options WithLanguageDefaults(const Blob& file, Options options);

// Whether the model gets the entry for token sequences. Also checks --prompt and --stop-token.
absl::StatusOr<bool> TakesSequences(const Model& model, const Options& options);

// Text that is drawn from the model, from --seed. The model has that entry, and no encoder.
absl::StatusOr<Feeds> SampleOwnText(const Model& model, const Blob& file, const Options& options,
                                    const RunSettings& settings);
// Without those that need data, and that such text serves too.
Options WithoutSamplingOptions(Options options);

// For token sequences, whose SQNR says little: their perplexity and KL divergence. Else null.
MetricPtr DivergenceMetric(const Model& model, const Feed& feed);

// Turns the encoder's feed into one for that entry, with the tokens that the model decodes.
absl::Status DecodeFeeds(const Model& model, const Options& options, const RunSettings& settings,
                         std::vector<Feed>& feeds);
// For such a feed, and else null. The options must outlive it.
absl::StatusOr<MetricPtr> DecodingMetric(const Feed& feed, const Options& options,
                                         const RunSettings& settings);

}  // namespace tflq::api

#endif  // TFLQ_API_SEQUENCES_H_
