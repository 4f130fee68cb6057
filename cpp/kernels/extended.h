// Products and sums in double-double.
#pragma once

#include "kernels/simd.h"
#include "support/double_double.h"

namespace betahat {
namespace {

// The low part is left to grow: over a block's few hundred terms it stays far below the high one's terms.
BETAHAT_INLINE Exact<Vec> plus_product(Exact<Vec> sum, Vec a, Vec b) {
#if defined(__AVX2__) || defined(__aarch64__)
  // Knuth's two-sum, in which one fused step gives the product's own error and what the sum lost of it. A subtraction
  // is fused too, which changes no bit, since many cores have separate units for sums and for products.
  const Vec high = sum.high + a * b, added = high - sum.high;
  return {high, sum.low + ((sum.high - fused(added, splat(-1), high)) + fused(a, b, -added))};
#else
  const Exact<Vec> product = split_product(a, b), high = two_sum(sum.high, product.high);
  return {high.high, sum.low + (high.low + product.low)};
#endif
}

void combine_exactly(BlockView block, const double* coef, double* high, double* low) {
  across<4>(block.rows, [&](auto vectors, Index i) {
    fetch(block.ahead, block.cols * vectors.value * kLanes / 3);
    Exact<Vec> sum[vectors.value];
    for (auto& each : sum) each.high = splat(coef[0]);
    for (Index j = 1; j < block.cols; ++j) {
      if (coef[j] == 0) continue;
      BETAHAT_UNROLL
      for (int v = 0; v < vectors.value; ++v)
        sum[v] = plus_product(sum[v], splat(coef[j]), get(block.data + j * block.stride + i + v * kLanes));
    }
    BETAHAT_UNROLL
    for (int v = 0; v < vectors.value; ++v) {
      put(high + i + v * kLanes, low ? sum[v].high : sum[v].high + sum[v].low);
      if (low) put(low + i + v * kLanes, sum[v].low);
    }
  });
}

void add_products(double* high, double* low, const double* x, const double* y, Index y_step, Index count) {
  const Vec constant = splat(*y);
  for (Index i = 0; i < count; i += kLanes) {
    const Exact<Vec> sum = plus_product({get(high + i), get(low + i)}, get(x + i), y_step ? get(y + i) : constant);
    put(high + i, sum.high);
    put(low + i, sum.low);
  }
}

void exact_dot(const double* x, const double* high, const double* low, Index count, double* sum) {
  Exact<Vec> lanes;
  Vec small{};
  for (Index i = 0; i < count; i += kLanes) {
    lanes = plus_product(lanes, get(x + i), get(high + i));
    small = fused(get(x + i), get(low + i), small);
  }
  Exact<double> result{sum[0], sum[1] + total(lanes.low + small)};
  for (int lane = 0; lane < kLanes; ++lane) {
    const Exact<double> step = two_sum(result.high, lanes.high[lane]);
    result = {step.high, result.low + step.low};
  }
  result = two_sum(result.high, result.low);
  sum[0] = result.high;
  sum[1] = result.low;
}

}  // namespace
}  // namespace betahat
