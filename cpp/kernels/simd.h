// The vector type of the instruction set being compiled, and its block sizes.
//
// Everything that build.cpp includes has internal linkage and uses no standard container: the linker could
// otherwise keep the AVX-512 copy of an inline function for the whole program.
#pragma once

#include <utility>

#include "kernels/kernels.h"
#include "support/counts.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define BETAHAT_INLINE inline __attribute__((always_inline))
#define BETAHAT_UNROLL _Pragma("GCC unroll 32")

namespace betahat {
namespace {

// Tiles are the largest whose sums and operands stay in the 32 or 16 vector registers.
#if defined(__AVX512F__)
constexpr int kLanes = 8, kGramTile = 4, kGemmRows = 8;
#elif defined(__AVX2__)
constexpr int kLanes = 4, kGramTile = 3, kGemmRows = 4;
#else
constexpr int kLanes = 2, kGramTile = 3, kGemmRows = 4;
#endif
constexpr int kGemmVectors = 3;
constexpr Index kGemmDepth = 128;                   // a strip of b this deep takes half of a 48 KB L1 cache
constexpr Index kWideGram = kLanes == 8 ? 72 : 96;  // from here, outer products repay their transposition

typedef double Vec __attribute__((vector_size(kLanes * 8)));
typedef double Unaligned __attribute__((vector_size(kLanes * 8), aligned(8)));
typedef std::uint64_t Bits __attribute__((vector_size(kLanes * 8)));

BETAHAT_INLINE Index least(Index a, Index b) { return a < b ? a : b; }
BETAHAT_INLINE Vec get(const double* from) { return *reinterpret_cast<const Unaligned*>(from); }
BETAHAT_INLINE void put(double* to, Vec value) { *reinterpret_cast<Unaligned*>(to) = value; }
BETAHAT_INLINE Vec splat(double value) { return value - Vec{}; }
BETAHAT_INLINE Vec magnitude(Vec value) { return (Vec)((Bits)value & 0x7fffffffffffffffu); }

BETAHAT_INLINE Vec root(Vec value) {
  for (int lane = 0; lane < kLanes; ++lane) value[lane] = __builtin_sqrt(value[lane]);
  return value;
}

// The first `count` lanes, and zeros; memory past them is not touched.
BETAHAT_INLINE Vec get_first(const double* from, int count) {
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_pd(static_cast<__mmask8>((1u << count) - 1), from);
#elif defined(__AVX2__)
  return _mm256_maskload_pd(from, _mm256_cmpgt_epi64(_mm256_set1_epi64x(count), _mm256_set_epi64x(3, 2, 1, 0)));
#else
  return Vec{from[0], count > 1 ? from[1] : 0};
#endif
}

// Half a vector from each of two places, of which only the first `Entries` are touched.
template <int Entries>
BETAHAT_INLINE Vec get_halves(const double* low, const double* high) {
#if defined(__AVX512F__)
  const auto half = [](const double* from) {
    return Entries == 4 ? _mm256_loadu_pd(from) : _mm256_maskz_loadu_pd((1 << Entries) - 1, from);
  };
  return _mm512_mask_broadcast_f64x4(_mm512_castpd256_pd512(half(low)), 0xf0, half(high));
#elif defined(__AVX2__)
  const auto half = [](const double* from) { return Entries == 2 ? _mm_loadu_pd(from) : _mm_load_sd(from); };
  return _mm256_set_m128d(half(high), half(low));
#else
  return Vec{*low, *high};
#endif
}

// A bit for each lane in which a < b, or a <= b.
template <bool OrEqual>
BETAHAT_INLINE unsigned lanes_below(Vec a, Vec b) {
#if defined(__AVX512F__)
  return _mm512_cmp_pd_mask(a, b, OrEqual ? _CMP_LE_OQ : _CMP_LT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_pd(_mm256_cmp_pd(a, b, OrEqual ? _CMP_LE_OQ : _CMP_LT_OQ));
#else
  const auto holds = OrEqual ? a <= b : a < b;
  return (holds[0] & 1) | (holds[1] & 2);
#endif
}

// A bit for each of eight places in which two arrays of codes differ.
constexpr int kCodeLanes = 8;
BETAHAT_INLINE unsigned codes_differ(const Code* a, const Code* b) {
#if defined(__AVX2__)
  const auto eight = [](const Code* from) { return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)); };
  return _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(eight(a), eight(b)))) ^ 0xff;
