#include "regression/solve.h"

#include <cmath>

#include "linalg/cholesky.h"
#include "support/double_double.h"
#include "support/limits.h"
#include "sweeps/scores.h"

namespace betahat {
namespace {

// A bound on the relative error of the cross-products, with room for the factorization's own.
constexpr double kGramNoise = 1e-13;
// Each pass resolves five digits or more of every doubtful column, so three or four are the most seen.
constexpr Index kMostPasses = 40;

class Solver {
 public:
  Solver(const Source& source, const Survey& survey, const Model& model)
      : source_(source),
        survey_(survey),
        model_(model),
        k_(std::ssize(model.regressors)),
        basis_(survey.basis),
        layout_(survey.layout),
        sums_(survey.gram.data()),
        raw_(basis_->variables()) {
    columns_.reserve(k_ + 2);
    columns_ = model.regressors;
    // Without an intercept, the columns may still span the constant. The rank rule tells.
    if (!is_shifted()) columns_.push_back(0);
    columns_.push_back(model.outcome);
    verdicts_ = Buffer<Verdict>::zeros(std::ssize(columns_));
  }

  Solution run() {
    Solution result;
    result.k = k_;
    for (factorize(); !is_settled(); factorize()) {
      if (++passes_ > kMostPasses) return result.status = kUnresolved, result;
      orthogonalize();
      own_sums_ = cross_products(source_, *basis_, *layout_);
      if (own_sums_.empty()) return result.status = kNotConverged, result;
      sums_ = own_sums_.data();
    }
    write_coefficients(result);
    write_statistics(result);
    return result;
  }

 private:
  enum Verdict : Flag { kSound, kDoubtful, kOmitted };

  bool is_shifted() const { return model_.has_intercept() || !source_.design.effects.empty(); }
  Index last() const { return std::ssize(columns_) - 1; }

  // A combination of the first count + 1 columns, as one of the scaled variables.
  void expand(const double* combo, Index count, Buffer<double>& out) const {
    out.clear();
    for (Index i = 0; i <= count; ++i)
      if (combo[i] != 0) basis_->expand(columns_[i], [&](Index v, double coef) { out[v] += combo[i] * coef; });
  }

  // The rounding error that the stored variables bring to a combination.
  double rounding(const double* combo, Index count, const Buffer<double>& per_variable) {
    expand(combo, count, raw_);
    double sum = 0;
    for (Index v = 0; v < raw_.size(); ++v) sum += std::fabs(raw_[v]) * per_variable[v];
    return sum;
  }

  // The first pass rounds each column before its effects come off, which shows where they are nearly all of it.
  bool is_swamped(Index j, double squared, const double* combo) const {
    if (passes_ > 1 || source_.design.effects.empty()) return false;
    double terms = 0;
    for (Index i = 0; i <= j; ++i) terms += combo[i] * combo[i] * survey_.spreads[columns_[i]];
    return terms > kAmplificationLimit * kAmplificationLimit * squared;
  }

  bool judge(Index j, double squared, const double* combo) {
    if (verdicts_[j] == kOmitted) return false;
    double terms = 0;
    for (Index i = 0; i <= j; ++i) terms += combo[i] * combo[i] * gram_[i][i];
    const bool accurate = terms <= kAmplificationLimit * squared && !is_swamped(j, squared, combo);
    if (j == last()) {
      rss_ = std::max(squared, 0.0);
      // A perfect fit never becomes accurate. It is done once the error is far below y's own rounding.
      const bool done = accurate || (passes_ > 1 && terms <= std::pow(3e-13 * rounding(combo, j, survey_.lengths), 2));
      verdicts_[j] = done ? kSound : kDoubtful;
      return false;
    }
    const double threshold = kRankRoundoffs * rounding(combo, j, survey_.noise), noise = kGramNoise * terms;
    const bool resolved = squared > 100 * noise;
    if (squared + (resolved ? 0 : noise) <= threshold * threshold)
      verdicts_[j] = kOmitted;
    else
      verdicts_[j] = (j < k_ ? accurate : resolved) ? kSound : kDoubtful;
    return j < k_ && resolved && verdicts_[j] != kOmitted;
  }

