// Along blocks, and out of them as rows.
#pragma once

#include "kernels/simd.h"

namespace betahat {
namespace {

void fill(double* out, Index count, double value) {
  for (Index i = 0; i < count; ++i) out[i] = value;
}

void mask_codes(const Code* codes, const double* keep, Index count, Code dropped, Code* out) {
  for (Index i = 0; i < count; ++i) {
    const Code code = codes[i];
    out[i] = keep[i] != 0 ? code : dropped;
  }
}

bool scale_rows(BlockView block, const double* factor, double* out) {
  Vec largest{};
  across<4>(block.rows, [&](auto vectors, Index i) {
    fetch(block.ahead, block.cols * vectors.value * kLanes / 4);
    Vec by[vectors.value], most[vectors.value] = {};
    BETAHAT_UNROLL
    for (int v = 0; v < vectors.value; ++v) by[v] = get(factor + i + v * kLanes);
    for (Index j = 0; j < block.cols; ++j) {
      BETAHAT_UNROLL
      for (int v = 0; v < vectors.value; ++v) {
        const Index at = j * block.stride + i + v * kLanes;
        const Vec value = get(block.data + at), size = magnitude(value);
        most[v] = size > most[v] ? size : most[v];
        put(out + at, by[v] == 0 ? Vec{} : value * by[v]);
      }
    }
    BETAHAT_UNROLL
    for (int v = 0; v < vectors.value; ++v) largest = most[v] > largest ? most[v] : largest;
  });
  return total(largest * 0) != 0;
}

void scale_finite_rows(BlockView block, const double* factor, double* out) {
  across<8>(block.rows, [&](auto vectors, Index i) {
    fetch(block.ahead, block.cols * vectors.value * kLanes / 8);
    Vec by[vectors.value];
    BETAHAT_UNROLL
    for (int v = 0; v < vectors.value; ++v) by[v] = get(factor + i + v * kLanes);
    for (Index at = i, end = block.cols * block.stride; at < end; at += block.stride) {
      BETAHAT_UNROLL
      for (int v = 0; v < vectors.value; ++v) put(out + at + v * kLanes, get(block.data + at + v * kLanes) * by[v]);
    }
  });
}

void to_rows(BlockView block, const double* factor, double* out, Index ld) {
  for (Index j = 0; j < padded(block.cols); j += kLanes) {
    fetch(block.ahead, block.rows * kLanes / 6);
    const auto write = [&](auto cols) {
      for (Index i = 0; i < block.rows; i += kLanes) {
        Vec tile[kLanes] = {};
        const Vec by = factor ? get(factor + i) : splat(1);
        BETAHAT_UNROLL
        for (int c = 0; c < cols.value; ++c) tile[c] = get(block.data + (j + c) * block.stride + i) * by;
        transpose(tile);
        BETAHAT_UNROLL
        for (int r = 0; r < kLanes; ++r) put(out + (i + r) * ld + j, tile[r]);
      }
    };
    if (j < block.cols)
      with_count<kLanes>(block.cols - j, write);
    else if (j < ld)
      write(Count<0>{});
  }
}

Index zero_rows(const double* first_column, Index count, Code* out) {
  Index found = 0;
  for (Index top = 0; top < count; top += 64) {
    std::uint64_t zeros = 0;
    for (Index i = 0; i < 64 && top + i < count; i += kLanes)
      zeros |= std::uint64_t{lanes_below<true>(get(first_column + top + i), Vec{})} << i;
    for (; zeros && top + __builtin_ctzll(zeros) < count; zeros &= zeros - 1)
      out[found++] = static_cast<Code>(top + __builtin_ctzll(zeros));
  }
  return found;
}

void mark_rows(const double* first_column, Index count, bool nonzero, Flag* __restrict out) {
  for (Index i = 0; i < count; ++i) out[i] = (first_column[i] != 0) == nonzero;
}

void combine(BlockView block, const double* coef, double* out) {
  across<8>(block.rows, [&](auto vectors, Index i) {
    fetch(block.ahead, block.cols * vectors.value * kLanes / 16);
    Vec sum[vectors.value] = {};
    for (Index j = 0; j < block.cols; ++j) {
      if (coef[j] == 0) continue;
      BETAHAT_UNROLL
      for (int v = 0; v < vectors.value; ++v)
        sum[v] = fused(splat(coef[j]), get(block.data + j * block.stride + i + v * kLanes), sum[v]);
    }
    BETAHAT_UNROLL
    for (int v = 0; v < vectors.value; ++v) put(out + i + v * kLanes, sum[v]);
  });
}

void add_moments(BlockView block, double* sums, double* squares) {
  for (Index j = 0; j < block.cols; j += kHalf)
    with_count<kHalf>(block.cols - j, [&](auto cols) {
      fetch(block.ahead, block.rows / 2);
      Vec both[kLanes] = {};
      for (Index i = 0; i < block.rows; i += kLanes) {
        BETAHAT_UNROLL
        for (int c = 0; c < cols.value; ++c) {
          const Vec value = get(block.data + (j + c) * block.stride + i);
          both[c] = fused(value, get(block.data + i), both[c]);
          both[kHalf + c] = fused(value, value, both[kHalf + c]);
        }
      }
      const Vec totals = lane_sums(both);
      add_half(sums + j, half_of(totals, false));
      add_half(squares + j, half_of(totals, true));
    });
}

double dot(const double* x, const double* y, Index count) {
  Vec even{}, odd{};
  Index i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = fused(get(x + i), get(y + i), even);
    odd = fused(get(x + i + kLanes), get(y + i + kLanes), odd);
  }
  for (; i < count; i += kLanes) {
    const int rest = static_cast<int>(least(kLanes, count - i));
    even = fused(get_first(x + i, rest), get_first(y + i, rest), even);
  }
  return total(even + odd);
}

}  // namespace
}  // namespace betahat
