// Columns as codes, which number their distinct values in ascending order.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "support/keys.h"
#include "support/validity.h"

namespace betahat {

struct Encoding {
  Buffer<Code> codes;
  Buffer<Index> levels;  // the distinct values, ascending
  bool has_missing = false;
  bool is_sorted = false;  // whether the codes are known never to fall
};

// Without hashing. NaN is missing. Gives nothing unless the values are whole and their range is at most a few
// times the rows.
std::optional<Encoding> encode_whole(const Column& column, Index rows);

// Any numbers, by hashing. Each level is given as a row that has it. NaN is missing, and so in `dates` is NumPy's NaT.
Encoding encode_numbers(const Column& column, Index rows, bool dates);

// Numbers the pairs of levels that occur, which are left * right.levels + right.
Encoding encode_pairs(const Key& left, const Key& right, Index rows);

// Rows of text as Arrow lays them out. With an index of 4 or 8 bytes a row, row i is bytes index[i] ... index[i + 1] of
// the one buffer. With 16, the index has "views": a length, and then the text if it fits or else where it lies.
struct TextChunk {
  Index start, rows;  // each chunk starts where the last ends
  const char* index;
  Index index_bytes;
  std::vector<std::string_view> buffers;
  Validity valid;
};

struct TextEncoding {
  Buffer<Code> codes;
  std::vector<std::string_view> levels;  // in the order of their bytes
  bool has_missing = false;
};

// A row is missing if it is not valid, or holds nothing but spaces.
TextEncoding encode_text(std::span<const TextChunk> chunks);
TextEncoding encode_text(std::span<const std::string_view> texts);

}  // namespace betahat
