// Computing on the CPU, unseen by the job.
#pragma once
#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "calls.h"
#include "observer.h"

namespace values {

// While it lives, this thread's ops bypass autograd, autocast, Python's modes, profilers and the probe, and do not warn.
class Unobserved : c10::WarningHandler {
 public:
  Unobserved() { simgpu_set_computing(true); }
  ~Unobserved() override { simgpu_set_computing(false); }

 private:
  void process(const c10::Warning&) override {}

  c10::impl::ForceDispatchKeyGuard keys_{c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
                                         c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset};
  c10::AutoGradMode no_gradients_{false};
  at::DisableRecordFunctionGuard no_callbacks_;
  c10::WarningUtils::WarningHandlerGuard no_warnings_{this};
};

// A CPU tensor with the dtype, sizes and strides of `like`.
at::Tensor view_of(c10::Storage storage, const at::Tensor& like, int64_t offset);

// Zeros that take no RAM until they are written.
c10::Storage zeroed_storage(size_t bytes);

// Zeros the job's memory without touching its whole pages. Those of a file keep their contents.
void discard(sim::Buffer buffer);

}  // namespace values
