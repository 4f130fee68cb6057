// Columns as codes, which number their distinct values in ascending order.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "support/keys.h"

namespace betahat {

struct Encoding {
  Buffer<Code> codes;
  Buffer<Index> levels;  // the distinct values, ascending
  bool has_missing = false;
};

// Without hashing. NaN is missing. Gives nothing unless the values are whole and their range is at most a few
// times the rows.
std::optional<Encoding> encode_whole(const Column& column, Index rows);

// Numbers the pairs of levels that occur, which are left * right.levels + right.
Encoding encode_pairs(const Key& left, const Key& right, Index rows);

// Rows of text as Arrow lays them out: row i is bytes offsets[i] ... offsets[i + 1] of `data`.
struct TextChunk {
  Index rows;
  const char* offsets;
  bool large;  // whether they have 64 bits, or 32
  std::string_view data;
  const std::uint8_t* valid;  // a bit for each row, from bit `first_bit` on; null if all are valid
  Index first_bit;
};

struct TextEncoding {
  Buffer<Code> codes;
  std::vector<std::string_view> levels;  // in the order of their bytes
  bool has_missing = false;
};

// A row is missing if it is not valid, or holds nothing but spaces.
TextEncoding encode_text(std::span<const TextChunk> chunks);

}  // namespace betahat
