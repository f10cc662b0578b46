// The ways in which code other than an op gets at a tensor's memory. What has gone one of them counts as needed.
#include "frames.h"
// Python.h must come first.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <c10/core/TensorImpl.h>
#include <c10/core/UndefinedTensorImpl.h>

#include <cstring>

#include "heap_walk.h"
#include "hooks.h"
#include "slots.h"
#include "tables.h"
#include "usage.h"

namespace memtrace {
namespace {

// pybind11 turns an argument into a tensor with this. Its caster has the layout of a tensor, and so has this pointer.
using Tensor = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
using Load = bool(Tensor* caster, PyObject* argument, bool converts);
constexpr char kLoad[] = "_ZN8pybind116detail11type_casterIN2at6TensorEvE4loadENS_6handleEb";

Load* load_tensor;
PyTypeObject* storage_type;

void mark(uintptr_t address, bool for_good) {
  locked_if(g_allocations, [&] {
    if (for_good) return mark_needed(address);
    Block* block = find_block(address);
    if (block && block->usage) notice_read(*block, {address, block->span.requested, 0, block->span.requested - 1}, 0);
  });
}

// Saving and loading take addresses only to tell storages apart, and are done with them when they return.
bool is_serializing() {
  frames::Frame* frame = frames::top();
  for (int depth = 0; frame && depth < 3; ++depth, frame = frames::caller(frame))
    if (frames::utf8(frames::code(frame)->co_filename).find("torch/serialization.py") != std::string::npos) return true;
  return false;
}

enum Method { kPointer, kConstPointer, kNumpy, kStorage, kStoragePointer, kShare, kMethods };
void* originals[kMethods];

template <Method Which, class... Others>
PyObject* hook(PyObject* self, Others... others) {
  if (g_allocations.load(std::memory_order_relaxed)) {
    if (Which >= kStoragePointer) {
      PyObject* fields = heap::c_field(self, storage_type, "_cdata");
      if (fields) mark(address_of_storage(PyLong_AsVoidPtr(fields)), Which == kShare || !is_serializing());
      Py_XDECREF(fields);
    } else if (Tensor tensor; load_tensor(&tensor, self, false)) {
      mark(storage_address(tensor.get()), Which != kStorage);
    }
  }
  return reinterpret_cast<PyObject* (*)(PyObject*, Others...)>(originals[Which])(self, others...);
}

template <Method Which>
bool watch_method(PyTypeObject* type, const char* name) {
  PyObject* descriptor = PyDict_GetItemString(type->tp_dict, name);
  if (!descriptor || !Py_IS_TYPE(descriptor, &PyMethodDescr_Type)) return false;
  PyMethodDef* method = reinterpret_cast<PyMethodDescrObject*>(descriptor)->d_method;
  if (method->ml_flags & (METH_FASTCALL | METH_METHOD)) return false;
  originals[Which] = reinterpret_cast<void*>(method->ml_meth);
  void* ours = method->ml_flags & METH_KEYWORDS ? reinterpret_cast<void*>(hook<Which, PyObject*, PyObject*>)
                                                : reinterpret_cast<void*>(hook<Which, PyObject*>);
  return overwrite_pointer(reinterpret_cast<void**>(&method->ml_meth), ours);
}

template <int Which>
void watch_export(const char* symbol) {
  redirect<void*(const Tensor*)>({"libtorch_python.so"}, symbol, [](auto real, const Tensor* tensor) {
    return mark(storage_address(tensor->get()), true), real(tensor);
  });
}

}  // namespace

// Torch's own bindings are done with a tensor when they return, or hold it where a reference count shows it.
bool watch_hidden_reads(PyTypeObject* tensor_type, PyTypeObject* storage) {
  void* bindings = dlopen("libtorch_python.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!bindings || !(load_tensor = reinterpret_cast<Load*>(dlsym(bindings, kLoad)))) return false;
  storage_type = storage;
  redirect<Load>({"libtorch_python.so"}, kLoad, [](auto real, Tensor* caster, PyObject* argument, bool converts) {
    bool is_tensor = real(caster, argument, converts);
    if (is_tensor && g_observing.load(std::memory_order_relaxed) != Observing::Nothing) mark(storage_address(caster->get()), false);
    return is_tensor;
  });
  watch_export<0>("_ZN2at8toDLPackERKNS_6TensorE");
  watch_export<1>("_ZN2at17toDLPackVersionedERKNS_6TensorE");
  watch_export<2>("_ZN2at25toDLPackVersionedReadOnlyERKNS_6TensorE");
  redirect<void(const Tensor*, void*, bool)>({"libtorch_python.so"}, "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensorb",
                                             [](auto real, const Tensor* tensor, void* result, bool is_read_only) {
                                               mark(storage_address(tensor->get()), true), real(tensor, result, is_read_only);
                                             });
  // Registered after the probe's own handlers, so this one runs once the lock is free again.
  pthread_atfork(nullptr, [] { locked_if(g_allocations, [] { mark_all_needed(true, false); }); }, nullptr);
  watch_method<kConstPointer>(tensor_type, "const_data_ptr");  // only in newer releases
  return watch_method<kPointer>(tensor_type, "data_ptr") && watch_method<kNumpy>(tensor_type, "numpy") &&
         watch_method<kStorage>(tensor_type, "untyped_storage") && watch_method<kStoragePointer>(storage, "data_ptr") &&
         watch_method<kShare>(storage, "_share_cuda_");
}

// An extension may keep what it is given. One that was loaded since the last op may have been called already.
void watch_new_extensions() {
  static std::atomic<unsigned long long> libraries_seen;
  unsigned long long loaded = 0;
  dl_iterate_phdr([](dl_phdr_info* info, size_t, void* count) { return *static_cast<unsigned long long*>(count) = info->dlpi_adds, 1; }, &loaded);
  if (!load_tensor || libraries_seen.exchange(loaded) == loaded) return;
  static Load* const ours = [](Tensor* caster, PyObject* argument, bool converts) {
    bool is_tensor = load_tensor(caster, argument, converts);
    if (is_tensor) mark(storage_address(caster->get()), true);
    return is_tensor;
  };
  if (redirect_in_new_libraries(kLoad, reinterpret_cast<void*>(ours))) locked_if(g_allocations, mark_all_read);
}

}  // namespace memtrace
