#include "slots.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace memtrace {
namespace {

// The relocation of a slot that holds a function's address. A library built with -fno-plt, as conda-forge's
// are, makes its calls through these.
#if defined(__x86_64__)
constexpr uint32_t kAddressSlot = R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
constexpr uint32_t kAddressSlot = R_AARCH64_GLOB_DAT;
#else
constexpr uint32_t kAddressSlot = UINT32_MAX;
#endif

// The dynamic section of a loaded library.
class Tables {
 public:
  explicit Tables(const link_map* map) : map_(map) {}

  uintptr_t value(int64_t tag) const {
    for (const ElfW(Dyn)* entry = map_->l_ld; entry->d_tag != DT_NULL; ++entry)
      if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
  }

  // glibc makes some of these addresses absolute; other loaders, none.
  template <class Item>
  const Item* table(int64_t tag) const {
    uintptr_t address = value(tag);
    return reinterpret_cast<const Item*>(address && address < map_->l_addr ? address + map_->l_addr : address);
  }

  const ElfW(Sym)* symbols() const { return table<ElfW(Sym)>(DT_SYMTAB); }
  uintptr_t base() const { return map_->l_addr; }

  int version_index(const ElfW(Sym)* symbol) const {
    auto* indexes = table<ElfW(Versym)>(DT_VERSYM);
    return indexes ? indexes[symbol - symbols()] & 0x7fff : VER_NDX_GLOBAL;
  }

  const char* needed_version(const ElfW(Sym)* symbol) const {
    int index = version_index(symbol);
    for (auto* file = table<ElfW(Verneed)>(DT_VERNEED); file; file = linked<ElfW(Verneed)>(file, file->vn_next))
      for (auto* need = linked<ElfW(Vernaux)>(file, file->vn_aux); need; need = linked<ElfW(Vernaux)>(need, need->vna_next))
        if ((need->vna_other & 0x7fff) == index) return table<char>(DT_STRTAB) + need->vna_name;
    return nullptr;
  }

 private:
  template <class Item>
  static const Item* linked(const void* from, size_t offset) {
    return offset ? reinterpret_cast<const Item*>(static_cast<const char*>(from) + offset) : nullptr;
  }

  const link_map* map_;
};

struct Slot {
  const char* name;
  const ElfW(Sym)* symbol;
  void** place;
};

struct Library {
  void* handle = nullptr;
  link_map* map = nullptr;
  std::vector<Slot> jump_slots, address_slots;
};

Library read_library(const char* name) {
  Library library{dlopen(name, RTLD_LAZY | RTLD_NOLOAD)};
  if (!library.handle || dlinfo(library.handle, RTLD_DI_LINKMAP, &library.map) != 0) return library;
  Tables tables(library.map);
  auto slot_of = [symbols = tables.symbols(), names = tables.table<char>(DT_STRTAB), base = tables.base()](const ElfW(Rela)& at) {
    const ElfW(Sym)* symbol = symbols + ELF64_R_SYM(at.r_info);
    return Slot{names + symbol->st_name, symbol, reinterpret_cast<void**>(base + at.r_offset)};
  };
  auto* jumps = tables.value(DT_PLTREL) == DT_RELA ? tables.table<ElfW(Rela)>(DT_JMPREL) : nullptr;
  for (size_t i = 0, count = jumps ? tables.value(DT_PLTRELSZ) / sizeof *jumps : 0; i < count; ++i)
    library.jump_slots.push_back(slot_of(jumps[i]));
  auto* others = tables.table<ElfW(Rela)>(DT_RELA);
  for (size_t i = tables.value(DT_RELACOUNT), count = tables.value(DT_RELASZ) / sizeof *others; i < count; ++i)
    if (ELF64_R_TYPE(others[i].r_info) == kAddressSlot) library.address_slots.push_back(slot_of(others[i]));
  return library;
}

std::vector<Slot> named(const std::vector<Slot>& slots, const char* name) {
  std::vector<Slot> found;
  for (const Slot& slot : slots)
    if (slot.name[0] == name[0] && strcmp(slot.name, name) == 0) found.push_back(slot);
  return found;
}

// Calls `test` with the load address of a library and one of its segments, until it says yes.
template <class Test>
bool any_segment(Test test) {
  auto visit = [](dl_phdr_info* info, size_t, void* test) -> int {
    return std::any_of(info->dlpi_phdr, info->dlpi_phdr + info->dlpi_phnum,
                       [&](const ElfW(Phdr)& segment) { return (*static_cast<Test*>(test))(info->dlpi_addr, segment); });
  };
  return dl_iterate_phdr(visit, &test);
}

bool is_read_only(void* place) {
  return any_segment([&](uintptr_t base, const ElfW(Phdr)& segment) {
    uintptr_t begin = base + segment.p_vaddr, end = (begin + segment.p_memsz) & ~uintptr_t(getpagesize() - 1);
    return segment.p_type == PT_GNU_RELRO && begin <= uintptr_t(place) && uintptr_t(place) < end;
  });
}

bool is_inside(const Library& library, void* address) {
  return any_segment([&](uintptr_t base, const ElfW(Phdr)& segment) {
    return base == library.map->l_addr && segment.p_type == PT_LOAD && uintptr_t(address) - base - segment.p_vaddr < segment.p_memsz;
  });
}

bool is_unversioned(void* definition) {
  Dl_info info;
  void *map = nullptr, *symbol = nullptr;
  return dladdr1(definition, &info, &map, RTLD_DL_LINKMAP) && dladdr1(definition, &info, &symbol, RTLD_DL_SYMENT) && symbol &&
         Tables(static_cast<link_map*>(map)).version_index(static_cast<ElfW(Sym)*>(symbol)) <= VER_NDX_GLOBAL;
}

// The loader lets a definition that has no version, such as a preloaded tool's, stand for any. dlvsym does not.
void* look_up(void* scope, const char* name, const char* version) {
  void* first = dlsym(scope, name);
  if (!version) return first;
  void* exact = dlvsym(scope, name, version);
  return first && first != exact && is_unversioned(first) ? first : exact;
}

// A jump slot that has not been used yet leads through its own library to the loader, which would overwrite it.
// So the function is looked up as the loader would: among global and preloaded libraries first.
void* jump_target(const Library& library, const Slot& slot) {
  void* held = __atomic_load_n(slot.place, __ATOMIC_ACQUIRE);
  bool is_own_definition = slot.symbol->st_shndx != SHN_UNDEF && uintptr_t(held) == library.map->l_addr + slot.symbol->st_value;
  if (is_own_definition || !is_inside(library, held)) return held;
  static void* global_scope = dlopen(nullptr, RTLD_LAZY);
  const char* version = Tables(library.map).needed_version(slot.symbol);
  void* global = look_up(global_scope, slot.name, version);
  return global ? global : look_up(library.handle, slot.name, version);
}

Coverage redirect_slot(const Slot& slot, void* target, const Addresses& entries, Addresses& targets) {
  if (!target) return Coverage::Unused;  // nothing defines it, so nothing can call it
  for (size_t i = 0; i < kMaxTargets; ++i) {
    if (!targets[i]) targets[i] = target;
    if (targets[i] == target) return overwrite_pointer(slot.place, entries[i]) ? Coverage::Complete : Coverage::Partial;
  }
  return Coverage::Partial;
}

}  // namespace

