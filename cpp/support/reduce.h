// Sums over many rows on many threads, with the same bits for any thread count: the cuts follow the shape of
// the data alone, and the parts are added in order.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "support/threads.h"

namespace betahat {

// How many parts to cut `work` (about one unit for each value read) into, if each keeps `size` sums of its
// own.
inline Index part_count(Index work, Index size) {
  constexpr Index kLeastWork = 1 << 16, kMostParts = 128, kMostSums = 8 << 20;
  if (work < 2 * kLeastWork) return 1;
  const Index affordable = std::min(work / 32, kMostSums) / std::max<Index>(size, 1);
  return std::clamp<Index>(std::min(work / kLeastWork, affordable), 2, kMostParts) / 2 * 2;
}

inline void add_sums(double* total, const double* part, Index size) {
  for (Index i = 0; i < size; ++i) total[i] += part[i];
}

// Calls task(part, sums) for each part, and adds what they wrote to `total`. Part 0 writes there directly.
template <class Task>
void reduce(Index parts, double* total, Index size, Task&& task,
            void (*add)(double*, const double*, Index) = add_sums) {
  if (parts == 1) return task(Index{0}, total);
  std::vector<Buffer<double>> partial(parts);
  std::vector<std::atomic<bool>> is_done(parts);
  std::mutex adding;
  Index next = 0;  // the parts before this one are in the total
  parallel_for(parts, [&](Index part) {
    // Whole cache lines, since a smaller block might share one with another thread's.
    if (part && size) partial[part] = Buffer<double>::zeros(std::max<Index>(padded(size), kAlignedBytes / 8));
    task(part, part ? partial[part].data() : total);
    is_done[part] = true;
    // A few parts whose turn has come are added while they are in cache, and their memory serves the next ones.
    const std::unique_lock lock(adding, std::try_to_lock);
    for (int some = 0; lock && some < 3 && part + 2 < parts && next < parts && is_done[next]; ++some, ++next)
      if (next) add(total, Buffer<double>(std::move(partial[next])).data(), size);
  });
  parallel_ranges(size, kLightGrain / 2, [&](Index first, Index last) {
    for (Index part = std::max<Index>(next, 1); part < parts; ++part)
      add(total + first, partial[part].data() + first, last - first);
  });
}

// Whether holds(first, last) on every range of the rows. Most that fail do so at once, so a few rows come first.
template <class Test>
bool holds_throughout(Index rows, Test&& holds) {
  const Index head = std::min<Index>(rows, 4096);
  if (!holds(Index{0}, head)) return false;
  std::atomic<bool> all{true};
  if (rows > head)
    parallel_ranges(rows - head, kLightGrain, [&](Index first, Index last) {
      if (all && !holds(head + first, head + last)) all = false;
    });
  return all;
}

// Zeros, with the page faults of a large block shared among the threads.
inline Buffer<double> zero_sums(Index size) {
  Buffer<double> sums(size);
  parallel_ranges(size, 1 << 18, [&](Index first, Index last) { std::fill(&sums[first], &sums[0] + last, 0.0); });
  return sums;
}

}  // namespace betahat
