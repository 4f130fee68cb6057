// Fama and MacBeth's mean of many regressions' coefficients.
#pragma once

#include "linalg/matrix.h"

namespace betahat {

// A coefficient that fewer than two periods estimate is NaN.
struct MeanCoefficients {
  Buffer<double> coef, se;
  Buffer<double> spread;  // each one's farthest distance from its mean, or 1
  Matrix vcov;            // in units of the spreads
};

// Each of k columns regressed on a constant with Newey-West errors, over the periods in which it is not NaN. The
// periods' `times` ascend, and are read only if there are lags.
MeanCoefficients mean_coefficients(const double* coef, Index periods, Index k, const Index* times, Index lags);

}  // namespace betahat
