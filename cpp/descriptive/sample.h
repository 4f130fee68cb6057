// One group's finite values in one column, read in place.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "kernels/kernels.h"
#include "support/limits.h"
#include "support/threads.h"

namespace betahat {

class Sample {
 public:
  static constexpr Index kBlock = 1024;  // 8 kB, which several passes find in the nearest cache

  Sample(const Column& column, const Grouping& groups, Index group)
      : column_(column), groups_(groups), first_(groups.starts[group]), last_(groups.starts[group + 1]) {}

  Index rows() const { return last_ - first_; }

  // Calls use(rows, values) for up to kBlock rows at a time. It may write to the values.
  template <class Use>
  void each_range(Use&& use) const {
    for (Index start = first_; start < last_; start += kBlock) {
      if ((start - first_) % (64 * kBlock) == 0) checkpoint();
      const RowRange range{start, std::min(kBlock, last_ - start),
                           groups_.order.empty() ? nullptr : &groups_.order[start]};
      alignas(64) double block[kBlock];
      kernels().load(column_, range, 1, 0, block);
      use(range, block);
    }
  }

  // Calls use(values) with the finite values among them.
  template <class Use>
  void each_block(Use&& use) const {
    each_range([&](RowRange range, double* block) {
      use(std::span<const double>(block,
                                  kernels().sift(block, range.count, -kLargestFinite, kLargestFinite, block).kept));
    });
  }

  std::vector<double> all() const {
    std::vector<double> values;
    values.reserve(rows());
    each_block([&](std::span<const double> block) { values.insert(values.end(), block.begin(), block.end()); });
    return values;
  }

  // The finite values among `size` rows spread over the group.
  std::vector<double> scattered(Index size) const {
    std::vector<double> values;
    for (Index i = 0; i < size; ++i) {
      // The offset within each step varies, or a block's period could line up with the step.
      const Index place = i * rows() / size + (i * 2654435761 >> 8) % (rows() / size);
      const double value = number(column_, groups_.row(first_ + place));
      if (std::isfinite(value)) values.push_back(value);
    }
    return values;
  }

 private:
  const Column& column_;
  const Grouping& groups_;
  Index first_, last_;
};

}  // namespace betahat
