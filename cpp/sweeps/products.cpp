#include "sweeps/products.h"

namespace betahat {

void CrossProducts::add(Index width, const double* factor, bool expendable, double* out) {
  BlockView dense = block_.view(width);
  if (!block_.sparse().empty()) add_sparse(dense, factor, out);
  if (factor) {
    if (!expendable && scaled_.empty()) scaled_ = Buffer<double>(block_.layout().dense * block_.stride());
    double* target = expendable ? dense.data : scaled_.data();
    kernels().scale_finite_rows(dense, factor, target);
    dense.data = target;
  }
  if (width) kernels().gram(dense, out, block_.layout().ld());
}

// A dummy's products with the dense slots are sums by level, and those with another dummy a cross-tabulation.
void CrossProducts::add_sparse(BlockView dense, const double* factor, double* out) {
  const Index ld = block_.layout().ld();
  const auto& sparse = block_.sparse();
  if (factor && values_.empty()) values_ = Buffer<double>(block_.capacity());
  for (std::size_t f = 0; f < sparse.size(); ++f) {
    const Code* slots = sparse[f].slots;
    const double *values = sparse[f].values, *weighted = factor ? values_.data() : values;
    for (Index i = 0; factor && i < dense.rows; ++i) values_[i] = values[i] * factor[i] * factor[i];
    kernels().sum_by_level(dense, weighted, slots, out, ld);
    // A plain dummy's squared length is its product with the constant, which has just been summed.
    const bool plain = values == block_.slot(0) && dense.cols > 0;
    for (std::size_t g = 0; g < f + !plain; ++g) {
      fetch(dense.ahead, 2 * dense.rows);
      kernels().tabulate(slots, sparse[g].slots, weighted, sparse[g].values, block_.count(), out, ld, 0);
    }
  }
}

void CrossProducts::finish(Index width, double* out) const {
  const Layout& layout = block_.layout();
  for (const RowBlock::Sparse& factor : block_.sparse())
    for (Index s = factor.first_slot; factor.values == block_.slot(0) && width > 0 && s < factor.last_slot; ++s)
      out[s * layout.ld() + s] = out[s * layout.ld()];
}

Combiner::Combiner(RowBlock& block, const double* coef_by_column)
    : block_(block), coef_(Buffer<double>::zeros(block.layout().size + 1)), values_(block.capacity()) {
  const Buffer<Index>& slots = block.layout().column_slot;
  for (Index c = 0; c < slots.size(); ++c)
    if (slots[c] >= 0) coef_[slots[c] + 1] = coef_by_column[c];
}

double* Combiner::evaluate() {
  block_.combine(coef_.data() + 1, values_.data());
  return values_.data();
}

Quadratic::Quadratic(RowBlock& block, const Matrix& form_by_slot, Index width)
    : block_(block), form_(form_by_slot), width_(width), values_(block.capacity()) {}

double* Quadratic::evaluate() {
  double* out = values_.data();
  kernels().quadratic(block_.view(width_), form_[0], form_.ld(), out);
  for (const RowBlock::Sparse& factor : block_.sparse())
    for (Index i = 0; i < block_.count(); ++i) {
      if (factor.slots[i] < 0) continue;
      const double* row = form_[factor.slots[i]];
      double sum = 0;
      for (Index j = 0; j < width_; ++j) sum += 2 * row[j] * block_.slot(j)[i];
      for (const RowBlock::Sparse& other : block_.sparse())
        if (other.slots[i] >= 0) sum += row[other.slots[i]] * other.values[i];
      out[i] += sum * factor.values[i];
    }
  return out;
}

Index dense_width(const Layout& layout, const std::vector<Index>& columns) {
  Index width = 0;
  for (Index c : columns)
    if (layout.column_slot[c] < layout.dense) width = std::max(width, layout.column_slot[c] + 1);
  return width;
}

Matrix spread_to_slots(const Layout& layout, const std::vector<Index>& columns, const Matrix& by_column) {
  Matrix by_slot(layout.size, layout.size);
  for (Index i = 0; i < by_column.rows(); ++i)
    for (Index j = 0; j < by_column.rows(); ++j)
      by_slot[layout.column_slot[columns[i]]][layout.column_slot[columns[j]]] = by_column[i][j];
  return by_slot;
}

Matrix select_columns(const Layout& layout, const std::vector<Index>& columns, const double* by_slot) {
  const Index size = std::ssize(columns), ld = layout.ld();
  Matrix selected(size, size);
  for (Index i = 0; i < size; ++i) {
    const Index a = layout.column_slot[columns[i]];
    for (Index j = 0; j <= i; ++j) {
      const Index b = layout.column_slot[columns[j]];
      selected[i][j] = by_slot[std::max(a, b) * ld + std::min(a, b)];
    }
  }
  selected.mirror();
  return selected;
}

}  // namespace betahat
