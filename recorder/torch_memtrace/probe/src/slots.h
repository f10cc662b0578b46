// Redirects the calls that a shared library makes to a function, by rewriting its import slot (GOT entry).
#pragma once
#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

namespace memtrace {

using Libraries = std::initializer_list<const char*>;

// Unused: no library calls the function through a slot. Partial: some of the calls pass the hook by.
enum class Coverage { Unused, Complete, Partial };
inline Coverage operator|(Coverage one, Coverage other) { return std::max(one, other); }

// Libraries can be bound to different definitions of one name, as when two CUDA runtimes are loaded.
constexpr size_t kMaxTargets = 3;
using Addresses = std::array<void*, kMaxTargets>;

// Points each slot at the entry whose target is the function that the slot led to. Empty targets are filled first.
Coverage redirect_slots(Libraries libraries, const char* symbol, const Addresses& entries, Addresses& targets);

template <class Hook, class Result, class... Arguments>
struct Redirection {
  static inline const Hook* hook;
  static inline Addresses targets;

  template <size_t Index>
  static Result entry(Arguments... arguments) {
    return (*hook)(reinterpret_cast<Result (*)(Arguments...)>(targets[Index]), std::forward<Arguments>(arguments)...);
  }

  template <size_t... Index>
  static Addresses entries(std::index_sequence<Index...>) {
    return {reinterpret_cast<void*>(entry<Index>)...};
  }
};

template <class Hook, class Result, class... Arguments>
Redirection<Hook, Result, Arguments...> redirection_of(Result (*)(Arguments...));

// `Function` is the decltype of the symbol's declaration. `hook` is a lambda that serves this symbol alone, and
// is called with the real function and then the arguments.
template <class Function, class Hook>
Coverage redirect(Libraries libraries, const char* symbol, Hook hook) {
  using Chosen = decltype(redirection_of<Hook>(std::declval<Function*>()));
  Chosen::hook = new Hook(hook);
  return redirect_slots(libraries, symbol, Chosen::entries(std::make_index_sequence<kMaxTargets>()), Chosen::targets);
}

// Points the slots of every library that no call has looked at yet, other than torch's own. True if there was one.
bool redirect_in_new_libraries(const char* symbol, void* entry);

// Stores a pointer in memory that the loader may have made read-only.
bool overwrite_pointer(void** place, void* value);

}  // namespace memtrace
