// The vector loops, behind one table of functions for each instruction set.
//
// A "block" holds some rows column by column: entry (i, j) is block[j * stride + i]. Its row count is a
// multiple of kPad. "Rows" are row by row, `ld` apart, and their width is a multiple of kPad.
#pragma once

#include "kernels/lookahead.h"
#include "support/column.h"
#include "support/formulas.h"
#include "support/keys.h"

namespace betahat {

constexpr Index kMostBlockRows = 320, kRunSlack = 32;
constexpr Index kMostPairs = 57;  // one row and whole vectors of others, within 64 bits

struct BlockView {
  double* data;
  Index stride, cols, rows;
  Lookahead* ahead = nullptr;
};

// Which of the input's rows to read: order[0 ... count), or else first ... first + count.
struct RowRange {
  Index first, count;
  const Row* order;
};

// Where `width` of a block's slots come from: one column, or neighbours in a row-major float64 matrix. With no column,
// they have been written already.
struct Strand {
  Column column;
  Index slot, width;
  const double *scale = nullptr, *offset = nullptr;
};

struct Inspection {
  std::uint64_t hash;
  Index kept;
};

// Whole numbers as 32-bit offsets from an origin, where NaN becomes kNoOffset. They `fit` if all are whole and near.
constexpr Code kFarthestOffset = 1 << 30, kNoOffset = INT32_MIN;
struct Offsets {
  Code low, high;
  bool missing, fit;
};

struct CodeCheck {
  bool is_within, has_missing, falls;
};

struct Sifted {
  Index kept, below;
};

// Entry (i, p) is data[i * row_step + p * col_step].
struct Strided {
  const double* data;
  Index row_step, col_step;
};

// An effect's values by level, and a block's rows in it. A null factor is 1.
struct LevelTable {
  const Code* codes;
  const double *factor, *table;
};

// Rows in groups of the largest absorbed effect, each with its levels of the other effects.
constexpr Index kLevelsAhead = 12;
struct GroupedLevels {
  const Index* starts;
  const Code* levels;  // `effects` for each row, and for kLevelsAhead more
  Index effects;
  const double* weights;  // null for equal weights
  const double* inverse_mass;
  const double* values;  // by which each of `levels` is multiplied; null where no other effect has slopes
  bool is_mean_alone;    // whether to leave the row's own v out of y, as for one of the largest effect's slopes
  Index far_entry;       // of a row's levels, one whose table is too large for the nearest cache, or -1
};

// Small regressions, one to a vector lane. Their columns are the constant, the regressors and y. Each array
// holds `lanes` numbers for each entry.
constexpr Index kMostLaneColumns = 24;
struct Lanes {
  Index cols;
  bool intercept, weighted;
  RowVariance variance;
  const double* roundoff;  // one for each column

  // Of the shifted columns: their shifts, cross-products (cols x cols, lower), absolute sums, and the rows.
  alignas(64) double shift[kMostLaneColumns * kPad], gram[kMostLaneColumns * kMostLaneColumns * kPad],
      abs_sum[kMostLaneColumns * kPad], n[kPad];
  // By column: the results, and the combination of the shifted columns that is the residual.
  alignas(64) double coef[kMostLaneColumns * kPad], se[kMostLaneColumns * kPad], residual[kMostLaneColumns * kPad];
  // A lane that is not `sound` needs the careful route of a single fit.
  alignas(64) double resid_norm[kPad], total_norm[kPad], rank[kPad], sound[kPad];
};

// Eight rows of many outcomes, against shared regressors.
struct OutcomeRows {
  const double *rows[kPad], *upcoming[kPad];
  const double* regressors;  // k x 8
  const double* weights;     // k x 8
};

struct Kernels {
  const char* name;
  Index lanes;

