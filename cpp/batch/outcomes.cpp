#include <cmath>

#include "batch/batch.h"
#include "design/row_block.h"
#include "support/formulas.h"
#include "sweeps/rows.h"

namespace betahat {
namespace {

constexpr Index kFewOutcomes = 24;  // up to here, they are cheapest as more columns of one sweep
constexpr Index kTileRows = 128;

struct Outcomes {
  Column first;
  Index stride, count, rows;

  Column operator[](Index b) const { return {first.data + b * stride, first.stride, first.type}; }
};

void fit_alone(const Design& design, const Outcomes& outcomes, Index b, const Task& task, Stack& stack) {
  Design own = design;
  own.terms.back().first = outcomes[b];
  own.terms.back().roundoff = stored_roundoff(outcomes[b], design.rows);
  fit_member(own, task, stack, b, stack.resid ? stack.resid + b * design.rows : nullptr);
}

// As models on one design, which share their rows only if no outcome is missing.
bool fit_together(const Design& design, const Outcomes& outcomes, const Task& task, Stack& stack) {
  Design all = design;
  all.terms.pop_back();
  std::vector<Model> models;
  for (Index b = 0; b < outcomes.count; ++b) {
    all.terms.emplace_back().first = outcomes[b];
    models.push_back({task.model.regressors, task.model.outcome + b});
  }
  const std::vector<Regression> regressions = with_variance({all}, solve({all}, models), task.variance);
  if (regressions[0].solution->rows < design.rows) return false;
  for (Index b = 0; b < outcomes.count; ++b) stack.write(b, regressions[b]);
  return true;
}

// The regressors, solved once. Their rows in use come in blocks of eight, each k x 8, with zeros in the last.
class Shared {
 public:
  Shared(const Design& design, const Solution& solution, const RowVariance& variance)
      : solution_(solution),
        k_(solution.coef.size()),
        robust_(variance.robust),
        to_x_(basis_to_x(solution)),
        df_(residual_df<double>(solution.n, solution.rank)),
        factor_(white_factor(variance, solution.n, df_)),
        spread_(k_, k_) {
    const Matrix& bread = solution.scores->bread;
    multiply_into(k_, spread_.ld(), k_, to_x_.view(), bread[0], bread.ld(), spread_[0], spread_.ld());
    const Index size = padded(solution.rows) * k_;
    regressors_ = Buffer<double>::zeros(size);
    weights_ = Buffer<double>::zeros(robust_ ? size : 0);
    rows_.reserve(solution.rows);
    RowBlock block(design, *solution.basis, *solution.layout);
    std::vector<double> row(k_);
    block.sweep({0, design.rows}, [&] {
      for (Index i = 0; i < block.count(); ++i) {
        if (block.slot(0)[i] == 0) continue;
        for (Index j = 0; j < k_; ++j)
          row[j] = block.slot(solution.layout->column_slot[solution.scores->columns[j]])[i];
        add_row(block.row(i), row.data(), variance.leverage_power);
      }
    });
  }

