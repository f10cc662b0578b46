// Redirects the calls that one shared library makes to a function, by rewriting its import slot (GOT entry).
#pragma once
#include <initializer_list>

namespace memtrace {

// `*original` is set before any slot changes. False if none of the libraries calls `symbol` through a slot.
bool redirect_slots(std::initializer_list<const char*> libraries, const char* symbol, void* hook, void** original);

template <class Function>
bool redirect(std::initializer_list<const char*> libraries, const char* symbol, Function* hook, Function*& original) {
  return redirect_slots(libraries, symbol, reinterpret_cast<void*>(hook), reinterpret_cast<void**>(&original));
}

// Stores a pointer in memory that the loader may have made read-only.
bool overwrite_pointer(void** place, void* value);

}  // namespace memtrace
