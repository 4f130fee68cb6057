// Matrix products: cross-products with the lanes along the rows, and outer products for wide operands.
#pragma once

#include "kernels/pack.h"

namespace betahat {
namespace {

// sums[r * Cols + c] = lane-wise sum of column r of a times column c of b, over `rows` entries.
template <int Rows, int Cols, bool Diagonal>
BETAHAT_INLINE void dot_tile(const double* a, const double* b, Index stride, Index rows, Vec* sums) {
  for (Index i = 0; i < rows; i += kLanes) {
    Vec right[Cols];
    BETAHAT_UNROLL
    for (int c = 0; c < Cols; ++c) right[c] = get(b + c * stride + i);
    BETAHAT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec left = Diagonal ? right[r % Cols] : get(a + r * stride + i);
      BETAHAT_UNROLL
      for (int c = 0; c < (Diagonal ? r + 1 : Cols); ++c)
        sums[r * Cols + c] = fused(left, right[c], sums[r * Cols + c]);
    }
  }
}

// Calls tile(Count<rows>, Count<cols>, Count<diagonal>, row, col) over a lower triangle. The ragged tiles
// come first, where they are beside full ones and still have enough sums to hide an FMA's latency.
template <class Tile>
BETAHAT_INLINE void over_triangle(Index cols, Tile&& tile) {
  const Index first = cols <= kGramTile + 1 ? cols : (cols - 1) % kGramTile + 1;
  with_count<kGramTile + 1>(first, [&](auto size) { tile(size, size, Count<1>{}, 0, 0); });
  constexpr Count<kGramTile> full;
  for (Index r = first; r < cols; r += kGramTile) {
    with_count<kGramTile>(first, [&](auto size) { tile(full, size, Count<0>{}, r, 0); });
    for (Index c = first; c < r; c += kGramTile) tile(full, full, Count<0>{}, r, c);
    tile(full, full, Count<1>{}, r, r);
  }
}

template <int Rows, int Cols, bool Diagonal>
BETAHAT_INLINE void gram_tile(const BlockView& block, Index row, Index col, double* out, Index ld) {
  fetch(block.ahead, (Diagonal ? Rows * (Rows + 1) / 2 : Rows * Cols) * (block.rows / 16 + 2));
  Vec sums[Rows * Cols] = {};
  dot_tile<Rows, Cols, Diagonal>(block.data + row * block.stride, block.data + col * block.stride, block.stride,
                                 block.rows, sums);
  // The totals come for two rows at a time, with half a vector of each.
  BETAHAT_UNROLL
  for (int r = 0; r < Rows; r += 2) {
    BETAHAT_UNROLL
    for (int c = 0; c < Cols; c += kHalf) {
      if (Diagonal && c > r + 1) continue;
      Vec some[kLanes] = {};
      BETAHAT_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        if (r + lane / kHalf < Rows && c + lane % kHalf < Cols)
          some[lane] = sums[(r + lane / kHalf) * Cols + c + lane % kHalf];
      const Vec totals = lane_sums(some);
      BETAHAT_UNROLL
      for (int i = 0; i < 2; ++i) {
        if (r + i == Rows) continue;
        double* to = out + (row + r + i) * ld + col + c;
        if (c == 0 || c + kHalf <= Cols)  // a tile narrower than that is the first of its row, which is padded
          add_half(to, half_of(totals, i));
        else
          for (int j = 0; c + j < Cols; ++j) to[j] += totals[i * kHalf + j];
      }
    }
  }
}

void narrow_gram(BlockView view, double* out, Index ld) {
  const BlockView block{view.data, view.stride, view.cols, view.rows, view.ahead};
  over_triangle(block.cols,
                [&](auto rows, auto cols, auto diagonal, Index row, Index col) __attribute__((always_inline)) {
                  gram_tile<rows.value, cols.value, diagonal.value>(block, row, col, out, ld);
                });
}

template <int Rows, int Vectors>
__attribute__((noinline)) void outer_tile(Index depth, Strided a, const double* b, Index ldb, double* c, Index ldc) {
  Vec sums[Rows][Vectors] = {};
  BETAHAT_UNROLL
  for (int r = 0; r < Rows; ++r)
    for (int v = 0; v < Vectors * kLanes; v += 8) __builtin_prefetch(c + r * ldc + v, 1);
  for (const double* left = a.data; depth-- > 0; left += a.col_step, b += ldb) {
    Vec right[Vectors];
    BETAHAT_UNROLL
    for (int v = 0; v < Vectors; ++v) right[v] = get(b + v * kLanes);
    BETAHAT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec value = splat(left[r * a.row_step]);
      BETAHAT_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = fused(value, right[v], sums[r][v]);
    }
  }
  BETAHAT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    BETAHAT_UNROLL
    for (int v = 0; v < Vectors; ++v) put(c + r * ldc + v * kLanes, get(c + r * ldc + v * kLanes) + sums[r][v]);
  }
}

