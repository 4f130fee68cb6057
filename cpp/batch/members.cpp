#include "batch/members.h"

#include <cmath>

#include "batch/rearranged.h"

namespace betahat {
namespace {

// Past this, a single fit's fixed cost no longer shows, and eight at once would not stay in cache.
constexpr Index kMostLaneRows = 512;
constexpr Index kRowsPerRead = 256;

Design with_dense_dummies(Design design) {
  design.dense_dummies = true;
  return design;
}

void reserve(Buffer<double>& buffer, Index size) {
  if (buffer.size() < size) buffer = Buffer<double>(2 * size);
}

}  // namespace

RowReader::RowReader(const Design& design, Stack& stack)
    : design_(with_dense_dummies(design)),
      basis_(Basis::identity(design.variables())),
      layout_(design_, basis_),
      stack_(stack) {}

BlockView RowReader::columns(Slice slice) {
  const Index count = slice.last - slice.first;
  if (!block_ || block_->capacity() < padded(count) + kPad)
    block_.emplace(design_, basis_, layout_, RowBlock::kRaw, count + count / 8 + 2 * kPad);
  RowBlock& block = *block_;
  block.sweep(slice, [&] {
    if (design_.weights.data) std::copy_n(block.weights(), block.rows(), block.slot(0));
    if (block.held_infinity()) stack_.saw_infinity = true;
  });
  for (Index s = 0; s < layout_.dense; ++s) std::fill_n(block.slot(s) + padded(count), kPad, 0.0);
  return {block.slot(0), block.stride(), layout_.dense, padded(count), block.ahead()};
}

LaneSetup::LaneSetup(const Design& design, const Task& task) : roundoff_{kRoundoff} {
  const std::optional<RowVariance> variance = task.variance.by_row();
  if (design.variables() > kMostLaneColumns || !design.effects.empty() || !variance || !task.k()) return;
  for (const Term& term : design.terms) roundoff_.insert(roundoff_.end(), term.width, term.roundoff);
  lanes_.reset(new Lanes);
  lanes_->cols = design.variables();
  lanes_->roundoff = roundoff_.data();
  lanes_->intercept = task.model.has_intercept();
  lanes_->weighted = design.weights.data;
  lanes_->variance = *variance;
}

double LaneSetup::residual(Index lane, const double* row, Index step) const {
  const Index count = kernels().lanes;
  double sum = lanes_->residual[lane];
  for (Index c = 1; c < lanes_->cols; ++c)
    sum += lanes_->residual[c * count + lane] * (row[c * step] - lanes_->shift[c * count + lane]);
  return row[0] > 0 ? sum : NAN;
}

MemberFitter::MemberFitter(const Design& design, const Task& task, Stack& stack, const Row* origins, Index first_origin)
    : design_(design),
      task_(task),
      stack_(stack),
      origins_(origins),
      first_origin_(first_origin),
      setup_(design, task) {
  if (setup_.get()) reader_.emplace(design, stack);
}

void MemberFitter::add(Run run) {
  if (!setup_.get() || run.last - run.first > kMostLaneRows) {
    flush();
    return fit_singly(run);
  }
  waiting_.push_back(run);
  const Index count = std::ssize(waiting_);
  if (count % kPad == 0 && (run.last - waiting_[0].first >= kRowsPerRead || count >= kRowsPerRead)) flush();
}

void MemberFitter::flush() {
  if (waiting_.empty()) return;
  checkpoint();
  const Index base = waiting_[0].first, end = waiting_.back().last, step = kernels().lanes;
  const BlockView block = reader_->columns({base, end});
  for (Index first = 0; first < std::ssize(waiting_); first += step)
    fit_lanes(std::span(waiting_).subspan(first, std::min(step, std::ssize(waiting_) - first)), base, block);
  waiting_.clear();
}

void MemberFitter::fit_lanes(std::span<const Run> runs, Index base, const BlockView& block) {
  Lanes& lanes = *setup_.get();
  const Index step = kernels().lanes;
  Index firsts[kPad] = {}, counts[kPad] = {};
  for (Index lane = 0; lane < std::ssize(runs); ++lane) {
    firsts[lane] = runs[lane].first - base;
    counts[lane] = runs[lane].last - runs[lane].first;
  }
  const Index room = (*std::max_element(counts, counts + kPad) + kPad) * (lanes.cols + 1) * step;
  reserve(scratch_, std::max<Index>(room, kAlignedBytes / sizeof(double)));
  kernels().fit_lanes(lanes, block, firsts, counts, scratch_.data());

  for (Index lane = 0; lane < std::ssize(runs); ++lane) {
    const Run& run = runs[lane];
    if (lanes.n[lane] < std::max(task_.least_rows, task_.k())) {
      stack_.write_failure(run.at, kTooFewRows, static_cast<Index>(lanes.n[lane]));
    } else if (!lanes.sound[lane]) {
      fit_singly(run);
    } else {
      stack_.write(run.at, lanes, lane, step);
      for (Index row = run.first_resid; stack_.resid && row < run.last; ++row)
        resid_of(row) = setup_.residual(lane, block.data + row - base, block.stride);
    }
  }
}

void MemberFitter::fit_singly(const Run& run) {
  checkpoint();
  Buffer<double> resid(stack_.resid ? run.last - run.first_resid : 0);
  fit_member(slice_of(design_, run.first, run.last), task_, stack_, run.at, resid.data(), run.first_resid - run.first);
  for (Index i = 0; i < resid.size(); ++i) resid_of(run.first_resid + i) = resid[i];
}

}  // namespace betahat
