// Redirects torch's calls to CUDA, NCCL and cuBLAS that take memory and leave no allocator event.
//
// No supported hook tells when a context is created. CUPTI could, but it has one subscriber, and holding
// that place leaves torch.profiler without GPU events.
#include <utility>

#include "cuda_contexts.h"
#include "hooks.h"
#include "ledger.h"
#include "slots.h"

namespace memtrace {
namespace {

constexpr int64_t kPageBytes = 2 << 20;
using Word = uintptr_t;

// Any runtime call can create the current device's context. These are the ones that torch may make first.
// Their arguments are at most six integers or pointers, which travel in registers on x86-64 and Arm alike.
constexpr const char* kImplicit[] = {
    "cudaMalloc", "cudaFree", "cudaMemGetInfo", "cudaDeviceSynchronize", "cudaHostRegister", "cudaMemcpy",
    "cudaMemcpyAsync", "cudaMemsetAsync", "cudaPointerGetAttributes", "cudaStreamIsCapturing",
    "cudaStreamGetCaptureInfo", "cudaStreamCreateWithPriority", "cudaStreamCreateWithFlags", "cudaStreamSynchronize",
    "cudaStreamQuery", "cudaStreamWaitEvent", "cudaEventCreateWithFlags", "cudaEventRecord",
    "cudaEventRecordWithFlags", "cudaDeviceGetStreamPriorityRange", "cudaThreadExchangeStreamCaptureMode",
    "cudaMemcpyPeerAsync", "cudaStreamBeginCapture",
};
constexpr const char* kCommunicator[] = {"ncclCommSplit", "ncclCommInitRankScalable", "ncclCommDestroy", "ncclCommAbort"};
constexpr const char* kLibrary[] = {"cublasCreate_v2", "cudnnCreate"};

using SixWords = int(Word, Word, Word, Word, Word, Word);

bool redirect_in_torch(const char* function, void* hook, void** original) {
  return redirect_slots({"libc10_cuda.so", "libtorch_cuda.so", "libtorch_python.so"}, function, hook, original);
}

template <class Hook>
bool install(const char* function) {
  return redirect_in_torch(function, reinterpret_cast<void*>(Hook::call), reinterpret_cast<void**>(&Hook::real));
}

template <size_t Index>
struct Implicit {
  static inline SixWords* real;
  static inline std::atomic<int> misses;

  static int call(Word a, Word b, Word c, Word d, Word e, Word f) {
    Thread& thread = this_thread();
    if (thread.device_is_known || !g_recording.load(std::memory_order_relaxed)) return real(a, b, c, d, e, f);
    int device = current_device();
    if ((thread.device_is_known = context_is_known(device))) return real(a, b, c, d, e, f);
    ContextWatch watch(kImplicit[Index], device, misses);
    int status = real(a, b, c, d, e, f);
    watch.finish(Index == 0 && status == 0 ? (b + kPageBytes - 1) / kPageBytes * kPageBytes : 0);
    return status;
  }
};

constexpr char kSetDevice[] = "cudaSetDevice", kEnablePeerAccess[] = "cudaDeviceEnablePeerAccess";

// Functions whose first argument is a device that they need a context on.
template <const char* Function>
struct Explicit {
  static inline int (*real)(int, unsigned);
  static inline std::atomic<int> misses;

