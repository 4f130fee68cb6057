#pragma once

#include "support/keys.h"
#include "support/threads.h"

namespace betahat {

// Sets marks[place(i)] for each row i. The first `count` marks are wanted, and it stops soon after all are set, as
// those of years, industries and shuffled groups often are early on. One more mark follows, for rows that do not count.
template <class Place>
Buffer<Flag> mark_places(Index count, Index rows, Place place) {
  auto seen = Buffer<Flag>::zeros(count + 1);
  for (Index done = 0, end; done < rows && std::memchr(seen.data(), 0, count); done = end) {
    end = std::min(rows, std::max({4 * done, 16 * count, Index{1024}}));
    parallel_ranges(end - done, kLightGrain, [=, marks = seen.data()](Index first, Index last) {
      // Reading first keeps the threads from fighting over a few marks.
      for (Index i = done + first; i < done + last; ++i)
        if (Flag* mark = marks + place(i); count > kLightGrain || !__atomic_load_n(mark, __ATOMIC_RELAXED))
          __atomic_store_n(mark, 1, __ATOMIC_RELAXED);
    });
  }
  return seen;
}

}  // namespace betahat
