// Between a block's rows and tables by level.
#pragma once

#include "kernels/simd.h"

namespace betahat {
namespace {

// table + place, or `spare` where the code is negative. It has no branch, since such rows cannot be foreseen.
BETAHAT_INLINE double* entry_or(double* spare, Index code, double* table, Index place) {
  const auto entry = reinterpret_cast<std::uintptr_t>(table) + place * sizeof(double);
  return reinterpret_cast<double*>(entry ^ ((entry ^ reinterpret_cast<std::uintptr_t>(spare)) & (code >> 63)));
}

Index find_runs(const Code* codes, Index rows, Index most, Code* starts) {
  Index runs = 1;
  starts[0] = 0;
  for (Index top = 0; top < rows; top += 64) {
    std::uint64_t ends = 0;
    Index i = top;
    for (; i < least(rows - kCodeLanes, top + 64); i += kCodeLanes)
      ends |= std::uint64_t{codes_differ(codes + i, codes + i + 1)} << (i - top);
    for (; i < least(rows - 1, top + 64); ++i) ends |= std::uint64_t{codes[i] != codes[i + 1]} << (i - top);
    if (runs + __builtin_popcountll(ends) > most) return 0;
    for (; ends; ends &= ends - 1) starts[runs++] = static_cast<Code>(top + __builtin_ctzll(ends) + 1);
  }
  starts[runs] = static_cast<Code>(rows);
  return runs;
}

Index number_runs(const Code* codes, Index rows, Code* current, Code* starts, Code* numbers) {
  Code changes[kMostBlockRows + 1], closed = 0, last = *current;
  starts[0] = 0;
  for (Index at = 0, count = find_runs(codes, rows, rows, changes); at < count; ++at) {
    const Code code = codes[changes[at]];
    starts[closed + 1] = changes[at];
    closed += (code != last) & (code >= 0);
    last = code >= 0 ? code : last;
    Index i = changes[at];
    do {
      for (Index j = 0; j < kRunSlack; ++j) numbers[i + j] = closed;
    } while ((i += kRunSlack) < changes[at + 1]);
  }
  starts[closed + 1] = static_cast<Code>(rows);
  *current = last;
  return closed;
}

// Each run is summed down its columns, so only its totals need turning into a row.
template <int Cols>
void sum_runs(const double* columns, Index stride, const double* factor, const Code* codes, const Code* starts,
              Index runs, double* table, Index ld) {
  constexpr int kVectors = (Cols + kLanes - 1) / kLanes;
  Vec lanes;
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  for (Index run = 0; run < runs; ++run) {
    const Index first = starts[run], last = starts[run + 1];
    if (codes[first] < 0) continue;
    Vec sums[kVectors][kLanes] = {};
    const Vec from = splat(starts[run]), to = splat(starts[run + 1]);
    Index i = first & -kLanes;
    Vec place = lanes + static_cast<double>(i);
    do {
      const Vec by = place >= from ? (place < to ? get(factor + i) : Vec{}) : Vec{};
      BETAHAT_UNROLL
      for (int c = 0; c < Cols; ++c)
        sums[c / kLanes][c % kLanes] = fused(by, get(columns + c * stride + i), sums[c / kLanes][c % kLanes]);
      place += kLanes;
    } while ((i += kLanes) < last);
    double* row = table + codes[first] * ld;
    BETAHAT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (Cols - v * kLanes > kHalf) {
        put(row + v * kLanes, get(row + v * kLanes) + lane_sums(sums[v]));
      } else {
        const Vec halves = lane_sums<kHalf>(sums[v]);
        add_half(row + v * kLanes, half_of(halves, false) + half_of(halves, true));
      }
    }
  }
}

// A row is taken up to one and a half vectors at a time, since half a vector is transposed in a third of the steps.
// These many of its columns go in a whole one.
constexpr int whole_columns(int cols) { return cols <= kHalf ? 0 : cols < kLanes ? cols : kLanes; }

template <int Cols>
void sum_rows(const double* columns, Index stride, Index rows, const double* factor, double* const* places,
              Index first) {
  constexpr int kWhole = whole_columns(Cols), kRest = Cols - kWhole;
  for (Index i = 0; i < rows; i += kLanes) {
    Vec tile[kLanes] = {}, rest[kHalf] = {};
    const Vec by = get(factor + i);
    BETAHAT_UNROLL
    for (int c = 0; c < Cols; ++c) (c < kWhole ? tile[c] : rest[c - kWhole]) = get(columns + c * stride + i) * by;
    transpose(tile);
    transpose(rest);
    BETAHAT_UNROLL
    for (int r = 0; r < kLanes; ++r) {
      double* row = places[i + r] + first;
      if (kWhole) put(row, get(row) + tile[r]);
      if (kRest) add_half(row + kWhole, half_of(rest[r % kHalf], r >= kHalf));
    }
  }
}

void sum_by_level(BlockView block, const double* factor, const Code* codes, double* table, Index ld) {
  constexpr int kWidest = kLanes == 8 ? 16 : 12;  // columns whose sums stay in registers
  Code starts[kMostBlockRows / kPad + 1];
  const Index runs = find_runs(codes, block.rows, block.rows / kPad, starts);
  for (Index j = 0; runs && j < block.cols; j += kWidest) {
    fetch(block.ahead, 3 * block.rows);
    with_count<kWidest>(block.cols - j, [&](auto cols) {
      sum_runs<cols.value>(block.data + j * block.stride, block.stride, factor, codes, starts, runs, table + j, ld);
    });
  }
  if (runs) return;
  // Rows with no level go to a spare one, a strip of columns at a time.
  constexpr Index kSpare = 64;
  alignas(64) double spare[kSpare];
  double* places[kMostBlockRows];
  for (Index j = 0, width; j < block.cols; j += width) {
    if (j % kSpare == 0) {
      for (Index v = 0; v < least(kSpare, block.cols - j); v += kLanes) put(spare + v, Vec{});
      for (Index i = 0; i < block.rows; ++i) places[i] = entry_or(spare, codes[i], table + j, codes[i] * ld);
    }
    width = least(block.cols - j, kSpare - j % kSpare);
    if (width > kLanes + kHalf) width = kLanes;
    fetch(block.ahead, 3 * block.rows);
    with_count<kLanes + kHalf>(width, [&](auto cols) {
      sum_rows<cols.value>(block.data + j * block.stride, block.stride, block.rows, factor, places, j % kSpare);
    });
  }
}

void tabulate(const Code* down, const Code* across, const double* x, const double* y, Index count, double* table,
              Index ld, Index shift) {
  double *places[kMostBlockRows], products[kMostBlockRows], spare = 0;
  for (Index i = 0; i < count; ++i) {
    places[i] = entry_or(&spare, down[i] | across[i], table, down[i] * ld + across[i] + shift);
    products[i] = x[i] * y[i];
  }
  for (Index i = 0; i < count; ++i) *places[i] += products[i];
}

void add_lookups(const double* table, const Code* codes, const double* factor, Index rows, double* out) {
  for (Index i = 0; i < rows; i += kLanes) {
    Vec value;
    BETAHAT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) value[lane] = table[codes[i + lane]];
    put(out + i, fused(value, get(factor + i), get(out + i)));
  }
}

