// Small counts as constants.
#pragma once

#include "support/buffer.h"

namespace betahat {
namespace {

template <int N>
struct Count {
  static constexpr int value = N;
};

// Calls body(Count<count>{}) for a count in 1 ... Most, so that loops over it unroll.
template <int Most, class Body>
inline __attribute__((always_inline)) void with_count(Index count, Body&& body) {
  if (count >= Most)
    body(Count<Most>{});
  else if constexpr (Most > 1)
    with_count<Most - 1>(count, body);
}

}  // namespace
}  // namespace betahat
