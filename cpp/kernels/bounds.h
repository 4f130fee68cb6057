// Values against a lower and an upper bound.
#pragma once

#include "kernels/simd.h"

namespace betahat {
namespace {

Sifted sift(const double* values, Index count, double low, double high, double* out) {
  Index kept = 0, below = 0, i = 0;
  const auto keep = [&](Index first, Index last) {
    for (; first < last; ++first) {
      const double value = out[kept] = values[first];
      kept += (value >= low) & (value <= high);
    }
  };
  for (; i + kLanes <= count; i += kLanes) {
    const Vec value = get(values + i);
    const unsigned under = lanes_below<false>(value, splat(low)),
                   within = lanes_below<true>(value, splat(high)) & ~under;
    below += __builtin_popcount(under);
#if defined(__AVX512F__)
    put(out + kept, _mm512_maskz_compress_pd(static_cast<__mmask8>(within), value));
    kept += __builtin_popcount(within);
#else
    if (within == (1u << kLanes) - 1)
      put(out + std::exchange(kept, kept + kLanes), value);
    else if (within)
      keep(i, i + kLanes);
#endif
  }
  for (Index j = i; j < count; ++j) below += values[j] < low;
  keep(i, count);
  return {kept, below};
}

Index clip(double* values, Index count, double low, double high, bool trim) {
  Bits infinite{};
  for (Index i = 0; i < count; i += kLanes) {
    const Vec value = get_first(values + i, static_cast<int>(least(kLanes, count - i)));
    const Vec raised = value < low ? splat(low) : value, moved = raised > high ? splat(high) : raised;
    const auto endless = magnitude(value) == __builtin_inf();
    infinite -= (Bits)endless;
    put(values + i, (trim ? endless | (moved != value) : endless) ? splat(__builtin_nan("")) : moved);
  }
  Index sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += infinite[lane];
  return sum;
}

}  // namespace
}  // namespace betahat