// The effects' rows are added up first, so that they are transposed once.
template <int Effects, bool HasFactors>
BETAHAT_INLINE void subtract_some(BlockView block, const LevelTable* given, Index ld) {
  LevelTable effects[Effects];
  for (int e = 0; e < Effects; ++e) effects[e] = given[e];
  for (Index j = 0, width; j < block.cols; j += width) {
    width = block.cols - j > kLanes + kHalf ? kLanes : block.cols - j;
    fetch(block.ahead, (Effects + 2) * block.rows);
    with_count<kLanes + kHalf>(width, [&](auto cols) {
      constexpr int kCols = cols.value, kWhole = whole_columns(kCols);
      double* first = block.data + j * block.stride;
      const Index stride = block.stride, rows = block.rows;
      for (Index i = 0; i < rows; i += kLanes) {
        Vec tile[kLanes] = {}, rest[kHalf] = {};
        BETAHAT_UNROLL
        for (int r = 0; r < kHalf; ++r) {
          BETAHAT_UNROLL
          for (int e = 0; e < Effects; ++e) {
            const LevelTable& effect = effects[e];
            const double *low = effect.table + j + effect.codes[i + r] * ld,
                         *high = effect.table + j + effect.codes[i + r + kHalf] * ld;
            const auto add = [&](Vec& sum, Vec value, Index top, Index bottom) __attribute__((always_inline)) {
              if (HasFactors && effect.factor) value *= splat_halves(effect.factor[i + top], effect.factor[i + bottom]);
              sum = e ? sum + value : value;
            };
            if (kWhole) add(tile[r], get(low), r, r);
            if (kWhole) add(tile[r + kHalf], get(high), r + kHalf, r + kHalf);
            if (kCols > kWhole) add(rest[r], get_halves<kHalf>(low + kWhole, high + kWhole), r, r + kHalf);
          }
        }
        transpose(tile);
        transpose(rest);
        BETAHAT_UNROLL
        for (int c = 0; c < kCols; ++c)
          put(first + c * stride + i, get(first + c * stride + i) - (c < kWhole ? tile[c] : rest[c - kWhole]));
      }
    });
  }
}

void subtract_levels(BlockView block, const LevelTable* effects, Index count, Index ld) {
  for (; count > 0; count -= 3, effects += 3)
    with_count<3>(count, [&](auto some) {
      bool has_factors = false;
      for (int e = 0; e < some.value; ++e) has_factors |= effects[e].factor != nullptr;
      if (has_factors)
        subtract_some<some.value, true>(block, effects, ld);
      else
        subtract_some<some.value, false>(block, effects, ld);
    });
}

}  // namespace
}  // namespace betahat