  static int call(int device, unsigned flags) {
    this_thread().device_is_known = false;
    if (context_is_known(device) || !g_recording.load(std::memory_order_relaxed)) return real(device, flags);
    ContextWatch watch(Function, device, misses);
    int status = real(device, flags);
    watch.finish();
    return status;
  }
};

// After a device guard, torch leaves the guard's device current in CUDA rather than create a context on the
// one it returns to, and only remembers that one. These two functions forget it before they call CUDA.
constexpr char kTorchSetDevice[] = "_ZN3c104cuda9SetDeviceEab", kTorchExchangeDevice[] = "_ZN3c104cuda14ExchangeDeviceEa";

template <const char* Function>
struct TorchSwitch {
  static inline int (*real)(int8_t, Word);
  static int call(int8_t device, Word force) {
    if (context_is_known(device) || !g_recording.load(std::memory_order_relaxed)) return real(device, force);
    DeviceBeforeSwitch remembered;
    return real(device, force);
  }
};

template <class Call>
int measured(const char* kind, const char* function, Call call) {
  if (!g_recording) return call();  // handles are also destroyed at exit, when CUDA may be gone
  int status;
  measure_outside(kind, function, current_device(), [&] { status = call(); });
  return status;
}

template <const auto& Functions, size_t Index>
struct Measured {
  static inline SixWords* real;
  static int call(Word a, Word b, Word c, Word d, Word e, Word f) {
    const char* kind = Functions[Index][0] == 'n' ? "communicator" : "library";
    return measured(kind, Functions[Index], [&] { return real(a, b, c, d, e, f); });
  }
};

struct NcclId { char bytes[128]; };
constexpr char kInitRank[] = "ncclCommInitRank", kInitRankConfig[] = "ncclCommInitRankConfig";

template <const char* Function>
struct InitRank {
  static inline int (*real)(void*, int, NcclId, int, void*);
  static int call(void* communicator, int size, NcclId id, int rank, void* config) {
    return measured("communicator", Function, [&] { return real(communicator, size, id, rank, config); });
  }
};

// DataParallel makes a communicator on every GPU in one call.
struct InitAll {
  static inline int (*real)(void*, int, const int*);
  static int call(void* communicators, int count, const int* devices) {
    int status;
    std::function<void(int)> measure_from = [&](int index) {
      if (index >= count) return void(status = real(communicators, count, devices));
      measure_outside("communicator", "ncclCommInitAll", devices ? devices[index] : index, [&] { measure_from(index + 1); });
    };
    measure_from(0);
    return status;
  }
};

// torch takes cuBLAS's workspaces from the caching allocator and keeps them for good.
void label_workspace(Word address) {
  locked_if(g_allocations, [&] { label(address, Category::Workspace, 0); });
}

struct SetWorkspace {
  static inline int (*real)(Word, Word, Word);
  static int call(Word handle, Word workspace, Word size) {
    label_workspace(workspace);
    return real(handle, workspace, size);
  }
};

template <class... Leading>
struct LtMatmul {
  static inline int (*real)(Leading..., Word, Word, Word);
  static int call(Leading... leading, Word workspace, Word size, Word stream) {
    label_workspace(workspace);
    return real(leading..., workspace, size, stream);
  }
};

template <size_t... Index>
void install_implicit(std::index_sequence<Index...>) {
  (install<Implicit<Index>>(kImplicit[Index]), ...);
}

template <const auto& Functions, size_t... Index>
void install_measured(std::index_sequence<Index...>) {
  (install<Measured<Functions, Index>>(Functions[Index]), ...);
}

}  // namespace

bool watch_cuda_calls() {
  install_implicit(std::make_index_sequence<std::size(kImplicit)>());
  install_measured<kCommunicator>(std::make_index_sequence<std::size(kCommunicator)>());
  install_measured<kLibrary>(std::make_index_sequence<std::size(kLibrary)>());
  install<InitRank<kInitRank>>(kInitRank);
  install<InitRank<kInitRankConfig>>(kInitRankConfig);
  install<InitAll>("ncclCommInitAll");
  install<SetWorkspace>("cublasSetWorkspace_v2");
  install<LtMatmul<Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word>>("cublasLtMatmul");
  install<TorchSwitch<kTorchSetDevice>>(kTorchSetDevice);
  install<TorchSwitch<kTorchExchangeDevice>>(kTorchExchangeDevice);
  install<Explicit<kEnablePeerAccess>>(kEnablePeerAccess);
  return install<Explicit<kSetDevice>>(kSetDevice);
}

}  // namespace memtrace
