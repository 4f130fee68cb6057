#include "keys/timeline.h"

#include <mutex>

#include "support/threads.h"

namespace betahat {

Buffer<Index> place_in_time(const Key& entity, const Key& periods, const Index* steps, Index stride, Index rows) {
  Buffer<Index> times(rows);
  parallel_ranges(rows, kLightGrain, [=, out = times.data()](Index first, Index last) {
    for (Index i = first; i < last; ++i) {
      const Code unit = entity.codes ? entity.codes[i] : 0, period = periods.codes[i];
      out[i] = (unit | period) < 0 ? -1 : unit * stride + steps[period];
    }
  });
  return times;
}

Index least_step(Timeline line, Index rows) {
  Index least = INT64_MAX;
  std::mutex mutex;
  parallel_ranges(rows - 1, kLightGrain, [&, line](Index first, Index last) {
    Index own = INT64_MAX;
    for (Index place = first, time = line.time(first); place < last; ++place) {
      const Index before = std::exchange(time, line.time(place + 1));
      if (time - before < own && before >= 0) own = time - before;
    }
    const std::lock_guard lock(mutex);
    least = std::min(least, own);
  });
  return least;
}

Buffer<Code> earlier_rows(Timeline line, Index rows, Index steps) {
  Buffer<Code> sources(rows);
  parallel_ranges(rows, kLightGrain, [=, out = sources.data()](Index first, Index last) {
    for (Index place = first; place < last; ++place) {
      // Each row is at least a step after the last, so the one sought is `steps` places away, or nearer after a gap.
      const Index time = line.time(place), wanted = time - steps;
      Index low = std::clamp<Index>(place - steps, 0, rows - 1);
      if ((steps > 1 || steps < -1) && line.time(low) != wanted) {
        Index high = std::max(low, place);
        for (low = std::min(low, place); low < high;) {
          const Index middle = (low + high) / 2;
          line.time(middle) < wanted ? low = middle + 1 : high = middle;
        }
      }
      out[line.row(place)] = (time | wanted) >= 0 && line.time(low) == wanted ? static_cast<Code>(line.row(low)) : -1;
    }
  });
  return sources;
}

Buffer<double> take_rows(const Column& values, const Key& sources, Index rows, double absent) {
  Buffer<double> taken(rows);
  parallel_ranges(rows, kLightGrain, [=, out = taken.data()](Index first, Index last) {
    visit(values.type, [&]<class T>(T) {
      for (Index i = first; i < last; ++i)
        out[i] = sources.codes[i] < 0 ? absent : static_cast<double>(element<T>(values, sources.codes[i]));
    });
  });
  return taken;
}

}  // namespace betahat