  void factorize() {
    gram_ = select_columns(*layout_, columns_, sums_ + kTallies);
    factor_ =
        cholesky(gram_, [this](Index j, double squared, const double* combo) { return judge(j, squared, combo); });
  }

  // Whether a column was formed with a variable that has since been omitted.
  bool is_stale(Index j) const {
    const Combination* combination = basis_->find(columns_[j]);
    for (Index i = 0; combination && verdicts_[j] != kOmitted && i < std::min(j, k_); ++i)
      if (verdicts_[i] == kOmitted && combination->coef[columns_[i]] != 0) return true;
    return false;
  }

  bool is_settled() const {
    for (Index j = 0; j <= last(); ++j)
      if (verdicts_[j] == kDoubtful || is_stale(j)) return false;
    return true;
  }

  void orthogonalize() {
    auto next = std::make_shared<Basis>(Basis{basis_->scale, basis_->offset, basis_->weight_scale, {}, {}});
    bool stale = false;
    for (Index j = 0; j <= last(); ++j) stale |= is_stale(j);
    for (Index j = last(); j >= 0; --j) {
      Combination combination{j == last() ? basis_->residual() : columns_[j], Buffer<double>::zeros(raw_.size())};
      if (stale && j == last())  // start again from the variables, knowing more of what is omitted
        basis_->expand(model_.outcome, [&](Index v, double coef) { combination.coef[v] = coef; });
      else if (stale || verdicts_[j] == kOmitted)
        continue;
      else if (verdicts_[j] == kDoubtful || j == last())
        expand(factor_.combos[j], j, combination.coef);
      else if (const Combination* kept = basis_->find(columns_[j]))
        combination = *kept;
      else
        continue;
      next->derived.push_back(std::move(combination));
    }
    columns_.back() = basis_->residual();
    basis_ = std::move(next);
    layout_ = std::make_shared<Layout>(source_.design, *basis_);
  }

  // The cross-products give each coefficient to within roundoff of its standard error times root n. For one
  // far smaller than that, take a last Newton step with X'e in double-double.
  void polish(const Matrix& bread, Buffer<double>& resid) const {
    auto reach = Buffer<double>::zeros(resid.size());
    bool derived = false, needed = false;
    for (Index j = 0; j < k_; ++j) {
      derived |= bread[j][j] > 0 && basis_->find(columns_[j]);
      basis_->expand(columns_[j], [&](Index v, double coef) { reach[v] += coef * coef * bread[j][j]; });
    }
    for (Index v = 0; v < resid.size(); ++v)
      needed |= kRoundoff * std::sqrt(reach[v] * rss_) > 1e-13 * std::fabs(resid[v]);
    if (!derived || !needed) return;

    const Buffer<double> sums = source_.run(*basis_, *layout_, {.kind = Job::kGradient, .exact = resid});
    Buffer<double> gradient(k_);
    for (Index j = 0; j < k_; ++j) {
      Exact<double> sum;
      basis_->expand(columns_[j], [&](Index v, double coef) {
        const double* pair = &sums[kTallies + 2 * layout_->variable_slot[v]];
        sum = sum + Exact<double>{pair[0], pair[1]} * coef;
      });
      gradient[j] = sum.high;
    }
    for (Index j = 0; j < k_; ++j) {
      const double step = kernels().dot(bread[j], gradient.data(), k_);
      basis_->expand(columns_[j], [&](Index v, double coef) { resid[v] -= step * coef; });
    }
  }

