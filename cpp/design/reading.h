#pragma once

#include "design/design.h"
#include "kernels/lookahead.h"

namespace betahat {

// A lookahead over all that a design's rows hold.
class ReadAhead {
 public:
  ReadAhead(const Design& design, Index block);
  ReadAhead(const ReadAhead&) = delete;

  void add(const Key& key);
  // The rows before `done` are no longer needed, and the next `rows` will be.
  void aim(Index done, Index rows);
  // Null for a design small enough to stay in cache.
  Lookahead* get() { return streams_.empty() ? nullptr : &ahead_; }

 private:
  void add(const Column& column);

  const Design& design_;
  std::vector<Lookahead::Stream> streams_;
  Lookahead ahead_;
  Index row_bytes_ = 0, done_ = 0, bytes_passed_ = 0;
};

// Fetches a block's rows of a table by level all at once, if it is large and they lie scattered. One by one, each would
// wait for memory.
void fetch_levels(const Code* codes, Index count, const double* table, Index levels, Index ld);

}  // namespace betahat
