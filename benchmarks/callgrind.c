// Preloaded under callgrind by instructions.py.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

void begin(void) {
  CALLGRIND_START_INSTRUMENTATION;
  CALLGRIND_ZERO_STATS;
}

void end(const char* name) {
  CALLGRIND_DUMP_STATS_AT(name);
  CALLGRIND_STOP_INSTRUMENTATION;
}

// The job runs about 32 times slower here. With a true clock, the probe would do what it does by the clock that much more
// often, and its times would compress worse. Its own clock is slowed to match. This costs about what the real call does.
int clock_gettime(clockid_t clock, struct timespec* time) {
  static struct {
    void* address;
    int is_probe;
  } callers[1021];
  void* address = __builtin_return_address(0);
  __auto_type caller = &callers[(unsigned)(size_t)address % 1021];
  if (caller->address != address) {
    Dl_info found;
    caller->address = address, caller->is_probe = dladdr(address, &found) && strstr(found.dli_fname, "/probe-");
  }
  int status = syscall(SYS_clock_gettime, clock, time);
  if (caller->is_probe) time->tv_nsec = ((time->tv_sec & 31) * 1000000000L + time->tv_nsec) >> 5, time->tv_sec >>= 5;
  return status;
}
