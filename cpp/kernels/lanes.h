// Small regressions, one to a vector lane. They take the fast route of a single fit, by the same elimination and
// the same limits, and give up on a lane wherever a single fit would go back to the data.
#pragma once

#include "kernels/products.h"
#include "support/eliminate.h"
#include "support/formulas.h"

namespace betahat {
namespace {

constexpr Index kLaneEntries = kMostLaneColumns * kMostLaneColumns;

BETAHAT_INLINE Vec* entries(double* lanes) { return reinterpret_cast<Vec*>(lanes); }

class LaneSolver {
 public:
  explicit LaneSolver(Lanes& lanes) : lanes_(lanes), cols_(lanes.cols), k_(lanes.cols - 2 + lanes.intercept) {}

  void solve() {
    const Vec *gram = entries(lanes_.gram), *shift = entries(lanes_.shift), *abs_sum = entries(lanes_.abs_sum);
    Vec work[kLaneEntries], squares[kMostLaneColumns], noise[kMostLaneColumns];
    for (Index i = 0; i < cols_; ++i) {
      const Index a = column(i);
      for (Index j = 0; j <= i; ++j) {
        const Index b = column(j);
        work[i * cols_ + j] = a > b ? gram[a * cols_ + b] : gram[b * cols_ + a];
        combos_[i * cols_ + j] = splat(i == j);
      }
      squares[i] = work[i * cols_ + i];
      // A bound on the uncentred length, which is all that ruling out collinearity needs.
      noise[i] = lanes_.roundoff[a] * root(2 * fused(gram[0] * shift[a], shift[a], squares[i]));
      sound_ &= (Bits)((abs_sum[a] == 0) | is_in_range(squares[i]));
    }
    eliminate(cols_, work, cols_, combos_, cols_, 0, [&](Index j, Vec squared) {
      const Vec* combo = combos_ + j * cols_;
      Vec terms{}, rounding{}, constant = combo[0];
      for (Index i = 0; i <= j; ++i) {
        terms = fused(combo[i] * combo[i], squares[i], terms);
        rounding = fused(magnitude(combo[i]), noise[i], rounding);
        constant -= combo[i] * shift[column(i)];
      }
      constants_[j] = constant;
      rss_ = squared;  // y comes last
      rounding = fused(magnitude(constant), noise[0], rounding);
      const Bits flat = (Bits)(abs_sum[column(j)] == 0);  // exactly: omitted, or a constant y
      sound_ &= flat | (Bits)(keeps_digits(terms, squared) & exceeds_rounding(squared, rounding));
      return inverse_[j] = j < k_ ? (Vec)((Bits)(1 / squared) & ~flat) : Vec{};
    });

    const Index y = cols_ - 1;
    Vec rank{};
    for (Index j = 0; j < k_; ++j) {
      rank += inverse_[j] != 0 ? splat(1) : Vec{};
      entries(lanes_.coef)[j] = kept_only(j, 0 - share(j, y));
    }
    for (Index j = 0; j < cols_; ++j) entries(lanes_.residual)[column(j)] = combos_[y * cols_ + j];
    const Vec n = *entries(lanes_.n), mean = gram[y * cols_] / gram[0], unit = n / gram[0];
    df_ = residual_df(n, rank);
    sound_ &= (Bits)(df_ > 0);
    *entries(lanes_.rank) = rank;
    *entries(lanes_.resid_norm) = root(rss_ * unit);
    *entries(lanes_.total_norm) = root((lanes_.intercept ? squares[y] - mean * gram[y * cols_] : squares[y]) * unit);
  }

  void classical_errors() {
    const Vec variance = rss_ / df_;
    for (Index i = 0; i < k_; ++i) {
      Vec sum{};
      for (Index j = i; j < k_; ++j) sum = fused(share(i, j) * share(i, j), inverse_[j], sum);
      entries(lanes_.se)[i] = kept_only(i, root(sum * variance));
    }
  }

