// What keeps the host's time and RAM small.
#pragma once
#include <c10/core/ScalarType.h>

namespace values {

constexpr size_t kMiB = size_t{1} << 20;

// The largest result that is computed.
constexpr size_t kMostFloats = 1 << 18, kMostFloatsInProduct = 1 << 14;
constexpr size_t kMostRawBytes = 4 * kMiB, kMostIntegerBytes = 32 * kMiB;
constexpr size_t kMostGuessedIntegers = 1 << 18;
constexpr size_t kMostInputBytes = 512 * kMiB;  // for a result with no more elements than the integers that it comes from

// The most that is kept at once.
constexpr size_t kWeightsBudget = 48 * kMiB, kIntegersBudget = 640 * kMiB;

// Quantized weights are bytes, and so is every storage while it is loaded or saved.
inline bool is_raw(c10::ScalarType dtype) { return dtype == c10::kByte || dtype == c10::kChar; }
inline bool may_be_weights(c10::ScalarType dtype) { return is_raw(dtype) || !c10::isIntegralType(dtype, true); }

inline size_t most_elements(c10::ScalarType dtype) {
  if (!c10::isIntegralType(dtype, true)) return kMostFloats;
  return is_raw(dtype) ? kMostRawBytes : kMostIntegerBytes / c10::elementSize(dtype);
}

}  // namespace values
