// CUDA runtime API: streams, events and graph capture. queues.h has the work that is pending on them.
#include <atomic>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <utility>

#include "context.h"
#include "machine.h"
#include "queues.h"
#include "work.h"

using namespace sim;

struct CUstream_st {
  int priority = 0;
  std::atomic<unsigned long long> capture = 0;
};
struct CUevent_st {
  std::atomic<long long> recorded_after = -1;  // this many waits
  std::atomic<queues::Ticket> work;
  std::atomic<unsigned long long> capture = 0;
};

namespace {

std::atomic<long long> waits = 0;  // with late events, all work finishes whenever the host waits for any
std::mutex capture_mutex;
auto& open_captures() { return immortal<std::unordered_map<unsigned long long, cudaGraph_t>>(); }

// Graphs have no contents, so their handles are just distinct numbers.
template <class Handle>
Handle new_handle() {
  static std::atomic<uintptr_t> count = 0;
  return reinterpret_cast<Handle>(++count);
}

cudaGraph_t graph_of(unsigned long long capture) {
  std::lock_guard guard(capture_mutex);
  auto found = open_captures().find(capture);
  return found == open_captures().end() ? nullptr : found->second;
}

// The capture in progress that the stream belongs to, or 0.
unsigned long long capture_of(cudaStream_t stream) {
  return !is_default_stream(stream) && graph_of(stream->capture) ? stream->capture.load() : 0;
}

}  // namespace

extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  NEEDS_CONTEXT();
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int priority) {
  NEEDS_CONTEXT();
  *stream = new CUstream_st{priority};
  return cudaSuccess;
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* s, unsigned flags) { return cudaStreamCreateWithPriority(s, flags, 0); }
cudaError_t cudaStreamCreate(cudaStream_t* s) { return cudaStreamCreateWithPriority(s, 0, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (is_default_stream(stream)) return fail(cudaErrorInvalidResourceHandle);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  NEEDS_CONTEXT_OF(stream);
  *priority = is_default_stream(stream) ? 0 : stream->priority;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  NEEDS_CONTEXT_OF(stream);
  return queues::is_done(queues::last_of(stream)) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaDeviceSynchronize() {
  NEEDS_CONTEXT();
  queues::wait_for_device(current_device());
  ++waits;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  NEEDS_CONTEXT_OF(stream);
  queues::wait_for(queues::last_of(stream));
  ++waits;
  return capture_of(stream) ? fail(cudaErrorStreamCaptureUnsupported) : cudaSuccess;
}

// Waiting for an event recorded during a capture pulls the stream into that capture.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  NEEDS_CONTEXT_OF(stream);
  if (!is_default_stream(stream) && graph_of(event->capture)) stream->capture = event->capture.load();
  if (queues::Ticket work = event->work; !queues::is_done(work))
    queues::add(stream, current_device(), [work] { return queues::is_done(work); });
  return cudaSuccess;
}

// Callbacks get a thread of their own, as on a real driver: the caller may hold a lock they take.
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned) {
  NEEDS_CONTEXT_OF(stream);
  queues::run_in_turn(stream, [=] { std::thread(callback, stream, cudaSuccess, data).detach(); });
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  NEEDS_CONTEXT_OF(stream);
  queues::run_in_turn(stream, [=] { std::thread(function, data).detach(); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  NEEDS_CONTEXT();
  *event = new CUevent_st;
  return cudaSuccess;
}
cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  NEEDS_CONTEXT_OF(stream);
  event->capture = capture_of(stream);
  event->recorded_after = waits.load();
  event->work = queues::last_of(stream);
  return cudaSuccess;
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t e, cudaStream_t s, unsigned) { return cudaEventRecord(e, s); }
cudaError_t cudaEventQuery(cudaEvent_t event) {
  bool is_late = config().late_events && event->recorded_after == waits;
  return is_late || !queues::is_done(event->work) ? cudaErrorNotReady : cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return queues::wait_for(event->work), ++waits, cudaSuccess; }
// Autotuners repeat a kernel until a fixed time has passed, so a long one makes them quick.
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t, cudaEvent_t) { return *ms = 100, cudaSuccess; }
cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t) { return *handle = {}, cudaSuccess; }
cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t) { return cudaEventCreate(event); }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  if (is_default_stream(stream)) return fail(cudaErrorStreamCaptureUnsupported);
  if (capture_of(stream)) return fail(cudaErrorIllegalState);
  auto graph = new_handle<cudaGraph_t>();
  std::lock_guard guard(capture_mutex);
  stream->capture = reinterpret_cast<uintptr_t>(graph);
  open_captures()[stream->capture] = graph;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  auto capture = capture_of(stream);
  if (!capture) return fail(cudaErrorIllegalState);
  *graph = graph_of(capture);
  std::lock_guard guard(capture_mutex);
  open_captures().erase(capture);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  NEEDS_CONTEXT_OF(stream);
  *status = capture_of(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

// CUDA 12 has two forms of this function. The longer is CUDA 13's only one.
#if CUDART_VERSION < 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t** dependencies, size_t* dependency_count) {
  return cudaStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, nullptr, dependency_count);
}
#undef cudaStreamGetCaptureInfo
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#endif

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges, size_t* dependency_count) {
  if (id) *id = capture_of(stream);
  if (graph) *graph = graph_of(capture_of(stream));
  if (dependencies) *dependencies = nullptr;
  if (edges) *edges = nullptr;
  if (dependency_count) *dependency_count = 0;
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  thread_local cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
  std::swap(current, *mode);
  return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t, cudaGraphNode_t* nodes, size_t* count) {
  *count = nodes ? 0 : 1;  // PyTorch warns about a graph with no nodes
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* exec, cudaGraph_t, unsigned long long) {
  *exec = new_handle<cudaGraphExec_t>();
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t) { return notice_graph_launch(), cudaSuccess; }
cudaError_t cudaGraphDestroy(cudaGraph_t) { return cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) { return cudaSuccess; }

}  // extern "C"
