#include "frames.h"
// Python.h must come first.
#include <pthread.h>
#include <unistd.h>

#include <cstring>
#include <functional>

#include "peak_scans.h"
#include "graphs.h"
#include "safepoints.h"
#include "sites.h"
#include "slots.h"

namespace memtrace {

std::atomic<PauseState> g_pause;
std::atomic<int> g_threads_in_torch;

namespace {

constexpr int kPollMicroseconds = 100;

std::atomic<bool> is_watching;
std::atomic<Thread*> pausing_thread;
std::atomic<int64_t> give_up_ns;
setter set_gradient;

void after_taking_gil() {
  Thread& thread = this_thread();
  if (std::exchange(thread.is_without_gil, false)) leave_torch(thread);
}

struct InTorch {
  Thread& thread = this_thread();
  InTorch() { enter_torch(thread), safepoint(thread); }
  ~InTorch() { leave_torch(thread); }
};

// A caller of backward mostly waits, and may be waiting for the very thread that wants a pause.
struct OutsideTorch {
  Thread& thread = this_thread();
  int32_t depth = std::exchange(thread.torch_depth, 0);
  bool was_without_gil = std::exchange(thread.is_without_gil, false);
  const void* outer_caller = std::exchange(thread.backward_caller, frames::any_top());
  OutsideTorch() {
    if (depth) --g_threads_in_torch;
  }
  ~OutsideTorch() {
    after_taking_gil();  // a library may have taken it unseen
    thread.is_without_gil = was_without_gil, thread.backward_caller = outer_caller;
    if ((thread.torch_depth = depth)) ++g_threads_in_torch, safepoint(thread);
  }
};

// Asking torch for the node at each op and free would cost more.
struct EvaluatedNode {
  Thread& thread;
  BackwardNode outer = std::exchange(thread.engine_node, ask_for_running_node());
  ~EvaluatedNode() { thread.engine_node = outer; }
};

bool holds_gil() {
  PyThreadState* own = PyGILState_GetThisThreadState();
  return own && own == _PyThreadState_UncheckedGet();
}

bool watch_gil() {
  auto save = [](auto real) { return before_releasing_gil(), real(); };
  auto restore = [](auto real, PyThreadState* state) { real(state), after_taking_gil(); };
  auto acquire = [](auto real, PyThreadState* state) { real(state), after_taking_gil(); };
  auto release = [](auto real, PyGILState_STATE earlier) {
    if (earlier == PyGILState_UNLOCKED) before_releasing_gil();
    real(earlier);
  };
  Libraries bindings = {"libtorch_python.so"};
  // Those that end the counting come first, so that a partial success leaves no thread counted for good.
  return redirect<decltype(PyEval_RestoreThread)>(bindings, "PyEval_RestoreThread", restore) == Coverage::Complete &&
         redirect<decltype(PyEval_AcquireThread)>(bindings, "PyEval_AcquireThread", acquire) != Coverage::Partial &&
         redirect<decltype(PyGILState_Release)>(bindings, "PyGILState_Release", release) != Coverage::Partial &&
         redirect<decltype(PyEval_SaveThread)>(bindings, "PyEval_SaveThread", save) == Coverage::Complete;
}

// Backward changes tensors in its nodes and in its final callbacks. Only if both are counted can its caller be left out.
void watch_backward() {
  using Tensors = std::vector<void*>;  // passed on unread
  auto evaluate = [](auto real, auto... arguments) {
    InTorch counted;
    EvaluatedNode node{counted.thread};
    real(arguments...);
    if (g_peak_scan_is_due.load(std::memory_order_relaxed)) scan_at_peak();
  };
  auto queue = [](auto real, void* engine, std::function<void()> callback) {
    real(engine, [callback = std::move(callback)] {
      InTorch counted;
      callback();
    });
  };
  auto execute = [](auto real, void* engine, void* roots, void* gradients, bool keeps_graph, bool creates_graph, auto... others) {
    BackwardPass pass(keeps_graph, creates_graph);
    OutsideTorch uncounted;
    return real(engine, roots, gradients, keeps_graph, creates_graph, others...);
  };
  constexpr char kEvaluate[] =
      "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE";
  constexpr char kQueue[] = "_ZN5torch8autograd6Engine14queue_callbackESt8functionIFvvEE";
  const std::string kExecute = "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_";
  g_sees_evaluated_nodes = redirect<void(void*, void*, void*, void*, void*)>({"libtorch_cpu.so"}, kEvaluate, evaluate) == Coverage::Complete;
  if (!g_sees_evaluated_nodes ||
      redirect<void(void*, std::function<void()>)>({"libtorch_cpu.so", "libtorch_python.so"}, kQueue, queue) != Coverage::Complete)
    return;
  redirect<Tensors(void*, void*, void*, bool, bool, bool, void*)>({"libtorch_python.so"}, kExecute.c_str(), execute);
  // torch 2.16 has one more flag.
  redirect<Tensors(void*, void*, void*, bool, bool, bool, void*, bool)>({"libtorch_python.so"}, (kExecute + 'b').c_str(), execute);
}

// `tensor.grad = None` frees the gradient before it clears the pointer, and finalizers run in between.
bool watch_gradient_setter(PyTypeObject* tensor_type) {
  setter counted = [](PyObject* tensor, PyObject* gradient, void* closure) {
    Thread& thread = this_thread();
    enter_torch(thread), ++thread.gradients_being_set;
    int status = set_gradient(tensor, gradient, closure);
    --thread.gradients_being_set, leave_torch(thread);
    return status;
  };
  for (PyGetSetDef* field = tensor_type->tp_getset; field && field->name; ++field)
    if (strcmp(field->name, "grad") == 0 && (set_gradient = field->set))
      return overwrite_pointer(reinterpret_cast<void**>(&field->set), reinterpret_cast<void*>(counted));
  return false;
}

}  // namespace

// A thread of torch's own that returns from a callback has no frame, and goes back to waiting for work.
void before_releasing_gil() {
  Thread& thread = this_thread();
  if (thread.is_without_gil || frames::any_top() == thread.backward_caller) return;
  thread.is_without_gil = true;
  enter_torch(thread);
}

MEMTRACE_APART void wait_out_pause(Thread& thread) {
  // No pause holds while this thread has the GIL, and none could begin if it waited with it.
  if (pausing_thread == &thread || thread.gradients_being_set || holds_gil()) return;
  auto must_wait = [] {
    PauseState state = g_pause;
    return state == PauseState::Held || (state == PauseState::Requested && now_ns() < give_up_ns);
  };
  while (must_wait()) {  // asked again once counted, since a pause may have seen the count before that
    --g_threads_in_torch;
    while (must_wait()) usleep(kPollMicroseconds);
    ++g_threads_in_torch;
  }
}

Pause::Pause(int64_t timeout_ns) : is_owner_(is_watching && !pausing_thread && !this_thread().gradients_being_set) {
  if (!is_owner_) return;
  pausing_thread = &this_thread();
  give_up_ns = now_ns() + timeout_ns;
  g_pause = PauseState::Requested;
}

Pause::~Pause() {
  if (is_owner_) g_pause = PauseState::None, pausing_thread = nullptr;
}

bool Pause::hold() {
  while (is_owner_) {
    g_pause = PauseState::Held;
    if (g_threads_in_torch == (this_thread().torch_depth > 0)) return true;
    loosen();
    if (now_ns() >= give_up_ns) break;
    Py_BEGIN_ALLOW_THREADS usleep(kPollMicroseconds);
    Py_END_ALLOW_THREADS
  }
  return false;
}

void Pause::loosen() {
  if (is_owner_) g_pause = PauseState::Requested;
}

bool watch_threads(PyTypeObject* tensor_type) {
  pthread_atfork(nullptr, nullptr, [] {
    g_threads_in_torch = this_thread().torch_depth > 0;
    g_pause = PauseState::None, pausing_thread = nullptr;
  });
  watch_backward();
  return is_watching = watch_gil() && watch_gradient_setter(tensor_type);
}

}  // namespace memtrace
