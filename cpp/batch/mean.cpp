#include "batch/mean.h"

#include <cmath>

#include "sweeps/ordered.h"

namespace betahat {

MeanCoefficients mean_coefficients(const double* coef, Index periods, Index k, const Index* times, Index lags) {
  MeanCoefficients result{Buffer<double>(k), Buffer<double>(k), Buffer<double>(k), {}};
  Matrix scores(periods, k);
  for (Index j = 0; j < k; ++j) {
    const auto each_known = [&](auto&& visit) {
      for (Index t = 0; t < periods; ++t)
        if (!std::isnan(coef[t * k + j])) visit(t, coef[t * k + j]);
    };
    double count = 0, sum = 0, spread = 0;
    each_known([&](Index, double value) { count += 1, sum += value; });
    const double mean = result.coef[j] = count > 1 ? sum / count : NAN;
    each_known([&](Index, double value) { spread = std::max(spread, std::fabs(value - mean)); });
    result.spread[j] = spread > 0 ? spread : 1;
    const double unit = spread * std::sqrt(count * (count - 1));
    if (spread > 0) each_known([&](Index t, double value) { scores[t][j] = (value - mean) / unit; });
  }
  result.vcov = lags ? moving_products(scores[0], times, periods, k, lags) : symmetric_product(scores, scores);
  result.vcov.scale(1 / (static_cast<double>(lags) + 1));
  for (Index j = 0; j < k; ++j)
    result.se[j] = std::isnan(result.coef[j]) ? NAN : std::sqrt(result.vcov[j][j]) * result.spread[j];
  return result;
}

}  // namespace betahat
