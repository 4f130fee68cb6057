#include "linalg/matrix.h"

#include "support/threads.h"

namespace betahat {
namespace {

constexpr Index kBand = 96;               // rows or columns in one task: whole tiles on every instruction set
constexpr Index kThreadedWork = 1 << 22;  // multiply-adds that repay waking the threads

}  // namespace

void Matrix::mirror() {
  for (Index top = 0; top < rows_; top += kPad)
    for (Index j = 0; j < std::min(rows_, top + kPad); ++j)
      for (Index i = std::max(top, j + 1); i < std::min(rows_, top + kPad); ++i) (*this)[j][i] = (*this)[i][j];
}

void multiply_into(Index m, Index n, Index k, Strided a, const double* b, Index ldb, double* c, Index ldc) {
  const auto gemm = kernels().gemm;
  if (m * n * k < kThreadedWork) return gemm(m, n, k, a, b, ldb, c, ldc, false);
  if (n > m)
    return parallel_ranges(
        n, kBand, [&](Index first, Index last) { gemm(m, last - first, k, a, b + first, ldb, c + first, ldc, false); });
  parallel_ranges(m, kBand, [&](Index first, Index last) {
    gemm(last - first, n, k, {a.data + first * a.row_step, a.row_step, a.col_step}, b, ldb, c + first * ldc, ldc,
         false);
  });
}

Matrix symmetric_product(const Matrix& a, const Matrix& b, bool triangular) {
  const Index size = a.cols(), depth = a.rows();
  Matrix product(size, size);
  const Index band = size * size * depth < kThreadedWork ? std::max<Index>(size, 1) : kBand;
  parallel_ranges(size, band, [&](Index first, Index last) {
    const Index skip = triangular ? first : 0;
    kernels().gemm(last - first, padded(last), depth - skip, {a[skip] + first, 1, a.ld()}, b[skip], b.ld(),
                   product[first], product.ld(), first == 0);
  });
  product.mirror();
  return product;
}

Matrix sandwich(const Matrix& bread, const Matrix& meat) {
  const Index size = bread.rows();
  Matrix half(size, bread.cols());
  multiply_into(size, half.ld(), size, meat.view(), bread[0], bread.ld(), half[0], half.ld());
  return symmetric_product(bread, half);
}

}  // namespace betahat
