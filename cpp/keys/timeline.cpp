#include "keys/timeline.h"

#include <mutex>

#include "support/threads.h"

namespace betahat {

// These loops take about a nanosecond a row.
constexpr Index kGrain = kLightGrain / 8;

// Calls body(row_at) with a function from places to rows, so that rows which are in order get a loop of their own.
template <class Body>
static void along(Timeline line, Body&& body) {
  if (line.order) return body([order = line.order](Index place) -> Index { return order[place]; });
  body([](Index place) { return place; });
}

Buffer<Index> place_in_time(const Key& entity, const Key& periods, const Index* steps, Index stride, Index rows) {
  Buffer<Index> times(rows);
  parallel_ranges(rows, kGrain, [&](Index first, Index last) {
    const Code *units = entity.codes, *codes = periods.codes;
    const Index apart = stride, *step_of = steps;
    Index* out = times.data();
    for (Index i = first; i < last; ++i) {
      const Code unit = units ? units[i] : 0;
      out[i] = (unit | codes[i]) < 0 ? -1 : unit * apart + step_of[codes[i]];
    }
  });
  return times;
}

Index least_step(Timeline line, Index rows) {
  Index least = INT64_MAX;
  std::mutex mutex;
  parallel_ranges(rows - 1, kGrain, [&](Index first, Index last) {
    along(line, [&, times = line.times](auto row_at) {
      Index own = INT64_MAX;
      for (Index place = first; place < last; ++place) {
        const Index before = times[row_at(place)], step = times[row_at(place + 1)] - before;
        if (step < own && before >= 0) [[unlikely]]
          own = step;
      }
      const std::lock_guard lock(mutex);
      least = std::min(least, own);
    });
  });
  return least;
}

Buffer<Code> earlier_rows(Timeline line, Index rows, Index back) {
  Buffer<Code> sources(rows);
  parallel_ranges(rows, kGrain, [&](Index first, Index last) {
    along(line, [=, times = line.times, out = sources.data()](auto row_at) {
      const auto answer = [&](Index place, Index found) {
        const Index time = times[row_at(place)], wanted = time - back, row = row_at(found);
        out[row_at(place)] =
            static_cast<Code>(row) | -static_cast<Code>(((time | wanted) < 0) | (times[row] != wanted));
      };
      // Each row is at least a step after the last, so the one sought is `back` places away, or nearer after a gap.
      const auto farthest = [&](Index place) { return std::clamp<Index>(place - back, 0, rows - 1); };
      for (Index place = first; place < last; ++place) answer(place, farthest(place));
      for (Index place = first; std::abs(back) > 1 && place < last; ++place) {
        if (out[row_at(place)] >= 0) continue;
        Index low = std::min(place, farthest(place)), high = std::max(place, farthest(place));
        while (low < high) {
          const Index middle = (low + high) / 2;
          times[row_at(middle)] < times[row_at(place)] - back ? low = middle + 1 : high = middle;
        }
        answer(place, low);
      }
    });
  });
  return sources;
}

Buffer<double> take_rows(const Column& values, const Key& sources, Index rows, double absent) {
  Buffer<double> taken(rows);
  parallel_ranges(rows, kGrain, [=, out = taken.data()](Index first, Index last) {
    visit(values.type, [&]<class T>(T) {
      for (Index i = first; i < last; ++i)
        out[i] = sources.codes[i] < 0 ? absent : static_cast<double>(element<T>(values, sources.codes[i]));
    });
  });
  return taken;
}

}  // namespace betahat
