// Python before 3.14 ends a thread that asks for the GIL during finalization with pthread_exit, which aborts the process
// if a destructor is on that thread's stack. Autograd's device thread can be in one just after backward has returned. On
// a GPU the main thread then usually waits for kernels, but here nothing takes time. So the thread waits, as in 3.14.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <initializer_list>

extern "C" void pthread_exit(void* result) {
  for (const char* name : {"Py_IsFinalizing", "_Py_IsFinalizing"})
    if (auto is_finalizing = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, name)))
      while (is_finalizing()) pause();
  reinterpret_cast<void (*)(void*)>(dlsym(RTLD_NEXT, "pthread_exit"))(result);
  __builtin_unreachable();
}