  // out[i] = column[row i] * scale - offset
  void (*load)(const Column& column, const RowRange& rows, double scale, double offset, double* out);
  // The same for each strand, of which the first is slot 0. Hashes them, and zeroes slot 0 in the rows that
  // hold a value that is not finite. The padding must be zero.
  Inspection (*load_block)(const Strand* strands, Index count, const RowRange& rows, const BlockView& block);
  void (*fill)(double* out, Index count, double value);
  // out[i] = codes[row i] + offset, or -1 where the code is below `least`.
  void (*load_codes)(const Code* codes, const RowRange& rows, Code least, Code offset, Code* out);
  // out[i] = column[first + i] - origin
  Offsets (*offsets)(const Column& column, Index first, Index count, Index origin, Code* out);
  // Whether each code is -1 or a level, whether any is -1, and whether any is less than the one before.
  CodeCheck (*check_codes)(const Code* codes, Index count, Index levels);
  // A bit for each of up to kMostPairs rows, unless the row before it is used and has the same two codes.
  std::uint64_t (*new_pairs)(const Code* left, const Code* right, const Flag* used, Index count);
  // out[i] = codes[i], or `dropped` where keep[i] is zero.
  void (*mask_codes)(const Code* codes, const double* keep, Index count, Code dropped, Code* out);
  // out(i, j) = block(i, j) * factor[i], and 0 where the factor is. Returns whether the block held infinity.
  bool (*scale_rows)(BlockView block, const double* factor, double* out);
  // The same for a block known to be finite.
  void (*scale_finite_rows)(BlockView block, const double* factor, double* out);
  // Rows from a block, each times its factor if there is one.
  void (*to_rows)(BlockView block, const double* factor, double* out, Index ld);
  // block(i, j) -= the sum over the effects of factor[i] * table[codes[i]][j]
  void (*subtract_levels)(BlockView block, const LevelTable* effects, Index count, Index ld);
  // Lists the rows whose entry in the first column is zero, and returns how many there are.
  Index (*zero_rows)(const double* first_column, Index count, Code* out);
  // out[i] = whether the first column's entry is `nonzero`, or whether it is not.
  void (*mark_rows)(const double* first_column, Index count, bool nonzero, Flag* out);
  // out[i] = sum of coef[j] * block(i, j)
  void (*combine)(BlockView block, const double* coef, double* out);
  // out[i] = z' form z, for row z of the block and a symmetric form
  void (*quadratic)(BlockView block, const double* form, Index ld, double* out);
  // For each column j: sums[j] += its product with the first column, and squares[j] += that with itself. Both are
  // padded.
  void (*add_moments)(BlockView block, double* sums, double* squares);
  double (*dot)(const double* x, const double* y, Index count);

  // Copies the values from `low` to `high` to `out`, which may be `values`. Counts those, and the ones below.
  Sifted (*sift)(const double* values, Index count, double low, double high, double* out);
  // Moves values beyond the bounds onto them, or with `trim` makes them NaN, as it does infinity. Returns the count
  // of those infinite. `values` needs room for whole vectors.
  Index (*clip)(double* values, Index count, double low, double high, bool trim);

  // out[i] = units[i] * stride + steps[periods[i]], or -1 where either code is. Null units are 0, and null steps 0, 1,
  // ...
  void (*place_times)(const Code* units, const Code* periods, const Index* steps, Index stride, Index count,
                      Index* out);
  // Over places first ... last of a time line: the least rise to the next place; and, by row, the row `back` places
  // earlier if it is also that many steps earlier, or else -1.
  Index (*least_step)(const Index* times, const Row* order, Index first, Index last);
  void (*match_times)(const Index* times, const Row* order, Index first, Index last, Index back, Code* out);

