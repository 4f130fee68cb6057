// Results for each input row. Rows that are left out get NaN.
#pragma once

#include "design/basis.h"

namespace betahat {

// What a sweep met on its way.
struct Seen {
  double checksum = 0;  // as a fit's first sweep takes it, if the basis derives no column
  bool infinity = false;
};

// out[m * rows + i] is the sum of coef[m][c] times column c in row i.
Seen combine_rows(const Design& design, const Basis& basis, const Matrix& coef, double* out);

// out[i] = z' form z, with z row i of the given columns; times the weight if `weighted`.
void quadratic_rows(const Design& design, const Basis& basis, const std::vector<Index>& columns, const Matrix& form,
                    bool weighted, double* out);

// A number that changes if the design's values do, to compare with that of a fit's first sweep.
double checksum(const Design& design, const Basis& basis);

}  // namespace betahat