  // Fits outcomes first ... last, and lists those that need a fit of their own.
  void fit(const Outcomes& outcomes, Index first, Index last, Stack& stack, std::vector<Flag>& doubtful) const {
    const Index count = last - first, width = (count + 15) / 16 * 16;
    const bool intercept = solution_.has_intercept();
    Matrix shift(1, width), sums(k_ + 1, width), coef(k_, width), meat(k_, width);
    for (Index b = 0; b < count && intercept; ++b) shift[0][b] = number(outcomes[first + b], rows_[rows_.size() / 2]);
    sweep(outcomes, first, count, shift[0], nullptr, sums);
    kernels().gemm(k_, width, k_, solution_.scores->bread.view(), sums[0], width, coef[0], width, false);

    bool any = false;
    std::vector<double> rss(count);
    for (Index b = 0; b < count; ++b) {
      double explained = 0, terms = sums[k_][b];
      for (Index j = 0; j < k_; ++j) {
        explained += coef[j][b] * sums[j][b];
        terms += coef[j][b] * coef[j][b] * squares_[j];
      }
      rss[b] = sums[k_][b] - explained;
      const double rounding = kRoundoff * shift[0][b] * std::sqrt(solution_.n);
      const bool sound = keeps_digits(terms, rss[b]) && exceeds_rounding(rss[b], rounding) && is_in_range(rss[b]);
      doubtful[first + b] = !sound;
      any |= sound;
    }
    if (robust_ && any) sweep(outcomes, first, count, shift[0], coef[0], meat);

    for (Index b = 0; b < count; ++b) {
      if (doubtful[first + b]) continue;
      const Index at = first + b;
      for (Index i = 0; i < k_; ++i) {
        double value = i == 0 ? shift[0][b] : 0, bread = 0;
        for (Index j = i; j < k_; ++j) {
          value += to_x_[i][j] * coef[j][b];
          bread += spread_[i][j] * to_x_[i][j];
        }
        const double unit = solution_.is_kept(i) ? solution_.scale(i) : NAN;
        stack.coef[at * k_ + i] = value * unit;
        stack.se[at * k_ + i] = std::sqrt(robust_ ? meat[i][b] * factor_ : bread * rss[b] / df_) * unit;
      }
      stack.resid_norm[at] = std::sqrt(rss[b]);
      stack.total_norm[at] = std::sqrt(sums[k_][b] - (intercept ? sums[0][b] * sums[0][b] / solution_.n : 0));
      stack.n[at] = static_cast<Code>(solution_.rows);
      stack.df_resid[at] = stack.df[at] = static_cast<Code>(df_);
      stack.status[at] = kOk;
      stack.has_constant[at] = intercept;
      if (leverage_one_) ++stack.leverage_one;
      if (solution_.rank < k_) ++stack.omitted;
    }
  }

 private:
  // A coefficient's robust variance is the sum of (its row of the bread . z)^2 e^2.
  void add_row(Index number, const double* row, int leverage_power) {
    const Index place = std::ssize(rows_), at = place / kPad * kPad * k_ + place % kPad;
    rows_.push_back(static_cast<Row>(number));
    double leverage = 0;
    for (Index j = 0; j < k_; ++j) {
      regressors_[at + j * kPad] = row[j];
      squares_[j] += row[j] * row[j];
      if (leverage_power) leverage += row[j] * kernels().dot(solution_.scores->bread[j], row, k_);
    }
    const bool exact = has_leverage_one(leverage);
    leverage_one_ |= exact;
    for (Index j = 0; robust_ && !exact && j < k_; ++j) {
      double reach = kernels().dot(spread_[j], row, k_);
      if (leverage_power)
        reach = discounted(reach, leverage, leverage_power, [](double value) { return std::sqrt(value); });
      weights_[at + j * kPad] = reach * reach;
    }
  }