constexpr Index kStrip = kGemmVectors * kLanes;

// One strip of b against m rows of a. On the `diagonal`, row i needs only the strip's first i + 1 columns.
void strip_product(Index m, Index width, Index depth, Strided a, const double* b, Index ldb, double* c, Index ldc,
                   bool diagonal, Lookahead* ahead = nullptr) {
  for (Index i = 0, rows; i < m; i += rows) {
    const Index rest = m - i;  // the last two tiles share what is left, so that neither is a sliver
    rows = rest > kGemmRows && rest < 2 * kGemmRows ? (rest + 1) / 2 : least(rest, kGemmRows);
    const Index needed = diagonal ? least(width, i + rows) : width;
    fetch(ahead, rows * needed * depth / 16);
    with_count<kGemmRows>(rows, [&](auto tall) {
      with_count<kGemmVectors>((needed + kLanes - 1) / kLanes, [&](auto wide) {
        outer_tile<tall.value, wide.value>(depth, {a.data + i * a.row_step, a.row_step, a.col_step}, b, ldb,
                                           c + i * ldc, ldc);
      });
    });
  }
}

void gemm(Index m, Index n, Index k, Strided a, const double* b, Index ldb, double* c, Index ldc, bool lower) {
  alignas(64) double strip[kGemmDepth * kStrip];
  const bool copied = m > 4 * kGemmRows && ldb > 2 * kStrip;  // far-apart rows would crowd a few cache sets
  for (Index p = 0; p < k; p += kGemmDepth) {
    const Index depth = least(kGemmDepth, k - p);
    for (Index j = 0; j < n; j += kStrip) {
      const Index width = least(kStrip, n - j), top = lower ? j : 0;
      const double* right = b + p * ldb + j;
      for (Index q = 0; copied && q < depth; ++q)
        for (Index v = 0; v < width; v += kLanes) put(strip + q * kStrip + v, get(right + q * ldb + v));
      strip_product(m - top, width, depth, {a.data + top * a.row_step + p * a.col_step, a.row_step, a.col_step},
                    copied ? strip : right, copied ? kStrip : ldb, c + top * ldc + j, ldc, lower);
    }
  }
}

void wide_gram(BlockView block, double* out, Index ld) {
  alignas(64) double strip[kGemmDepth * padded(kStrip)];
  for (Index p = 0; p < block.rows; p += kGemmDepth) {
    const Index depth = least(kGemmDepth, block.rows - p);
    for (Index j = 0; j < block.cols; j += kStrip) {
      const Index width = least(kStrip, block.cols - j);
      double* top = block.data + j * block.stride + p;
      to_rows({top, block.stride, width, depth}, nullptr, strip, padded(kStrip));
      strip_product(block.cols - j, width, depth, {top, block.stride, 1}, strip, padded(kStrip), out + j * ld + j, ld,
                    true, block.ahead);
    }
  }
}

// Four of the form's rows at a time, and only their entries below the diagonal, which count twice.
void quadratic(BlockView block, const double* form, Index ld, double* out) {
  across<kLanes == 8 ? 4 : 2>(block.rows, [&](auto vectors, Index i) {
    constexpr int kCount = vectors.value;
    const auto entry = [&](Index j, int v) { return get(block.data + j * block.stride + i + v * kLanes); };
    fetch(block.ahead, block.cols * (block.cols + 4) * kCount * kLanes / 32);
    Vec sum[kCount] = {};
    for (Index top = 0; top < block.cols; top += 4)
      with_count<4>(block.cols - top, [&](auto tall) {
        Vec below[tall.value][kCount] = {};
        const auto add = [&](Index j, int first) __attribute__((always_inline)) {
          BETAHAT_UNROLL
          for (int r = first; r < tall.value; ++r) {
            BETAHAT_UNROLL
            for (int v = 0; v < kCount; ++v)
              below[r][v] = fused(splat(form[(top + r) * ld + j]), entry(j, v), below[r][v]);
          }
        };
        for (Index j = 0; j < top; ++j) add(j, 0);
        BETAHAT_UNROLL
        for (int r = 0; r < tall.value; ++r) {
          add(top + r, r + 1);
          BETAHAT_UNROLL
          for (int v = 0; v < kCount; ++v) {
            const Vec z = entry(top + r, v);
            sum[v] = fused(z, fused(splat(form[(top + r) * (ld + 1)]), z, below[r][v] + below[r][v]), sum[v]);
          }
        }
      });
    BETAHAT_UNROLL
    for (int v = 0; v < kCount; ++v) put(out + i + v * kLanes, sum[v]);
  });
}

void gram(BlockView block, double* out, Index ld) {
  (block.cols < kWideGram ? narrow_gram : wide_gram)(block, out, ld);
}

}  // namespace
}  // namespace betahat