bool overwrite_pointer(void** place, void* value) {
  size_t page_size = getpagesize();
  void* page = reinterpret_cast<void*>(uintptr_t(place) & ~(page_size - 1));
  bool read_only = is_read_only(place);
  if (mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(place, value, __ATOMIC_RELEASE);
  if (read_only) mprotect(page, page_size, PROT_READ);
  return true;
}

bool redirect_in_new_libraries(const char* symbol, void* entry) {
  static auto& seen = *new std::set<std::string>;
  static std::atomic<bool> is_busy;
  if (is_busy.exchange(true)) return true;
  std::vector<std::string> names;
  auto list = [](dl_phdr_info* info, size_t, void* names) {
    if (!strstr(info->dlpi_name, "/libtorch_") && *info->dlpi_name && seen.insert(info->dlpi_name).second)
      static_cast<std::vector<std::string>*>(names)->push_back(info->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(list, &names);
  bool has_slots = false;
  for (const std::string& name : names) {
    void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);  // waits for another thread that is still loading it
    Library library = handle && dlsym(handle, symbol) ? read_library(name.c_str()) : Library();
    for (const auto* slots : {&library.jump_slots, &library.address_slots})
      for (const Slot& slot : named(*slots, symbol)) has_slots |= overwrite_pointer(slot.place, entry);
    if (handle) dlclose(handle);
  }
  dlerror();  // or the job would find our failed lookup there
  is_busy = false;
  return has_slots;
}

Coverage redirect_slots(Libraries names, const char* symbol, const Addresses& entries, Addresses& targets) {
  static auto& libraries = *new std::map<std::string, Library>;
  Coverage coverage = Coverage::Unused;
  for (const char* name : names) {
    if (!libraries.count(name)) libraries[name] = read_library(name);
    const Library& library = libraries[name];
    std::vector<Slot> jumps = named(library.jump_slots, symbol);
    for (const Slot& slot : jumps) coverage = coverage | redirect_slot(slot, jump_target(library, slot), entries, targets);
    // Beside a jump slot, an address slot serves only to store or compare the address, and stays as it is. Alone it
    // serves calls too, so a function whose address the library compares must not be redirected there.
    if (!jumps.empty()) continue;
    for (const Slot& slot : named(library.address_slots, symbol))
      coverage = coverage | redirect_slot(slot, *slot.place, entries, targets);
  }
  return coverage;
}

}  // namespace memtrace
