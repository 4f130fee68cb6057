#include "design/row_block.h"

#include <cmath>

#include "support/double_double.h"

namespace betahat {
namespace {

// About 22 KB, half of an L1 cache, but never so few rows that a tile's final sums outweigh its loop.
Index block_rows(Index slots, Index rows) {
  return std::min(padded(std::max<Index>(rows, 1)), std::clamp<Index>(2816 / slots / 32 * 32, 128, kMostBlockRows));
}

Index filled_slots(const Design& design, const Layout& layout) {
  Index slots = layout.dense;
  for (const Term& term : design.terms) slots += Layout::is_sparse(design, term) && term.first.data;
  return slots;
}

bool is_plain(const Term& term) { return !term.is_factor() && !term.second.data && term.first_centre == 0; }

// Whether the column is the strand's next neighbour in a row-major matrix.
bool goes_on(const Strand& strand, const Column& column) {
  return strand.column.type == Type::f64 && column.type == Type::f64 && column.stride == strand.column.stride &&
         column.data == strand.column.data + 8 * strand.width;
}

// How many levels come before the first dummy, if the rest have one each in order; otherwise -1.
Index skipped_levels(const Term& term) {
  const Index skipped = term.factor.levels - term.width;
  for (Index level = 0; level < term.factor.levels; ++level)
    if (term.dummy_of_level[level] != std::max<Index>(level - skipped, -1)) return -1;
  return skipped;
}

}  // namespace

RowBlock::RowBlock(const Design& design, const Basis& basis, const Layout& layout, Mode mode, Index capacity)
    : design_(design),
      basis_(basis),
      layout_(layout),
      kernels_(kernels()),
      mode_(mode),
      filled_(filled_slots(design, layout)),
      capacity_(capacity ? padded(capacity) : block_rows(filled_, design.rows)),
      stride_(capacity_ | kPad),  // an odd number of cache lines, so that the columns fall in different sets
      reading_(design, capacity_) {
  const Index factors =
      std::ranges::count_if(design.terms, [&](auto& term) { return Layout::is_sparse(design, term); });
  values_ = Buffer<double>((filled_ + 4) * stride_);
  weights_ = slot(filled_);
  high_ = slot(filled_ + 1);
  low_ = slot(filled_ + 2);
  spare_ = slot(filled_ + 3);
  codes_ = Buffer<Code>((factors + 1) * capacity_);
  Index slopes = 0;
  for (Index e = 0; e < std::ssize(design.effects); ++e) slopes += design.slope_count(e);
  effect_codes_ = Buffer<Code>(std::ssize(design.effects) * capacity_);
  slope_values_ = Buffer<double>(slopes * capacity_);
  if (mode == kRaw || !basis.derived.empty()) zeros_ = Buffer<double>::zeros(basis.variables());
  if (basis.effects && !basis.derived.empty()) remainders_ = Buffer<double>(std::ssize(basis.derived) * capacity_);
  sparse_.reserve(factors);
  plan_loading();
}

void RowBlock::plan_loading() {
  strands_.reserve(design_.terms.size() + 1);
  strands_.push_back({{}, 0, 1});
  const double *scale = basis_.scale.data(), *offset = zeros_.empty() ? basis_.offset.data() : zeros_.data();
  Index v = 1, last_plain = -1, next_valued = layout_.dense;
  for (const Term& term : design_.terms) {
    if (term.width == 0) continue;
    const Index first_slot = layout_.variable_slot[v];
    const bool is_sparse = Layout::is_sparse(design_, term);
    if (is_sparse) {
      Code* slots = &codes_[(std::ssize(sparse_) + 1) * capacity_];
      if (term.first.data) strands_.push_back({{}, next_valued, 1});
      sparse_.push_back({slots, slot(term.first.data ? next_valued++ : 0), first_slot, first_slot + term.width});
    }
    if (!is_plain(term)) {
      composed_.push_back({&term, first_slot, scale + v, offset + v, is_sparse ? &sparse_.back() : nullptr,
                           term.is_factor() ? skipped_levels(term) : 0});
      if (!is_sparse) strands_.push_back({{}, first_slot, term.width});
    } else if (last_plain == v - 1 && goes_on(strands_.back(), term.first)) {
      ++strands_.back().width;
    } else {
      strands_.push_back({term.first, first_slot, 1, scale + v, offset + v});
    }
    if (is_plain(term)) last_plain = v;
    v += term.width;
  }
}

void RowBlock::load(RowRange range) {
  range_ = range;
  for (Index s = 0; count() < rows() && s < filled_; ++s) std::fill_n(slot(s) + rows() - kPad, kPad, 0.0);
  for (Index s = layout_.loaded; s < layout_.dense; ++s) kernels_.fill(slot(s), rows(), 0);
  load_weights();
  for (const Composed& each : composed_) compose(each);
  inspection_ = kernels_.load_block(strands_.data(), std::ssize(strands_), range_, view(filled_));
  if (mode_ == kWeighted) {
    if (!basis_.derived.empty()) derive();
    if (const Index ld = padded(layout_.dense); basis_.effects) {
      tables_.clear();
      each_effect(0, [&](Index e, const Code* levels, const double* factors, Index start) {
        tables_.push_back({levels, factors, basis_.effects->data() + start * ld});
        fetch_levels(levels, count(), tables_.back().table, design_.effects[e].levels, ld);
      });
      kernels_.subtract_levels(view(layout_.dense), tables_.data(), std::ssize(tables_), ld);
    }
    for (Index d = 0; d * capacity_ < remainders_.size(); ++d)
      std::copy_n(&remainders_[d * capacity_], rows(), slot(layout_.column_slot[basis_.derived[d].column]));
  }
  weigh_rows();
}

std::span<const Code> RowBlock::left_out() {
  if (inspection_.kept == count()) return {};
  if (left_out_.empty()) left_out_ = Buffer<Code>(capacity_);
  return {left_out_.data(), static_cast<std::size_t>(kernels_.zero_rows(slot(0), count(), left_out_.data()))};
}

// Multiplies each row by the root of its weight, and clears those that are left out.
void RowBlock::weigh_rows() {
  double* root = slot(0);
  held_infinity_ = false;
  // Effects and derived columns write to the padding too, which then needs clearing like the rest.
  const bool is_padding_clear = count() == rows() || (!basis_.effects && basis_.derived.empty());
  if (!design_.weights.data && 8 * (count() - inspection_.kept) <= count() && is_padding_clear) {
    for (const Code i : left_out())
      for (Index s = 1; s < filled_; ++s) held_infinity_ |= std::isinf(std::exchange(slot(s)[i], 0));
    return;
  }
  bool infinite_weight = false;
  if (design_.weights.data) {
    if (inspection_.kept < count())
      infinite_weight = std::find(weights_, weights_ + count(), INFINITY) < weights_ + count();
    for (Index i = 0, n = rows(); i < n; ++i) weights_[i] = root[i] != 0 ? weights_[i] : 0;
    for (Index i = 0, n = mode_ == kRaw ? rows() : 0; i < n; ++i) root[i] = root[i] != 0;
  }
  held_infinity_ = kernels_.scale_rows({slot(1), stride_, filled_ - 1, rows(), ahead()}, root, slot(1));
  held_infinity_ |= infinite_weight;
}

void RowBlock::load_weights() {
  double* root = slot(0);
  const Index n = count();
  if (design_.mask)
    kernels_.load({reinterpret_cast<const char*>(design_.mask), 1, Type::u8}, range_, 1, 0, root);
  else
    kernels_.fill(root, n, 1);
  if (!design_.weights.data) return;
  kernels_.load(design_.weights, range_, basis_.weight_scale, 0, weights_);
  std::fill(weights_ + n, weights_ + rows(), 0.0);
  for (Index i = 0; i < n; ++i) root[i] *= std::sqrt(weights_[i]);
}

void RowBlock::load_value(const Term& term, double scale, double offset, double* out) {
  if (!term.second.data && term.first_centre == 0) return kernels_.load(term.first, range_, scale, offset, out);
  kernels_.load(term.first, range_, scale, term.first_centre * scale, out);
  if (term.second.data)
    kernels_.load(term.second, range_, 1, term.second_centre, low_);
  else
    std::fill_n(low_, count(), 1.0);
  for (Index i = 0, n = count(); i < n; ++i) out[i] = out[i] * low_[i] - offset;
}

void RowBlock::load_dummies(const Composed& composed, Code first_slot, Code* out) {
  const Term& term = *composed.term;
  const Code skipped = static_cast<Code>(composed.skipped), *dummies = term.dummy_of_level;
  kernels_.load_codes(term.factor.codes, range_, std::max(skipped, 0), skipped < 0 ? 0 : first_slot - skipped, out);
  for (Index i = 0, n = skipped < 0 ? count() : 0; i < n; ++i) {
    const Code dummy = dummies[std::max(out[i], 0)];
    out[i] = (first_slot + dummy) | ((out[i] | dummy) >> 31);
  }
  std::fill(out + count(), out + rows(), -1);
}

void RowBlock::compose(const Composed& composed) {
  const Term& term = *composed.term;
  if (!term.is_factor()) return load_value(term, *composed.scale, *composed.offset, slot(composed.first_slot));
  if (const Sparse* factor = composed.sparse) {
    load_dummies(composed, static_cast<Code>(composed.first_slot), factor->slots);
    if (term.first.data) load_value(term, *composed.scale, 0, const_cast<double*>(factor->values));
    return;
  }
  const Code* dummies = codes_.data();
  load_dummies(composed, 0, codes_.data());
  if (term.first.data)
    load_value(term, *composed.scale, 0, high_);
  else
    std::fill_n(high_, count(), 1.0);
  for (Code j = 0; j < term.width; ++j) {
    double* out = slot(composed.first_slot + j);
    for (Index i = 0, n = count(); i < n; ++i) out[i] = high_[i] * (dummies[i] == j);
  }
}

void RowBlock::combine_exactly(const Buffer<double>& coef, double* high, double* low) {
  const Index n = rows();
  if (by_slot_.empty()) by_slot_ = Buffer<double>::zeros(layout_.size + 1);
  double* by_slot = by_slot_.data() + 1;
  for (Index v = 0; v < basis_.variables(); ++v) by_slot[layout_.variable_slot[v]] = v < coef.size() ? coef[v] : 0;
  if (sparse_.empty()) return kernels_.combine_exactly(view(layout_.loaded), by_slot, high, low);

  double* rest = low ? low : low_;
  const double one = 1;
  kernels_.combine_exactly(view(layout_.loaded), by_slot, high, rest);
  for (const Sparse& factor : sparse_) {
    const bool valued = factor.values != slot(0);
    for (Index i = 0; i < n; ++i) spare_[i] = by_slot[factor.slots[i]];
    kernels_.add_products(high, rest, spare_, valued ? factor.values : &one, valued, n);
  }
  for (Index i = 0; !low && i < n; ++i) high[i] += rest[i];
}

// Before the column is rounded: effects far larger than what they leave would otherwise cost its digits.
void RowBlock::subtract_effects_exactly(Index s) {
  const Index n = rows(), ld = padded(layout_.dense);
  each_effect(0, [&](Index, const Code* levels, const double* factors, Index start) {
    const double* table = basis_.effects->data() + start * ld + s;
    for (Index i = 0; i < n; ++i) {
      const Exact<double> difference = two_sum(high_[i], -table[levels[i] * ld] * (factors ? factors[i] : 1));
      high_[i] = difference.high;
      low_[i] += difference.low;
    }
  });
}

const Code* RowBlock::levels_in(const Key& key, Code none, Code* out) {
  const bool can_stay = key.is_complete && !range_.order && count() == rows();
  return can_stay ? key.codes + range_.first : codes_in(key, none, out);
}

const double* RowBlock::slope(Index effect, Index number, double* out) {
  const double* column = (*basis_.slopes)[effect].column(number);
  if (!range_.order && count() == rows()) return column + range_.first;
  kernels_.load({reinterpret_cast<const char*>(column), 8, Type::f64}, range_, 1, 0, out);
  std::fill(out + count(), out + rows(), 0.0);
  return out;
}

void RowBlock::derive() {
  const Index n = rows();
  for (Index d = 0; d < std::ssize(basis_.derived); ++d) {
    const Index s = layout_.column_slot[basis_.derived[d].column];
    if (!basis_.effects) {
      combine_exactly(basis_.derived[d].coef, slot(s), nullptr);
      continue;
    }
    combine_exactly(basis_.derived[d].coef, high_, low_);
    subtract_effects_exactly(s);
    for (Index i = 0; i < n; ++i) remainders_[d * capacity_ + i] = high_[i] + low_[i];
  }
  for (Index v = 1; v < basis_.variables(); ++v) {
    const double offset = basis_.offset[v];
    if (offset == 0 || basis_.find(v)) continue;
    double* out = slot(layout_.variable_slot[v]);
    kernels_.load({reinterpret_cast<const char*>(out), 8, Type::f64}, {0, n, nullptr}, 1, offset, out);
  }
}

const Code* RowBlock::codes_in(const Key& key, Code dropped, Code* out) {
  const RowRange range = range_;
  if (!range.order && inspection_.kept == rows()) return key.codes + range.first;
  if (range.order) kernels_.load_codes(key.codes, range, 0, 0, out);
  kernels_.mask_codes(range.order ? out : key.codes + range.first, slot(0), range.count, dropped, out);
  std::fill(out + count(), out + rows(), dropped);
  return out;
}

void RowBlock::combine(const double* coef, double* out) {
  kernels_.combine(view(layout_.dense), coef, out);
  for (const Sparse& factor : sparse_) kernels_.add_lookups(coef, factor.slots, factor.values, rows(), out);
}

}  // namespace betahat
