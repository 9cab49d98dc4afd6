#ifndef TFLQ_CONVERTER_ALLOCATE_PREFERENCES_H_
#define TFLQ_CONVERTER_ALLOCATE_PREFERENCES_H_

#include <algorithm>
#include <cmath>

// What accuracy, time, size and integers are worth to a user who states no goal. These are
// preferences, and cannot be measured.

namespace tflq {

// By default nothing is widened from the first quality on, where an embedding's cosine is 0.995.
// Above the second, no task's metric moves any more.
inline constexpr double kGoodDb = 20;
inline constexpr double kExactEnoughDb = 30;
// Where the user has chosen to give up accuracy, by a recipe, narrow weights or the least effort,
// only a result under this is widened.
inline constexpr double kPoorDb = 14;

// What counts as one widened operator: a copy, an added conversion, and a kernel of dynamic range.
inline constexpr double kCopyShare = 0.1;
inline constexpr double kConversionShare = 0.25;
inline constexpr double kIntegerKernelShare = 0.75;

// In units of one widened operator: twice the time, twice the size, and widening all operators.
inline constexpr double kPriceOfTwiceTheTime = 10;
inline constexpr double kPriceOfTwiceTheSize = 100;
inline constexpr double kMostPriceOfAllOperators = 60;
// Where the fastest file is asked for, the other two only break ties.
inline constexpr double kPriceOfTwiceTheTimeInHaste = 1000;
// The loss of a model of good quality. So a decibel is worth about 6 operators at 14 dB, and half
// of one at 25 dB.
inline constexpr double kPriceOfGoodLoss = 7;
// Short of that quality, each decibel is worth this many more.
inline constexpr double kPriceOfShortfall = 3;

// Twice the time or the size of a model far smaller than this is not noticed.
inline constexpr double kUnnoticedNanoseconds = 20e3;
inline constexpr double kUnnoticedBytes = 64e3;
inline constexpr double kUnnoticedArenaBytes = kUnnoticedBytes / 4;

inline double PriceOfOneAmong(size_t operators) {
  return std::min(1.0, kMostPriceOfAllOperators / static_cast<double>(operators));
}

inline double LossAt(double quality_db) { return std::pow(10.0, -quality_db / 10); }
inline double PriceOfLoss(double loss) { return kPriceOfGoodLoss * loss / LossAt(kGoodDb); }

inline double Merit(double quality_db, double price) {
  const double db = std::clamp(quality_db, -kPoorDb, kExactEnoughDb);
  return -PriceOfLoss(LossAt(db)) - kPriceOfShortfall * std::max(kGoodDb - db, 0.0) - price;
}

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ALLOCATE_PREFERENCES_H_
