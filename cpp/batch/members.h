// Fits runs of a design's rows: the small ones in vector lanes, and the rest, and any doubtful one, singly.
#pragma once

#include <span>

#include "batch/stack.h"
#include "design/row_block.h"

namespace betahat {

// A design's variables, unshifted, with the weight in place of the constant. A row left out is all zero.
class RowReader {
 public:
  RowReader(const Design& design, Stack& stack);
  Index ld() const { return padded(layout_.dense); }
  // Valid until the next call. Each column is followed by at least kPad zeros.
  BlockView columns(Slice slice);
  // Row by row. `out` needs room for kPad rows more.
  void read(Slice slice, double* out) { kernels().to_rows(columns(slice), nullptr, out, ld()); }

 private:
  const Design design_;
  const Basis basis_;
  const Layout layout_;
  std::optional<RowBlock> block_;
  Stack& stack_;
};

// Lanes set up for a task, or null if it has too many columns, effects, or a variance that they do not compute.
class LaneSetup {
 public:
  LaneSetup(const Design& design, const Task& task);
  Lanes* get() { return lanes_.get(); }
  double residual(Index lane, const double* row, Index step = 1) const;

 private:
  std::vector<double> roundoff_;
  std::unique_ptr<Lanes> lanes_;
};

struct Run {
  Index first, last;
  Index at;           // in the stack
  Index first_resid;  // the residuals from this row on are wanted
};

class MemberFitter {
 public:
  // Row i of the design is row origins[i] of the input, or with none, row first_origin + i.
  MemberFitter(const Design& design, const Task& task, Stack& stack, const Row* origins, Index first_origin = 0);
  // Runs may overlap, but neither their starts nor their ends may fall.
  void add(Run run);
  void flush();

 private:
  void fit_singly(const Run& run);
  void fit_lanes(std::span<const Run> runs, Index base, const BlockView& block);
  double& resid_of(Index row) { return stack_.resid[origins_ ? origins_[row] : first_origin_ + row]; }

  const Design& design_;
  const Task& task_;
  Stack& stack_;
  const Row* origins_;
  Index first_origin_;
  LaneSetup setup_;
  std::optional<RowReader> reader_;
  std::vector<Run> waiting_;
  Buffer<double> scratch_;
};

}  // namespace betahat
