// Loops along a time line, written without branches so that the compiler makes vector loops of them.
#pragma once

#include "kernels/simd.h"

namespace betahat {
namespace {

// Calls body(row_at) with a function from places to rows, so that rows which are in order get a loop of their own.
template <class Body>
BETAHAT_INLINE auto along(const Row* order, Body&& body) {
  if (order) return body([order](Index place) -> Index { return order[place]; });
  return body([](Index place) { return place; });
}

void place_times(const Code* units, const Code* periods, const Index* __restrict steps, Index stride, Index count,
                 Index* __restrict out) {
  const auto place = [=](auto unit_at, auto step_of) {
    for (Index i = 0; i < count; ++i)
      out[i] = (unit_at(i) * stride + step_of(periods[i])) | (unit_at(i) | periods[i]) >> 31;
  };
  const auto with = [=](auto step_of) {
    units ? place([=](Index i) { return units[i]; }, step_of) : place([](Index) { return 0; }, step_of);
  };
  steps ? with([=](Code period) { return steps[period < 0 ? 0 : period]; }) : with([](Code period) { return period; });
}

Index least_step(const Index* times, const Row* order, Index first, Index last) {
  return along(order, [=](auto row_at) {
    Index smallest = INT64_MAX;
    for (Index place = first; place < last; ++place) {
      const Index before = times[row_at(place)], step = times[row_at(place + 1)] - before;
      const Index counted = (step | before >> 63) & ~(before & INT64_MIN);  // INT64_MAX after a row with no time
      smallest = counted < smallest ? counted : smallest;
    }
    return smallest;
  });
}

void match_times(const Index* times, const Row* order, Index first, Index last, Index back, Code* __restrict out) {
  along(order, [=](auto row_at) {
    for (Index place = first; place < last; ++place) {
      const Index time = times[row_at(place)], row = row_at(place - back), found = times[row];
      out[row_at(place)] = static_cast<Code>(row | (time | found) >> 63 | -Index{found != time - back});
    }
  });
}

}  // namespace
}  // namespace betahat