  void write_coefficients(Solution& result) {
    auto fit = std::make_shared<Projection>(
        Projection{model_.regressors, Buffer<double>::zeros(raw_.size() + 1), invert(factor_, k_)});
    const double* combo = factor_.combos[last()];
    for (Index j = 0; j <= last(); ++j) fit->residual[columns_[j]] += combo[j];
    expand(combo, last(), raw_);
    if (passes_ > 1 && source_.design.effects.empty()) polish(fit->bread, raw_);

    const double scale = basis_->scale[model_.outcome];
    result.coef = Buffer<double>(k_);
    for (Index j = 0; j < k_; ++j) {
      const Index v = columns_[j];
      result.rank += verdicts_[j] != kOmitted;
      result.coef[j] = verdicts_[j] == kOmitted ? NAN : (0 - raw_[v]) * basis_->scale[v] / scale;
    }
    result.level = -raw_[0] / scale;
    result.basis = basis_, result.layout = layout_, result.fit = std::move(fit), result.outcome = model_.outcome;
  }

  void write_statistics(Solution& result) const {
    const Index y = model_.outcome, y_slot = layout_->column_slot[y];
    const auto product = [&](Index a, Index b) {
      return sums_[kTallies + std::max(a, b) * layout_->ld() + std::min(a, b)];
    };
    result.rows = survey_.rows, result.n = survey_.n;
    result.checksum = survey_.checksum, result.saw_infinity = survey_.saw_infinity;
    result.has_constant = is_shifted() || verdicts_[k_] == kOmitted;
    result.weight_unit = source_.design.frequency ? basis_->weight_scale : product(0, 0) / survey_.n;

    double tss = result.has_constant ? survey_.spreads[y] : product(y_slot, y_slot);
    if (result.has_constant && !is_shifted() && tss * kAmplificationLimit < product(y_slot, y_slot))
      tss = survey(source_, true).spreads[y];
    const double flat = std::pow(2 * kRoundoff * survey_.lengths[y], 2);
    const auto length = [&](double squares) { return std::sqrt(squares / result.weight_unit) / basis_->scale[y]; };
    result.outcome_size = survey_.lengths[y] / survey_.lengths[0] / basis_->scale[y];
    result.resid_length = length(rss_);
    result.total_length = length(tss > flat ? tss : 0);
    result.within_length = length(product(y_slot, y_slot) > 64 * flat ? product(y_slot, y_slot) : 0);

    result.with_outcome = Buffer<double>(k_), result.with_constant = Buffer<double>(k_),
    result.spreads = Buffer<double>(k_);
    for (Index j = 0; j < k_; ++j) {
      const Index v = columns_[j], slot = layout_->column_slot[v], first = survey_.layout->column_slot[v];
      result.with_outcome[j] = product(slot, y_slot);
      result.with_constant[j] = product(slot, 0);
      result.spreads[j] = model_.has_intercept() && j ? survey_.spreads[v]
                                                      : survey_.gram[kTallies + first * (survey_.layout->ld() + 1)];
    }
  }

  const Source& source_;
  const Survey& survey_;
  const Model& model_;
  const Index k_;
  std::shared_ptr<Basis> basis_;
  std::shared_ptr<Layout> layout_;
  const double* sums_;
  Buffer<double> own_sums_, raw_;
  std::vector<Index> columns_;  // the regressors, the constant if it is not one of them, then y or its residual
  Buffer<Verdict> verdicts_;
  Matrix gram_;
  Factor factor_;
  double rss_ = 0;
  Index passes_ = 1;
};

}  // namespace

Solution solve(const Source& source, const Survey& survey, const Model& model) {
  const Index k = std::ssize(model.regressors);
  if (survey.status == kOk && survey.n >= static_cast<double>(k)) return Solver(source, survey, model).run();
  Solution failed;
  failed.k = k;
  failed.status = survey.status == kOk ? kTooFewRows : survey.status;
  failed.n = survey.n, failed.rows = survey.rows, failed.saw_infinity = survey.saw_infinity;
  return failed;
}

}  // namespace betahat