#else
  unsigned bits = 0;
  for (int i = 0; i < kCodeLanes; ++i) bits |= unsigned{a[i] != b[i]} << i;
  return bits;
#endif
}

// a * b + c, in one rounding where the CPU can.
BETAHAT_INLINE Vec fused(Vec a, Vec b, Vec c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

// Of blocks of `Step` lanes, the even (or odd) ones of a and b, alternately.
template <int Step, bool Odd, int... Lane>
BETAHAT_INLINE Vec interleave(Vec a, Vec b, std::integer_sequence<int, Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, ((Lane & Step ? kLanes + Lane - Step : Lane) + Odd * Step)...);
#else
  return __builtin_shuffle(a, b, Bits{((Lane & Step ? kLanes + Lane - Step : Lane) + Odd * Step)...});
#endif
}

// With half as many vectors as lanes, each half of them is transposed on its own.
template <int Step = 1, int Size>
BETAHAT_INLINE void transpose(Vec (&block)[Size]) {
  if constexpr (Step < Size) {
    constexpr auto lanes = std::make_integer_sequence<int, kLanes>{};
    BETAHAT_UNROLL
    for (int i = 0; i < Size; ++i) {
      if (i & Step) continue;
      const Vec a = block[i], b = block[i | Step];
      block[i] = interleave<Step, false>(a, b, lanes);
      block[i | Step] = interleave<Step, true>(a, b, lanes);
    }
    transpose<2 * Step>(block);
  }
}

// Calls take(c, vector) with column c < Cols <= kHalf of the rows that row_at(0), row_at(1), ... point to. Loading
// by halves does the transposition's last stage for free.
constexpr int kHalf = kLanes / 2;
template <int Cols, class RowAt, class Take>
BETAHAT_INLINE void by_columns(RowAt&& row_at, Take&& take) {
  Vec block[kHalf];
  BETAHAT_UNROLL
  for (int r = 0; r < kHalf; ++r) block[r] = get_halves<Cols>(row_at(r), row_at(r + kHalf));
  transpose(block);
  BETAHAT_UNROLL
  for (int c = 0; c < Cols; ++c) take(c, block[c]);
}

typedef double Half __attribute__((vector_size(kHalf * 8)));
typedef double UnalignedHalf __attribute__((vector_size(kHalf * 8), aligned(8)));

BETAHAT_INLINE Half half_of(Vec value, bool upper) {
  Half half;
  __builtin_memcpy(&half, reinterpret_cast<const char*>(&value) + upper * sizeof half, sizeof half);
  return half;
}
BETAHAT_INLINE void add_half(double* to, Half value) { *reinterpret_cast<UnalignedHalf*>(to) += value; }
BETAHAT_INLINE Vec splat_halves(double low, double high) {
  return interleave<kHalf, false>(splat(low), splat(high), std::make_integer_sequence<int, kLanes>{});
}

// Lane i of the result is the sum of block[i]'s lanes. With a Size of kHalf, each half is summed on its own.
template <int Size = kLanes, int Step = 1>
BETAHAT_INLINE Vec lane_sums(Vec (&block)[kLanes]) {
  if constexpr (Step < Size) {
    constexpr auto lanes = std::make_integer_sequence<int, kLanes>{};
    BETAHAT_UNROLL
    for (int i = 0; i < Size; i += 2 * Step)
      block[i] = interleave<Step, false>(block[i], block[i + Step], lanes) +
                 interleave<Step, true>(block[i], block[i + Step], lanes);
    return lane_sums<Size, 2 * Step>(block);
  }
  return block[0];
}

BETAHAT_INLINE double total(Vec value) {
  double sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += value[lane];
  return sum;
}

// Calls body(Count<vectors>{}, offset) over a row's width, up to Most vectors at a time.
template <int Most, class Body>
BETAHAT_INLINE void across(Index width, Body&& body) {
  for (Index j = 0; j < width; j += Most * kLanes)
    with_count<Most>((width - j + kLanes - 1) / kLanes, [&](auto vectors) { body(vectors, j); });
}

}  // namespace
}  // namespace betahat