  // Rows of float64 are read where they lie; other layouts go through a tile.
  void sweep(const Outcomes& outcomes, Index first, Index count, const double* shift, const double* coef,
             Matrix& sums) const {
    const Index width = sums.ld(), rows = std::ssize(rows_), stride = kTileRows + kPad;
    const bool in_place = outcomes.first.type == Type::f64 && outcomes.stride == 8 && count == width;
    auto columns = Buffer<double>::zeros(in_place ? 0 : width * stride);
    Buffer<double> tile(in_place ? 0 : kTileRows * width);
    const Column start = outcomes[first];
    // A row past the end repeats the shift, and so adds nothing.
    const auto row_at = [&](Index r) {
      if (r >= rows) return shift;
      return in_place ? reinterpret_cast<const double*>(start.data + rows_[r] * start.stride)
                      : &tile[r % kTileRows * width];
    };
    for (Index top = 0; top < rows; top += kPad) {
      if (top % (64 * kTileRows) == 0) checkpoint();
      if (!in_place && top % kTileRows == 0) {
        const RowRange range{top, std::min(kTileRows, rows - top), rows < outcomes.rows ? &rows_[top] : nullptr};
        for (Index b = 0; b < count; ++b) kernels().load(outcomes[first + b], range, 1, 0, &columns[b * stride]);
        kernels().to_rows({columns.data(), stride, width, kTileRows}, nullptr, tile.data(), width);
      }
      // Each column's line in the next tile.
      for (Index b = 0; !in_place && outcomes.stride != 8 && top + kTileRows < rows && b < count; ++b)
        __builtin_prefetch(outcomes[first + b].data + rows_[top + kTileRows] * start.stride);
      OutcomeRows eight{{}, {}, &regressors_[top * k_], coef ? &weights_[top * k_] : &regressors_[top * k_]};
      for (Index r = 0; r < kPad; ++r) {
        eight.rows[r] = row_at(top + r);
        eight.upcoming[r] = row_at(top + kPad + r);
      }
      kernels().outcome_sums(eight, k_, width, shift, coef, sums[0]);
    }
  }

  const Solution& solution_;
  const Index k_;
  const bool robust_;
  const Matrix to_x_;
  const double df_, factor_;
  Matrix spread_;  // to_x * bread
  std::vector<double> squares_ = std::vector<double>(k_);
  std::vector<Row> rows_;
  Buffer<double> regressors_, weights_;
  bool leverage_one_ = false;
};

void fit_shared(const Design& design, const Outcomes& outcomes, const Task& task, Stack& stack,
                std::vector<Flag>& doubtful) {
  static const double zero = 0;
  Design regressors = design;
  regressors.terms.back().first = {reinterpret_cast<const char*>(&zero), 0, Type::f64};
  const auto solved = solve({regressors}, {&task.model, 1})[0];
  const Solution& solution = *solved;
  if (solution.saw_infinity) stack.saw_infinity = true;
  const bool hidden_constant = solution.has_constant && !task.model.has_intercept();
  if (solution.status != kOk || solution.rows <= solution.rank || hidden_constant) return;

  const Shared shared(regressors, solution, *task.variance.by_row());
  // Some 1,500 bytes of a row at a time read at full speed; across columns, few streams do. No sum crosses
  // outcomes, so here the cut may follow the thread count and change no bit.
  const Index widest = outcomes.stride == 8 ? 192 : 32;
  parallel_ranges(outcomes.count, std::clamp<Index>(outcomes.count / (32 * thread_count()) * 16, 16, widest),
                  [&](Index first, Index last) {
                    shared.fit(outcomes, first, last, stack, doubtful);
                    stack.progress += std::count(&doubtful[first], &doubtful[0] + last, 0);
                  });
}

}  // namespace

void fit_outcomes(const Design& design, const Column& first, Index outcome_stride, Index count, const Task& task,
                  Stack& stack) {
  const Outcomes outcomes{first, outcome_stride, count, design.rows};
  std::vector<Flag> doubtful(count, 1);
  const bool can_share = task.variance.by_row().has_value();
  // On a few rows, each model's own solution would take longer than the sweeps.
  const bool is_short = can_share && design.rows < 64 * (count - 4);
  if (stack.resid) {
    // Each outcome's residuals come from its own fit.
  } else if (count <= std::max(kFewOutcomes, task.k()) && !is_short) {
    if (count && !design.mask && fit_together(design, outcomes, task, stack)) return;
  } else if (can_share) {
    fit_shared(design, outcomes, task, stack, doubtful);
  }
  if (std::ranges::count(doubtful, 1) == 0) return;
  parallel_ranges(count, count <= kFewOutcomes ? 1 : kPad, [&](Index begin, Index end) {
    for (Index b = begin; b < end; ++b)
      if (doubtful[b]) {
        fit_alone(design, outcomes, b, task, stack);
        ++stack.progress;
      }
  });
}

}  // namespace betahat
