// The matrix work of tests and variances, whose cost in NumPy would be many times that of a small fit.
#include "bindings/design.h"
#include "linalg/cholesky.h"

namespace betahat {

static Matrix square(const Array<double>& array, Index size) {
  Matrix matrix = to_matrix(array);
  require(matrix.rows() == size && matrix.cols() == size, "a matrix must have a row and a column for each value");
  return matrix;
}

void bind_inference(py::module_& module) {
  module.def("inverse_form", [](const Array<double>& values, const Array<double>& vcov) {
    Matrix matrix = square(vcov, values.size());
    return without_gil([&] { return inverse_form(std::move(matrix), values.data()); });
  });

  module.def("map_variance",
             [](const Array<double>& shares, const Array<double>& scale, double unit, const Array<double>& vcov) {
               const Index k = scale.size();
               const Matrix by_column = square(shares, k), inner = square(vcov, k);
               Matrix map(k, k);
               for (Index i = 0; i < k; ++i)
                 for (Index j = 0; j < k; ++j) map[j][i] = by_column[i][j] * (scale.data()[i] / unit);
               return to_array(without_gil([&] { return sandwich(map, inner); }));
             });
}

}  // namespace betahat
