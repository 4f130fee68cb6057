// Some of a design's rows, as a design.
#pragma once

#include "design/design.h"
#include "kernels/kernels.h"

namespace betahat {

// Rows first ... last, as views.
Design slice_of(const Design& design, Index first, Index last);

// A copy of rows in another order. A row's numbers lie together, so that placing it touches one or two cache lines.
class Rearranged {
 public:
  static constexpr Index kBlock = 1024;  // the most rows in one call of copy()

  // With `traced`, it also keeps each row's number in the source.
  Rearranged(const Design& source, Index capacity, bool traced);

  static Index source_bytes_per_row(const Design& source);
  static Index bytes_per_row(const Design& source);

  // Copies rows[i] to places[i]. Threads may copy to different places at once.
  void copy(const Row* rows, const Row* places, Index count, Lookahead* ahead = nullptr);
  const Design& design() const { return design_; }
  const Row* origins() const { return origins_.data(); }

 private:
  const Design& source_;
  Design design_;
  std::vector<Column> columns_;
  std::vector<const Code*> keys_;
  Buffer<double> numbers_;
  Buffer<Code> codes_;
  Buffer<Flag> mask_;
  Buffer<Index> times_;
  Buffer<Row> origins_;
};

}  // namespace betahat
