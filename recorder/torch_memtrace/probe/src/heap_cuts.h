// Finds all the references that must be cut to free a block, where a walk's path is only the first that it came upon.
//
// It climbs from the block's tensors along every reference that the walk met. An object with more references than
// were met has a holder that the walk did not reach, so the answer is safe however early the walk stopped.
#pragma once
#include "paths.h"
#include "usage.h"

namespace memtrace::heap {

constexpr int64_t kLeastEntries = 4;  // fewer are the parts of one result

class Cuts {
 public:
  Cuts(Walk& walk, Paths& paths);

  // The nearest variables and attributes, or else entries of lists and dicts.
  std::vector<Keeper> variables_of(uint32_t claim);
  // The collections of at least that many entries, and the variables that reach the block through none.
  std::vector<Keeper> collections_of(uint32_t claim, int64_t entries);

 private:
  template <class Cut>
  std::vector<Keeper> climb(uint32_t claim, Cut cut);
  bool is_held_in_cpp(uint32_t claim) const;

  Walk& walk_;
  Paths& paths_;
};

}  // namespace memtrace::heap
