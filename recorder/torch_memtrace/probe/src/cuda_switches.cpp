// After a device guard, torch leaves the guard's device current in CUDA rather than create a context on the
// one it returns to, and only remembers that one. Two of its functions forget it before they call CUDA.
#include <c10/cuda/CUDAFunctions.h>

#include "cuda_calls.h"

namespace memtrace {
namespace {

template <class Real, class... Arguments>
MEMTRACE_APART auto switch_to_new_device(Real real, Arguments... arguments) {
  DeviceBeforeSwitch remembered;
  return real(arguments...);
}

template <class Real, class... Others>
auto switch_device(Real real, c10::DeviceIndex device, Others... others) {
  if (context_is_known(device) || !g_recording.load(std::memory_order_relaxed)) return real(device, others...);
  return switch_to_new_device(real, device, others...);
}

}  // namespace

Coverage watch_device_switches() {
  using SetDevice = decltype(c10::cuda::SetDevice);
  bool can_be_forced = std::is_same_v<SetDevice, cudaError_t(c10::DeviceIndex, bool)>;  // from torch 2.8 on
  Coverage setting = redirect<SetDevice>(kCudaCallers, can_be_forced ? "_ZN3c104cuda9SetDeviceEab" : "_ZN3c104cuda9SetDeviceEa",
                                         [](auto... arguments) { return switch_device(arguments...); });
  Coverage exchanging = redirect<decltype(c10::cuda::ExchangeDevice)>(kCudaCallers, "_ZN3c104cuda14ExchangeDeviceEa",
                                                                      [](auto... arguments) { return switch_device(arguments...); });
  return setting == exchanging ? setting : Coverage::Partial;
}

}  // namespace memtrace
