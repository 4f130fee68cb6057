// Many outcomes on shared regressors, with the vector lanes across the outcomes.
#pragma once

#include "kernels/simd.h"

namespace betahat {
namespace {

void outcome_sums(const OutcomeRows& source, Index k, Index width, const double* shift, const double* coef,
                  double* sums) {
  constexpr int kVectors = kLanes == 8 ? 2 : 1;  // eight rows of these stay in registers
  const OutcomeRows block = source;
  // Unless the rows start on a cache line, they reach into one more.
  for (const double* row : block.upcoming) __builtin_prefetch(row + width - 1, 0, 2);
  for (Index b = 0; b < width; b += kVectors * kLanes) {
    Vec value[kPad][kVectors];
    const auto each = [](auto&& body) __attribute__((always_inline)) {
      BETAHAT_UNROLL
      for (int i = 0; i < kPad * kVectors; ++i) body(i / kVectors, i % kVectors);
    };
    const auto add_to_sums = [&](Index j, auto&& factor) __attribute__((always_inline)) {
      Vec sum[kVectors] = {};
      each([&](int r, int v) { sum[v] = fused(factor(r, v), value[r][v], sum[v]); });
      for (int v = 0; v < kVectors; ++v)
        put(sums + j * width + b + v * kLanes, get(sums + j * width + b + v * kLanes) + sum[v]);
    };
    each([&](int r, int v) {
      if (b % 8 == 0) __builtin_prefetch(block.upcoming[r] + b + v * kLanes, 0, 2);
      value[r][v] = get(block.rows[r] + b + v * kLanes) - get(shift + b + v * kLanes);
    });
    if (coef) {
      for (Index j = 0; j < k; ++j)
        each([&](int r, int v) {
          value[r][v] =
              fused(splat(block.regressors[j * kPad + r]), -get(coef + j * width + b + v * kLanes), value[r][v]);
        });
      each([&](int r, int v) { value[r][v] *= value[r][v]; });
    } else {
      add_to_sums(k, [&](int r, int v) { return value[r][v]; });
    }
    for (Index j = 0; j < k; ++j) add_to_sums(j, [&](int r, int) { return splat(block.weights[j * kPad + r]); });
  }
}

}  // namespace
}  // namespace betahat
