#pragma once

#include "kernels/kernels.h"
#include "support/buffer.h"

namespace betahat {

// Row-major, with each row padded by zeros to whole vectors.
class Matrix {
 public:
  Matrix() = default;
  Matrix(Index rows, Index cols) : rows_(rows), cols_(cols), data_(Buffer<double>::zeros(rows * padded(cols))) {}

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index ld() const { return padded(cols_); }
  Index size() const { return data_.size(); }
  double* operator[](Index row) { return data_.data() + row * ld(); }
  const double* operator[](Index row) const { return data_.data() + row * ld(); }
  Strided view() const { return {data_.data(), ld(), 1}; }
  Strided transposed() const { return {data_.data(), 1, ld()}; }

  void scale(double factor) {
    for (double& value : data_) value *= factor;
  }
  void add(const Matrix& other, double factor) {
    for (Index i = 0; i < size(); ++i) data_[i] += factor * other.data_[i];
  }
  // Copies the lower triangle over the upper.
  void mirror();

 private:
  Index rows_ = 0, cols_ = 0;
  Buffer<double> data_;
};

// c (m x n) += a (m x k) * b (k x n), on all threads where it is large.
void multiply_into(Index m, Index n, Index k, Strided a, const double* b, Index ldb, double* c, Index ldc);

// a' b, for a product known to be symmetric. With `triangular`, a and b are lower triangular.
Matrix symmetric_product(const Matrix& a, const Matrix& b, bool triangular = false);

// bread' * meat * bread, for a symmetric meat.
Matrix sandwich(const Matrix& bread, const Matrix& meat);

}  // namespace betahat
