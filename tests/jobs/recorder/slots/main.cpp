// usage: main plain|hooked|used-then-hooked LIBRARY...
// Prints how complete the redirection is, what each library's call returns, and how many calls the hook saw.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

#include "slots.h"

extern "C" long digits(long, long, long, long, long, long, long);

static int hooked_calls;

static long call(const char* library) {
  return reinterpret_cast<long (*)()>(dlsym(dlopen(library, RTLD_LAZY), "call"))();
}

int main(int count, char** arguments) {
  using memtrace::Coverage;
  Coverage coverage = Coverage::Unused;
  for (int i = 2; i < count; ++i) dlopen(arguments[i], RTLD_LAZY | RTLD_GLOBAL);
  for (int i = 2; i < count && strcmp(arguments[1], "plain") != 0; ++i) {
    if (strcmp(arguments[1], "used-then-hooked") == 0) call(arguments[i]);
    auto hook = [](auto real, auto... words) { return ++hooked_calls, real(words...); };
    coverage = coverage | memtrace::redirect<decltype(digits)>({arguments[i]}, "digits", hook);
  }
  printf("%s\n", coverage == Coverage::Unused ? "unused" : coverage == Coverage::Complete ? "complete" : "partial");
  for (int round = 0; round < 2; ++round)  // the loader would take a slot back at the first call
    for (int i = 2; i < count; ++i) printf("%ld\n", call(arguments[i]));
  printf("%d\n", hooked_calls);
}
