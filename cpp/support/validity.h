#pragma once

#include <bit>

#include "support/buffer.h"

namespace betahat {

static_assert(std::endian::native == std::endian::little);

// Arrow's record of nulls: a bit for each row, from bit `first` on, that is 0 for a null. With no bits there is none.
struct Validity {
  const std::uint8_t* bits;
  Index first;

  template <class Visit>
  void each_null(Index from, Index to, Visit&& visit) const {
    for (Index row = from; bits && row < to; row += 56) {
      const Index count = to - row < 56 ? to - row : 56, bit = first + row;
      std::uint64_t word = 0;
      if (to - row >= 64)
        std::memcpy(&word, bits + bit / 8, 8);
      else
        std::memcpy(&word, bits + bit / 8, (bit % 8 + count + 7) / 8);
      for (word = ~word >> bit % 8 & ((std::uint64_t{1} << count) - 1); word; word &= word - 1)
        visit(row + std::countr_zero(word));
    }
  }
};

}  // namespace betahat