  // Turns the block's regressors into scores.
  void to_scores(Vec* block, Index stride, Index rows) {
    const Vec* residual = entries(lanes_.residual);
    const Index cols = cols_;
    for (Index top = 0; top < rows; top += 8)
      with_count<8>(rows - top, [&](auto count) {
        Vec resid[count.value] = {};
        for (Index c = 0; c < cols; ++c) {
          BETAHAT_UNROLL
          for (int r = 0; r < count.value; ++r) resid[r] = fused(residual[c], block[c * stride + top + r], resid[r]);
        }
        if (lanes_.variance.leverage_power) {
          BETAHAT_UNROLL
          for (int r = 0; r < count.value; ++r) resid[r] = for_leverage(resid[r], block + top + r, stride);
        }
        for (Index c = 0; c + 1 < cols; ++c) {
          BETAHAT_UNROLL
          for (int r = 0; r < count.value; ++r) block[c * stride + top + r] *= resid[r];
        }
      });
  }

  // A variance is sound if it is no less than the diagonal meat `least_meat`, if there is one, would give.
  void robust_errors(const Vec* meat, const Vec* least_meat = nullptr) {
    const Vec factor = white_factor(lanes_.variance, *entries(lanes_.n), df_);
    for (Index i = 0; i < k_; ++i) {
      Vec bread[kMostLaneColumns];  // row i, in the user's origin
      Vec sum{}, least_sum{};
      for (Index m = 0; m < k_; ++m) {
        bread[m] = Vec{};
        for (Index j = i > m ? i : m; j < k_; ++j)
          bread[m] = fused(share(i, j) * inverse_[j], combos_[j * cols_ + m], bread[m]);
        Vec cross{};
        for (Index l = 0; l < m; ++l) cross = fused(meat[m * cols_ + l], bread[l], cross);
        sum = fused(bread[m], fused(meat[m * cols_ + m], bread[m], cross + cross), sum);
        if (least_meat) least_sum = fused(bread[m] * bread[m], least_meat[m], least_sum);
      }
      sound_ &= (Bits)(sum >= least_sum);
      entries(lanes_.se)[i] = kept_only(i, root(sum * factor));
    }
  }

  void finish() { *entries(lanes_.sound) = (Vec)(sound_ & (Bits)splat(1)); }

 private:
  __attribute__((noinline)) Vec for_leverage(Vec resid, const Vec* row, Index stride) {
    Vec leverage{};
    for (Index j = 0; j < k_; ++j) {
      Vec part{};
      for (Index i = 0; i <= j; ++i) part = fused(combos_[j * cols_ + i], row[column(i) * stride], part);
      leverage = fused(part * part, inverse_[j], leverage);
    }
    sound_ &= (Bits)(1 - leverage > kAmplificationLimit * kLeverageSlack);
    return discounted(resid, leverage, lanes_.variance.leverage_power, [](Vec value) { return root(value); });
  }

  // Without an intercept, the constant comes after the regressors, to see whether they span it.
  Index column(Index j) const { return lanes_.intercept || j == cols_ - 1 ? j : j == k_ ? 0 : j + 1; }
  // Of unshifted regressor i in remainder j.
  Vec share(Index i, Index j) const { return i == 0 && lanes_.intercept ? constants_[j] : combos_[j * cols_ + i]; }
  Vec kept_only(Index j, Vec value) const { return inverse_[j] != 0 ? value : splat(__builtin_nan("")); }

  Lanes& lanes_;
  const Index cols_, k_;
  Vec combos_[kLaneEntries], inverse_[kMostLaneColumns], constants_[kMostLaneColumns], rss_{}, df_{};
  Bits sound_ = ~Bits{};
};

void lane_gram(const Vec* block, Index stride, Index cols, Index rows, Vec* out, Index ld) {
  const double* data = reinterpret_cast<const double*>(block);
  over_triangle(cols, [&](auto tall, auto wide, auto diagonal, Index row, Index col) {
    Vec sums[tall.value * wide.value] = {};
    dot_tile<tall.value, wide.value, diagonal.value>(data + row * stride * kLanes, data + col * stride * kLanes,
                                                     stride * kLanes, rows * kLanes, sums);
    BETAHAT_UNROLL
    for (int i = 0; i < tall.value * wide.value; ++i) out[(row + i / wide.value) * ld + col + i % wide.value] = sums[i];
  });
}

// Some runs of a block's rows, one to a lane.
class LaneRuns {
 public:
  BETAHAT_INLINE LaneRuns(const Index* firsts, const Index* counts) : counts_(counts), shortest_(counts[0]) {
    for (int lane = 0; lane < kLanes; ++lane) {
      firsts_[lane] = firsts[lane];
      longest = counts[lane] > longest ? counts[lane] : longest;
      shortest_ = least(shortest_, counts[lane]);
    }
  }

