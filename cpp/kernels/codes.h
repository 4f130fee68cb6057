// Whole numbers as codes.
#pragma once

#include <type_traits>

#include "kernels/simd.h"

namespace betahat {
namespace {

// Written without branches, so that the compiler makes vector loops of both.
template <class T, class Read>
BETAHAT_INLINE Offsets offsets_of(Read read, Index count, Index origin, Code* __restrict out) {
  std::uint64_t unfit = 0;
  for (Index i = 0; i < count; ++i) {
    const T value = read(i);
    if constexpr (std::is_floating_point_v<T>) {
      // Adding 1.5 * 2^52 leaves a small whole number in the low bits.
      const double from = static_cast<double>(origin), moved = (value - from) + 0x1.8p52;
      const auto bits = __builtin_bit_cast(std::uint64_t, moved) - __builtin_bit_cast(std::uint64_t, 0x1.8p52);
      const bool known = value == value;
      unfit |= known & ((from + (moved - 0x1.8p52) != value) | ((bits + kFarthestOffset) >> 31 != 0));
      out[i] = known ? static_cast<Code>(bits) : kNoOffset;
    } else {
      const auto wide = static_cast<std::uint64_t>(value), offset = wide - static_cast<std::uint64_t>(origin);
      unfit |= (offset + kFarthestOffset) >> 31 | (std::is_unsigned_v<T> ? wide >> 63 : 0);
      out[i] = static_cast<Code>(offset);
    }
  }
  Code below = INT32_MAX, high = kNoOffset, lowest = 0;
  for (Index i = 0; i < count; ++i) {
    const Code offset = out[i], before = static_cast<Code>(static_cast<Row>(offset) - 1);  // kNoOffset wraps round
    below = before < below ? before : below;
    high = offset > high ? offset : high;
    lowest = offset < lowest ? offset : lowest;
  }
  return {below + (below < INT32_MAX), high, lowest == kNoOffset, unfit == 0};
}

Offsets offsets(const Column& source, Index first, Index count, Index origin, Code* out) {
  const Column column = source;
  return visit(column.type, [&]<class T>(T) {
    const T* values = reinterpret_cast<const T*>(column.data + first * column.stride);
    if (column.stride == sizeof(T)) return offsets_of<T>([=](Index i) { return values[i]; }, count, origin, out);
    return offsets_of<T>([=](Index i) { return element<T>(column, first + i); }, count, origin, out);
  });
}

CodeCheck check_codes(const Code* codes, Index count, Index levels) {
  if (count == 0) return {true, false, false};
  Row highest = static_cast<Row>(codes[0]) + 1, steps = 0;
  Code signs = codes[0];
  for (Index i = 1; i < count; ++i) {
    const Row place = static_cast<Row>(codes[i]) + 1;
    highest = place > highest ? place : highest;
    signs |= codes[i];
    steps |= static_cast<Row>(codes[i]) - static_cast<Row>(codes[i - 1]);
  }
  return {highest <= levels, signs<0, steps> INT32_MAX};
}

std::uint64_t new_pairs(const Code* left, const Code* right, const Flag* used, Index count) {
  std::uint64_t rows = 1;
  Index i = 1;
  for (; i + kCodeLanes <= count; i += kCodeLanes) {
    std::uint64_t flags;
    __builtin_memcpy(&flags, used + i - 1, sizeof flags);
    const unsigned unused = (~flags & 0x0101010101010101u) * 0x0102040810204080u >> 56;  // a bit from each byte
    rows |= std::uint64_t{codes_differ(left + i - 1, left + i) | codes_differ(right + i - 1, right + i) | unused} << i;
  }
  for (; i < count; ++i)
    rows |= static_cast<std::uint64_t>((left[i] != left[i - 1]) | (right[i] != right[i - 1]) | !used[i - 1]) << i;
  return rows;
}

}  // namespace
}  // namespace betahat