  // The lower triangle of out += block' block. Some entries above it are overwritten.
  void (*gram)(BlockView block, double* out, Index ld);
  // c (m x n) += a (m x k) * b (k x n), with n padded. With `lower`, only tiles that touch the lower
  // triangle.
  void (*gemm)(Index m, Index n, Index k, Strided a, const double* b, Index ldb, double* c, Index ldc, bool lower);
  // Lists where each run of one code starts in a block, and then its rows. Returns the runs, or 0 if over `most`.
  Index (*find_runs)(const Code* codes, Index rows, Index most, Code* starts);
  // The same for runs that go on through rows with no level. Run 0 goes on from the `current` code, which is updated.
  // Gives each row its run's number, in an array with kRunSlack to spare. Returns the last number.
  Index (*number_runs)(const Code* codes, Index rows, Code* current, Code* starts, Code* numbers);
  // table[codes[i]] += factor[i] * row i of a finite block, where codes[i] >= 0. The codes cover the padding too.
  void (*sum_by_level)(BlockView block, const double* factor, const Code* codes, double* table, Index ld);
  // table[down[i] * ld + across[i] + shift] += x[i] * y[i], where both codes are >= 0, over at most a block's rows.
  void (*tabulate)(const Code* down, const Code* across, const double* x, const double* y, Index count, double* table,
                   Index ld, Index shift);
  // out[i] += table[codes[i]] * factor[i], over whole vectors.
  void (*add_lookups)(const double* table, const Code* codes, const double* factor, Index rows, double* out);
  // table[codes[i]] += factor[i] * rows[i], where codes[i] >= 0; a null factor is 1.
  void (*scatter)(const double* rows, Index ld, Index width, Index count, const Code* codes, const double* factor,
                  double* table, Index table_ld);
  // out = sum of factor[i] * table[codes[i]]
  void (*gather)(const double* table, Index ld, Index count, const Code* codes, const double* factor, double* out);
  // For rows first ... count at ascending times, writes the sum of the rows in (t - lags - 1, t] for each t
  // in (times[first - 1], times[count - 1]]. A sum that lasts d steps is written once, times sqrt(d).
  // Returns the rows written: at most 2 (count - first) + count.
  Index (*moving_sums)(const double* rows, Index ld, const Index* times, Index first, Index count, Index lags,
                       double* out);
  // For each group, with v a row's sum of x[level] and m the group's weighted mean of v: without `means`,
  // y[level] += w (v - m); without x, y[level] -= w means[g]; without y, means[g] -= m. Their rows are padded.
  void (*group_pass)(const GroupedLevels& groups, Index first, Index last, Index width, const double* x, double* y,
                     double* means);

  // How many sums a window's fit needs: whole vectors.
  Index (*window_sums)(const Lanes& lanes);
  // to = from + a row's terms about `shift`. The row has its weight in place of the constant.
  void (*add_window_row)(const Lanes& lanes, const double* row, const double* shift, const double* from, double* to);
  // out = x + y, over whole vectors.
  void (*add_arrays)(const double* x, const double* y, Index count, double* out);
  // Fits from each lane's shift and its `size` sums. As much room again must follow them.
  void (*solve_windows)(Lanes& lanes, double* sums, Index size);
  // Whole fits. Lane l has counts[l] of the block's rows from firsts[l]. The block is finite for kPad rows more, and
  // holds the weight in place of the constant. `scratch` is aligned, with room in every lane for cols + 1 columns of
  // the longest count and kPad.
  void (*fit_lanes)(Lanes& lanes, const BlockView& block, const Index* firsts, const Index* counts, double* scratch);
  // Over `width` outcomes, a multiple of 16, with v = y - shift. Without `coef`: sums[j] += weights[j] . v, and
  // sums[k] += v . v. With it: sums[j] += weights[j] . (v - regressors' coef)^2.
  void (*outcome_sums)(const OutcomeRows& block, Index k, Index width, const double* shift, const double* coef,
                       double* sums);

  // In double-double: (high, low)[i] = coef[0] + the sum over j >= 1 of coef[j] * block(i, j). With no `low`,
  // rounded; `high` may be one of the block's columns.
  void (*combine_exactly)(BlockView block, const double* coef, double* high, double* low);
  // In double-double: (high, low)[i] += x[i] * y[i * y_step], with y_step 0 or 1.
  void (*add_products)(double* high, double* low, const double* x, const double* y, Index y_step, Index count);
  // In double-double: (sum[0], sum[1]) += sum of x[i] * (high, low)[i].
  void (*exact_dot)(const double* x, const double* high, const double* low, Index count, double* sum);
  // Sets such a pair of sums for each of `count` columns. A null `low` is zero.
  void (*exact_dots)(const double* const* columns, Index count, const double* high, const double* low, Index rows,
                     double* sums);
};

// The build in use: the widest that the CPU runs, unless use_kernels() chose another.
const Kernels& kernels();
std::vector<const Kernels*> supported_kernels();
void use_kernels(const Kernels& chosen);

}  // namespace betahat
