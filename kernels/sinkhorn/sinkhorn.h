#pragma once

#include <cstdint>

#include "kernels/context.h"

namespace swav::kernels {

// The matrix is never rewritten. Its state is one vector a crop, the logarithms of the prototypes'
// totals, from which a row's codes are softmax(scores / epsilon - log_totals).
struct SinkhornInput {
  const float* scores;      // [crops, rows, prototypes]
  const float* log_totals;  // [crops, prototypes], or null before the first iteration
  int64_t crops;
  int64_t rows;
  int64_t prototypes;
  float inverse_epsilon;
};

struct SinkhornBody {
  // The next totals over these rows: log Σ exp(scores / epsilon) / row total, where a row's total
  // is Σ exp(scores / epsilon - log_totals), or 1 at first. `next` is [crops, prototypes].
  void (*totals)(Context&, const SinkhornInput&, float* next);

  // Adds up `logs` [parts, count] in the log domain, into `merged` [count].
  void (*merge)(Context&, const float* logs, int64_t parts, int64_t count, float* merged);

  // The codes of the last `keep` rows: [crops, keep, prototypes].
  void (*assign)(Context&, const SinkhornInput&, int64_t keep, float* codes);
};

SinkhornBody cuda_sinkhorn();

}  // namespace swav::kernels
