#include "regression/variance.h"

#include <bit>
#include <cmath>

#include "linalg/cholesky.h"

namespace betahat {
namespace {

// The roots of the diagonal of T V T'. Most rows of T hold a single 1.
Buffer<double> standard_errors(const Solution& solution, const Matrix& v) {
  const Matrix shares = to_variables(solution);
  const Index k = v.rows();
  Buffer<double> se(k);
  for (Index i = 0; i < k; ++i) {
    double variance = 0;
    for (Index a = i; a < k; ++a) {
      if (shares[i][a] == 0) continue;
      double sum = 0;
      for (Index b = i; b < k; ++b) sum += v[a][b] * shares[i][b];
      variance += shares[i][a] * sum;
    }
    const double unit = solution.basis->scale[solution.fit->columns[i]] / solution.outcome_scale();
    se[i] = solution.is_kept(i) ? std::sqrt(variance < 0 ? 0 : variance) * unit : NAN;
  }
  return se;
}

// From the basis to the coefficients of the regressors centred, where there is an intercept, and of equal
// length.
Matrix to_standardized(const Solution& solution) {
  Matrix map = to_variables(solution);
  for (Index j = 0; j < map.rows() && solution.fit->columns[0] == 0; ++j)
    map[0][j] = solution.is_kept(j) ? solution.with_constant[j] / solution.with_constant[0] : 0;
  for (Index i = 0; i < map.rows(); ++i) {
    for (Index j = i; j < map.rows(); ++j) map[i][j] *= std::sqrt(solution.spreads[i]);
    if (!solution.is_kept(i)) map[i][i] = 1;
  }
  return map;
}

// The mean of the effects takes no part, so that the slopes' variance is the same with it as without.
void repair(const Solution& solution, const Variance& variance, bool has_mean_effect, Covariance& result) {
  const Index first = has_mean_effect, k = result.matrix.rows();
  Buffer<double> unit(k);
  for (Index j = 0; j < k; ++j) unit[j] = solution.is_kept(j) ? std::sqrt(solution.fit->bread[j][j]) : 1;
  Matrix part(k, k), standardize = to_standardized(solution);
  for (Index i = 0; i < k; ++i)
    for (Index j = 0; j < k; ++j) {
      part[i][j] = i < first || j < first ? 0 : result.matrix[i][j] / unit[i] / unit[j];
      standardize[i][j] *= unit[j];
    }
  bool is_positive = true;
  cholesky(part, [&](Index j, double squared, const double*) {
    is_positive &= squared > 0 || j < first || !solution.is_kept(j);
    return squared > 0;
  });
  if (is_positive) return;
  const std::optional<Matrix> repaired = variance.repair(part, standardize);
  if (!repaired) return;
  for (Index i = first; i < k; ++i)
    for (Index j = first; j < k; ++j) result.matrix[i][j] = (*repaired)[i][j] * (unit[i] * unit[j]);
  result.repaired = true;
}

// By inclusion and exclusion, every term with the factor of the smallest count of clusters, as reghdfe has
// it.
void cluster(const Source& source, Solutions solutions, const Absorbed& absorbed, std::vector<Covariance>& results) {
  for (std::size_t keys = 1; keys <= source.design.clusters.size(); ++keys) {
    std::vector<Meat> meats = cluster_meats(source, solutions, keys - 1);
    for (std::size_t f = 0; f < results.size(); ++f) {
      if (keys == 1)
        results[f].matrix = std::move(meats[f].matrix);
      else
        results[f].matrix.add(meats[f].matrix, std::popcount(keys) % 2 ? 1 : -1);
      if (std::has_single_bit(keys)) results[f].clusters.push_back(meats[f].count);
    }
  }
  for (std::size_t f = 0; f < results.size(); ++f) {
    const double n = solutions[f]->n, k = solutions[f]->rank + absorbed.clustered;
    const double groups = *std::min_element(results[f].clusters.begin(), results[f].clusters.end());
    results[f].matrix.scale(groups / (groups - 1) * (n - 1) / (n - k));
    results[f].df = groups - 1;
    if (groups < 2) results[f].status = kOneCluster;
  }
}

void over_time(const Source& source, const Solution& solution, const Variance& variance, Covariance& result) {
  const bool pooled = variance.kind == Variance::kDriscollKraay;
  Meat meat = (pooled ? driscoll_kraay_meat : newey_west_meat)(source, solution, variance.lags);
  const double n = solution.n, periods = meat.count;
  meat.matrix.scale((pooled ? periods / (periods - 1) * (n - 1) : n) / result.df);
  result.matrix = std::move(meat.matrix), result.lags = meat.lags;
  if (!pooled) return;
  result.clusters = {meat.count}, result.df = periods - 1;
  if (periods < 2) result.status = kOneCluster;
}

void white(const Source& source, Solutions solutions, const Variance& variance, std::vector<Covariance>& results) {
  std::vector<Meat> meats = white_meats(source, solutions, variance.leverage_power());
  for (std::size_t f = 0; f < results.size(); ++f) {
    results[f].matrix = std::move(meats[f].matrix), results[f].leverage_one = meats[f].count;
    if (variance.kind == Variance::kHc1) results[f].matrix.scale(solutions[f]->n / results[f].df);
  }
}

}  // namespace

std::vector<Covariance> covariances(const Source& source, Solutions solutions, const Variance& variance,
                                    const Absorbed& absorbed) {
  const auto df_resid = [&](std::size_t f) { return solutions[f]->n - solutions[f]->rank - absorbed.levels; };
  std::vector<Covariance> results(solutions.size());
  for (std::size_t f = 0; f < results.size(); ++f) results[f].df = df_resid(f);

  if (variance.kind == Variance::kCluster)
    cluster(source, solutions, absorbed, results);
  else if (variance.kind > Variance::kCluster)
    for (std::size_t f = 0; f < results.size(); ++f) over_time(source, *solutions[f], variance, results[f]);
  else if (variance.kind != Variance::kIid)
    white(source, solutions, variance, results);

  for (std::size_t f = 0; f < results.size(); ++f) {
    const Solution& solution = *solutions[f];
    Covariance& result = results[f];
    if (variance.kind == Variance::kIid) {
      const double length = solution.resid_length * solution.outcome_scale();
      result.matrix = solution.fit->bread;
      result.matrix.scale(length * length * solution.weight_unit / result.df);
    } else {
      result.matrix = sandwich(solution.fit->bread, result.matrix);
    }
    if (df_resid(f) <= 0 || result.status != kOk) {
      for (Index i = 0; i < result.matrix.rows(); ++i) std::fill_n(result.matrix[i], result.matrix.cols(), NAN);
    } else if (result.clusters.size() > 1 && solution.rank) {
      repair(solution, variance, !source.design.effects.empty() && solution.has_intercept(), result);
    }
    result.se = standard_errors(solution, result.matrix);
  }
  return results;
}

Matrix to_variables(const Solution& solution) {
  const auto& columns = solution.fit->columns;
  const Index k = std::ssize(columns);
  Matrix shares(k, k);
  for (Index j = 0; j < k; ++j) {
    if (!solution.is_kept(j)) continue;
    if (const Combination* combination = solution.basis->find(columns[j])) {
      for (Index i = 0; i <= j; ++i) shares[i][j] = combination->coef[columns[i]];
    } else {
      if (columns[0] == 0) shares[0][j] = -solution.basis->offset[columns[j]];
      shares[j][j] = 1;
    }
  }
  return shares;
}

}  // namespace betahat
