// The pass over the groups of the largest absorbed effect.
#pragma once

#include "kernels/simd.h"

namespace betahat {
namespace {

// Some halves of vectors of one row. A model of ten columns would otherwise move sixteen.
template <int Halves>
struct Halved {
  Vec whole[Halves / 2 + 1] = {};
  Half rest{};

  // Calls body(part, other's part, offset) for each vector, and for the half that is left.
  template <class Other, class Body>
  BETAHAT_INLINE Halved& each(Other&& other, Body&& body) {
    BETAHAT_UNROLL
    for (int v = 0; v < Halves / 2; ++v) body(whole[v], other.whole[v], v * kLanes);
    if (Halves % 2) body(rest, other.rest, Halves / 2 * kLanes);
    return *this;
  }
  static BETAHAT_INLINE Halved at(const double* from) {
    Halved row;
    return row.each(row, [=](auto& part, auto&, int j) { __builtin_memcpy(&part, from + j, sizeof part); });
  }
  BETAHAT_INLINE Halved& operator+=(const Halved& other) {
    return each(other, [](auto& part, auto& theirs, int) { part += theirs; });
  }
  BETAHAT_INLINE Halved operator*(double factor) const {
    return Halved().each(*this, [=](auto& part, auto& ours, int) { part = ours * factor; });
  }
  BETAHAT_INLINE void add_to(double* to) const {
    at(to).each(*this, [=](auto& part, auto& ours, int j) {
      part += ours;
      __builtin_memcpy(to + j, &part, sizeof part);
    });
  }
};

// `Effects` is the count of other effects where it is small and they have no slopes, and otherwise zero.
template <int Halves, int Effects, bool IsWeighted>
void pass_groups(const GroupedLevels& given, Index first, Index last, Index ld, const double* x, double* y,
                 double* means) {
  using Sums = Halved<Halves>;
  const GroupedLevels groups = given;
  const Index effects = Effects ? Effects : groups.effects;
  const auto weighted = [&](const Sums& sums, Index i) __attribute__((always_inline)) {
    return IsWeighted && (Effects || groups.weights) ? sums * groups.weights[i] : sums;
  };
  const auto valued = [&](const Sums& sums, Index at) __attribute__((always_inline)) {
    return !Effects && groups.values ? sums * groups.values[at] : sums;
  };
  const auto sum_of = [&](Index i) __attribute__((always_inline)) {
    Sums sum = valued(Sums::at(x + groups.levels[i * effects] * ld), i * effects);
    for (Index e = 1; e < effects; ++e)
      sum += valued(Sums::at(x + groups.levels[i * effects + e] * ld), i * effects + e);
    return sum;
  };
  const Code* far = groups.far_entry < 0 ? nullptr : groups.levels + kLevelsAhead * effects + groups.far_entry;
  const auto fetch_row = [&](const double* table, Index i) __attribute__((always_inline)) {
    BETAHAT_UNROLL
    for (int j = 0; j < Halves * kHalf; j += 8) __builtin_prefetch(table + far[i * effects] * ld + j);
  };
  for (Index g = first; g < last; ++g) {
    const Index begin = groups.starts[g], end = groups.starts[g + 1];
    Sums minus_mean;
    if (x) {
      for (Index i = begin; i < end; ++i) {
        if (far) fetch_row(x, i), fetch_row(y ? y : x, i);
        minus_mean += weighted(sum_of(i), i);
      }
      minus_mean = minus_mean * -groups.inverse_mass[g];
    } else {
      minus_mean = Sums::at(means + g * ld) * -1;
    }
    const auto spread = [&](auto&& left_in) __attribute__((always_inline)) {
      for (Index i = begin; i < end; ++i) {
        const Sums left = weighted(left_in(i), i);
        for (Index e = 0; e < effects; ++e)
          valued(left, i * effects + e).add_to(y + groups.levels[i * effects + e] * ld);
      }
    };
    if (!y)
      minus_mean.add_to(means + g * ld);
    else if (!x || groups.is_mean_alone)
      spread([&](Index i) __attribute__((always_inline)) {
        if (far && !x) fetch_row(y, i);
        return minus_mean;
      });
    else  // gathering a row's sum again is quicker than having stored it
      spread([&](Index i) __attribute__((always_inline)) { return sum_of(i) += minus_mean; });
  }
}

void group_pass(const GroupedLevels& groups, Index first, Index last, Index width, const double* x, double* y,
                double* means) {
  constexpr int kMost = kLanes == 8 ? 6 : 8;
  for (Index j = 0; j < width; j += kMost * kHalf)
    with_count<kMost>((width - j + kHalf - 1) / kHalf, [&](auto halves) {
      constexpr int kHalves = halves.value;
      const Index known = groups.values ? 0 : groups.effects;
      const auto pass = known == 1   ? groups.weights ? pass_groups<kHalves, 1, true> : pass_groups<kHalves, 1, false>
                        : known == 2 ? groups.weights ? pass_groups<kHalves, 2, true> : pass_groups<kHalves, 2, false>
                                     : pass_groups<kHalves, 0, true>;
      pass(groups, first, last, padded(width), x ? x + j : x, y ? y + j : y, means ? means + j : means);
    });
}

}  // namespace
}  // namespace betahat
