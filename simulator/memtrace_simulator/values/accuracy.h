// How far values can be trusted.
#pragma once
#include <algorithm>

namespace values {

enum class Origin {
  Computed,
  Balanced,  // guessed, but distributed as real values would be: random numbers, and evenly spread choices
  Arbitrary,
};

struct Accuracy {
  Origin origin = Origin::Computed;
  double times_larger = 0;  // what a count could be multiplied by in a real run; 0 if nothing is known

  void include(Accuracy other) {
    origin = std::max(origin, other.origin);
    times_larger = std::max(times_larger, other.times_larger);
  }
};

}  // namespace values