  // Calls take(r, r % kHalf, vector) for each row of the longest run, and up to half a vector's more. Past a lane's own
  // end, its values are whatever follows there.
  template <class Take>
  BETAHAT_INLINE void each_row(const double* column, Take&& take) const {
    Index r = 0;
    const auto some = [&](Index i, Vec value) __attribute__((always_inline)) { take(r + i, i, value); };
    for (; r < shortest_; r += kHalf) by_columns<kHalf>([&](int lane) { return column + r + firsts_[lane]; }, some);
    for (; r < longest; r += kHalf)
      by_columns<kHalf>([&](int lane) { return column + firsts_[lane] + least(r, counts_[lane]); }, some);
  }

  Index longest = 0;

 private:
  const Index* counts_;
  Index firsts_[kLanes], shortest_;
};

// Turns the runs into lanes. Each column is centred, and each row scaled by the root of its weight.
void centre_lanes(Lanes& lanes, const BlockView& from, const LaneRuns runs, Vec counts, Vec* block, Index stride) {
  const Index rows = runs.longest;
  Vec *weights = lanes.weighted ? block + lanes.cols * stride : block, n{}, mass{};
  fetch(from.ahead, 4 * rows);
  runs.each_row(from.data, [&](Index r, Index, Vec weight) {
    mass += weights[r] = counts > static_cast<double>(r) ? weight : Vec{};
    n += weights[r] > 0 ? splat(1) : Vec{};
  });
  for (Index r = 0; lanes.weighted && r < rows + kHalf; ++r) block[r] = r < rows ? root(weights[r]) : Vec{};
  *entries(lanes.n) = n;
  *entries(lanes.shift) = Vec{};
  *entries(lanes.abs_sum) = splat(1);
  const Vec inverse = lanes.intercept ? 1 / mass : Vec{};
  for (Index c = 1; c < lanes.cols; ++c) {
    fetch(from.ahead, 4 * rows);
    Vec *column = block + c * stride, sums[kHalf] = {};
    runs.each_row(from.data + c * from.stride,
                  [&](Index r, Index i, Vec value) { sums[i] = fused(weights[r], column[r] = value, sums[i]); });
    for (int i = 1; i < kHalf; ++i) sums[0] += sums[i];
    const Vec mean = lanes.weighted || !lanes.intercept ? sums[0] * inverse : sums[0] / mass;
    Vec sizes[kHalf] = {};
    for (Index r = 0; r < rows; r += kHalf) {
      BETAHAT_UNROLL
      for (int i = 0; i < kHalf; ++i) sizes[i] += magnitude(column[r + i] = (column[r + i] - mean) * block[r + i]);
    }
    for (int i = 1; i < kHalf; ++i) sizes[0] += sizes[i];
    entries(lanes.shift)[c] = mean;
    entries(lanes.abs_sum)[c] = sizes[0];
  }
}

void fit_lanes(Lanes& lanes, const BlockView& from, const Index* firsts, const Index* counts, double* scratch) {
  const LaneRuns runs(firsts, counts);
  const Index longest = runs.longest, stride = (longest + kHalf) | 1;
  Vec *block = entries(scratch), sizes;
  for (int lane = 0; lane < kLanes; ++lane) sizes[lane] = static_cast<double>(counts[lane]);
  centre_lanes(lanes, from, runs, sizes, block, stride);
  const auto then = [&] { fetch(from.ahead, longest * lanes.cols * (lanes.cols + 4) / 6); };
  then();
  lane_gram(block, stride, lanes.cols, longest, entries(lanes.gram), lanes.cols);

  then();
  LaneSolver solver(lanes);
  solver.solve();
  if (lanes.variance.robust) {
    then();
    solver.to_scores(block, stride, longest);
    then();
    const Index skip = !lanes.intercept;
    lane_gram(block + skip * stride, stride, lanes.cols - 1 - skip, longest, entries(lanes.gram), lanes.cols);
    solver.robust_errors(entries(lanes.gram));
  } else {
    solver.classical_errors();
  }
  solver.finish();
}

}  // namespace
}  // namespace betahat
