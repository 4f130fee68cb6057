// Rows on one time line, where entities lie further apart than any lag or window.
#pragma once

#include "support/keys.h"

namespace betahat {

struct Timeline {
  const Index* times;  // by row, with -1 for none; null for the row numbers
  const Row* order;    // null when the rows are in order

  Index row(Index place) const { return order ? order[place] : place; }
  Index time(Index place) const { return times ? times[row(place)] : place; }
  // The first place from `low` to `end` whose time is at least `least`, or else `end`.
  Index search(Index least, Index low, Index end) const {
    while (low < end) {
      const Index middle = (low + end) / 2;
      time(middle) < least ? low = middle + 1 : end = middle;
    }
    return low;
  }
};

// times[i] = entity * stride + steps[period], or -1 where either is missing. The steps ascend from 0, and the entity
// may have no codes.
Buffer<Index> place_in_time(const Key& entity, const Key& periods, const Index* steps, Index stride, Index rows);

// The least rise from one row's time to the next, or INT64_MAX if there is none. Rows with no time must come first:
// it is negative if the rows are out of order.
Index least_step(Timeline line, Index rows);

// For each row of a line that is in order, the row `back` steps before it in time, or -1.
Buffer<Code> earlier_rows(Timeline line, Index rows, Index back);

// out[i] = values[sources[i]], or `absent` where the source is -1.
Buffer<double> take_rows(const Column& values, const Key& sources, Index rows, double absent);

}  // namespace betahat
