// A block of rows in cache. Types, strides, the basis, weights and missing rows are settled here, so that
// every sweep sees one layout.
#pragma once

#include <span>

#include "design/basis.h"
#include "design/reading.h"
#include "support/threads.h"

namespace betahat {

// Rows `first` to `last` of a design, counted along `order` if there is one.
struct Slice {
  Index first, last;
  const Row* order = nullptr;
};

class RowBlock {
 public:
  enum Mode {
    kWeighted,  // basis columns, times the root of the weight
    kRaw,       // scaled variables as they are, with 1 in slot 0
  };

  // A factor's dummies: in row i, slot slots[i] holds values[i]. A slot of -1 is none.
  struct Sparse {
    Code* slots;
    const double* values;
    Index first_slot, last_slot;
  };

  // By default it holds as many rows as stay in cache. Only a kRaw block may hold over kMostBlockRows.
  RowBlock(const Design& design, const Basis& basis, const Layout& layout, Mode mode = kWeighted, Index capacity = 0);

  // Loads the slice block by block, and calls body() on each. Rows that are left out hold zeros.
  template <class Body>
  void sweep(Slice slice, Body&& body) {
    for (Index first = slice.first, blocks = 1; first < slice.last; first += capacity_, ++blocks) {
      if (blocks % 16 == 0) checkpoint();
      const Index count = std::min(capacity_, slice.last - first);
      if (!slice.order) reading_.aim(first + count, capacity_);
      load({first, count, slice.order ? slice.order + first : nullptr});
      body();
      if (ahead() && first + count < slice.last) fetch_lines(ahead(), capacity_ * filled_);
    }
  }

  const Layout& layout() const { return layout_; }
  Index capacity() const { return capacity_; }
  Index stride() const { return stride_; }
  Index count() const { return range_.count; }
  Index rows() const { return padded(range_.count); }
  Index row(Index i) const { return range_.order ? range_.order[i] : range_.first + i; }
  double* slot(Index s) { return values_.data() + s * stride_; }
  BlockView view(Index slots) { return {slot(0), stride_, slots, rows(), ahead()}; }
  const double* weights() const { return design_.weights.data ? weights_ : values_.data(); }
  const std::vector<Sparse>& sparse() const { return sparse_; }
  const Inspection& inspection() const { return inspection_; }
  // 32 bits, so that those of all the blocks add exactly, and in any order.
  Index checksum() const { return ((inspection_.hash + row(0)) * (2 * row(0) + 0x9e3779b97f4a7c15u)) >> 32; }
  bool held_infinity() const { return held_infinity_; }

  // The key's codes in this block, with `dropped` for rows that are left out. Valid until the next call.
  const Code* codes(const Key& key, Code dropped) { return codes_in(key, dropped, codes_.data()); }
  // Calls visit(effect, codes, factors, first row in a table by level) for each effect's levels, where the factors are
  // null, and for each of its slopes. A row that is left out has its own level or `dropped`. The arrays are valid until
  // the next call.
  template <class Visit>
  void each_effect(Code dropped, Visit&& visit) {
    for (Index e = 0, slopes = 0; e < std::ssize(design_.effects); ++e) {
      const Code* levels = levels_in(design_.effects[e], dropped, &effect_codes_[e * capacity_]);
      if (design_.has_level(e)) visit(e, levels, static_cast<const double*>(nullptr), layout_.effect_start[e]);
      for (Index a = 0; a < design_.slope_count(e); ++a)
        visit(e, levels, slope(e, a, &slope_values_[slopes++ * capacity_]),
              layout_.effect_start[e] + (a + 1) * design_.effects[e].levels);
    }
  }
  // Marks, among all of the design's rows, which of these are `used` or which are not. The slice must have no order.
  void mark(bool used, Flag* marks) { kernels_.mark_rows(slot(0), count(), used, marks + range_.first); }
  Lookahead* ahead() { return reading_.get(); }
  // Also fetches a key that the sweep will use.
  void read_ahead(const Key& key) { reading_.add(key); }

  // The sum of coef[slot] times each slot. coef[-1] must be zero.
  void combine(const double* coef, double* out);
  // A combination of the variables in double-double, or rounded if `low` is null. The block must hold them unshifted.
  void combine_exactly(const Buffer<double>& coef, double* high, double* low);

 private:
  // A term that is no plain column: a product, or a factor's dummies.
  struct Composed {
    const Term* term;
    Index first_slot;
    const double *scale, *offset;
    const Sparse* sparse;
    Index skipped;  // a factor's levels before its first dummy, if the rest have one each in order; otherwise -1
  };

  void plan_loading();
  const Code* codes_in(const Key& key, Code dropped, Code* out);
  const Code* levels_in(const Key& key, Code none, Code* out);
  const double* slope(Index effect, Index number, double* out);
  std::span<const Code> left_out();
  void weigh_rows();
  void load(RowRange range);
  void load_weights();
  void compose(const Composed& composed);
  void load_value(const Term& term, double scale, double offset, double* out);
  void load_dummies(const Composed& composed, Code first_slot, Code* out);
  void subtract_effects_exactly(Index s);
  void derive();

  const Design& design_;
  const Basis& basis_;
  const Layout& layout_;
  const Kernels& kernels_;
  const Mode mode_;
  Index filled_, capacity_, stride_;
  ReadAhead reading_;
  RowRange range_{};
  Buffer<double> values_;  // the dense slots, the sparse terms' values, then the four columns below
  double *weights_, *high_, *low_, *spare_;
  Buffer<Code> codes_, effect_codes_, left_out_;
  Buffer<double> slope_values_;
  std::vector<LevelTable> tables_;
  Buffer<double> zeros_;
  Buffer<double> remainders_;  // the derived columns less their effects, until the other slots have lost theirs
  std::vector<Sparse> sparse_;
  Buffer<double> by_slot_;  // a combination's coefficients
  std::vector<Strand> strands_;
  std::vector<Composed> composed_;
  Inspection inspection_{};
  bool held_infinity_ = false;
};

}  // namespace betahat
