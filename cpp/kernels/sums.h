// Sums of rows: by level, and over a moving window of time.
#pragma once

#include "kernels/simd.h"

namespace betahat {
namespace {

// A few vectors of one row, kept in registers.
template <int N>
struct Piece {
  Vec part[N] = {};

  BETAHAT_INLINE void add(const double* from, double factor) {
    BETAHAT_UNROLL
    for (int v = 0; v < N; ++v) part[v] = fused(get(from + v * kLanes), splat(factor), part[v]);
  }
  BETAHAT_INLINE void add_to(double* to, double factor) const {
    BETAHAT_UNROLL
    for (int v = 0; v < N; ++v) put(to + v * kLanes, fused(part[v], splat(factor), get(to + v * kLanes)));
  }
  BETAHAT_INLINE void write(double* to, double factor) const {
    BETAHAT_UNROLL
    for (int v = 0; v < N; ++v) put(to + v * kLanes, part[v] * factor);
  }
};

// A run of one code is summed in registers: through memory, each addition would wait for the last.
void scatter(const double* rows, Index ld, Index width, Index count, const Code* codes, const double* factor,
             double* table, Index table_ld) {
  across<6>(width, [&](auto vectors, Index j) {
    Piece<vectors.value> sum;
    Index current = -1;
    for (Index i = 0; i < count; ++i) {
      if (codes[i] != current) {
        if (current >= 0) sum.add_to(table + current * table_ld + j, 1);
        sum = {};
        current = codes[i];
      }
      sum.add(rows + i * ld + j, factor ? factor[i] : 1);
    }
    if (current >= 0) sum.add_to(table + current * table_ld + j, 1);
  });
}

void gather(const double* table, Index ld, Index count, const Code* codes, const double* factor, double* out) {
  across<4>(ld, [&](auto vectors, Index j) {
    Piece<vectors.value> sum;
    for (Index i = 0; i < count; ++i) sum.add(table + codes[i] * ld + j, factor[i]);
    sum.write(out + j, 1);
  });
}

Index moving_sums(const double* rows, Index ld, const Index* times, Index first, Index count, Index lags, double* out) {
  Index written = 0;
  across<6>(ld, [&](auto vectors, Index j) {
    Piece<vectors.value> sum;
    for (Index i = 0; i < first; ++i) sum.add(rows + i * ld + j, 1);
    Index oldest = 0, done = first ? times[first - 1] : 0, next = 0;
    const auto write_until = [&](Index time) __attribute__((always_inline)) {
      if (time <= done) return;
      sum.write(out + next++ * ld + j, time == done + 1 ? 1 : __builtin_sqrt(static_cast<double>(time - done)));
      done = time;
    };
    for (Index i = first; i < count; ++i) {
      for (; oldest < i && times[oldest] + lags < times[i]; ++oldest) {
        write_until(times[oldest] + lags);
        sum.add(rows + oldest * ld + j, -1);
      }
      if (oldest == i) {
        sum = {};
        done = times[i] - 1;
      }
      write_until(times[i] - 1);
      sum.add(rows + i * ld + j, 1);
      write_until(times[i]);
    }
    written = next;
  });
  return written;
}

}  // namespace
}  // namespace betahat
