#include "slots.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>

namespace memtrace {
namespace {

struct Library {
  void* handle = nullptr;
  std::multimap<std::string_view, void**> slots;
};

bool is_wanted(const char* symbol) {
  for (const char* prefix : {"cu", "nccl", "_ZN3c104cuda", "_ZN3c109alloc", "_ZN3c108free", "_ZN3c1027report", "_ZN2at27getStep"})
    if (strncmp(symbol, prefix, strlen(prefix)) == 0) return true;
  return false;
}

// Only the slots that calls jump through: an address that the library stores or compares stays as it is.
Library read_library(const char* name) {
  Library library;
  link_map* map;
  library.handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  if (!library.handle || dlinfo(library.handle, RTLD_DI_LINKMAP, &map) != 0) return library;
  std::map<int64_t, uintptr_t> tags;
  for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) tags[entry->d_tag] = entry->d_un.d_ptr;
  if (tags[DT_PLTREL] != DT_RELA) return library;
  // glibc makes these addresses absolute; other loaders do not.
  auto address = [&](int64_t tag) { return tags[tag] < map->l_addr ? tags[tag] + map->l_addr : tags[tag]; };
  auto* symbols = reinterpret_cast<const ElfW(Sym)*>(address(DT_SYMTAB));
  auto* strings = reinterpret_cast<const char*>(address(DT_STRTAB));
  auto* relocations = reinterpret_cast<const ElfW(Rela)*>(address(DT_JMPREL));
  for (size_t i = 0, count = tags[DT_PLTRELSZ] / sizeof *relocations; i < count; ++i) {
    const char* symbol = strings + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
    if (is_wanted(symbol))
      library.slots.emplace(symbol, reinterpret_cast<void**>(map->l_addr + relocations[i].r_offset));
  }
  return library;
}

bool is_read_only(void* place) {
  auto inside_protected_range = [](dl_phdr_info* info, size_t, void* place) -> int {
    uintptr_t page_mask = ~uintptr_t(getpagesize() - 1);
    for (int i = 0; i < info->dlpi_phnum; ++i) {
      const auto& header = info->dlpi_phdr[i];
      uintptr_t begin = info->dlpi_addr + header.p_vaddr, end = (begin + header.p_memsz) & page_mask;
      if (header.p_type == PT_GNU_RELRO && begin <= uintptr_t(place) && uintptr_t(place) < end) return true;
    }
    return false;
  };
  return dl_iterate_phdr(inside_protected_range, place);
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

bool redirect_slots(std::initializer_list<const char*> names, const char* symbol, void* hook, void** original) {
  static auto& libraries = *new std::map<std::string, Library>;
  bool redirected = false;
  for (const char* name : names) {
    if (!libraries.count(name)) libraries[name] = read_library(name);
    const Library& library = libraries[name];
    for (auto [slot, end] = library.slots.equal_range(symbol); slot != end; ++slot) {
      // A slot that has not been used yet leads to the loader, which would overwrite it. So look the
      // function up as the loader would: among global and preloaded libraries first.
      void* target = dlsym(RTLD_DEFAULT, symbol);
      if (!target) target = dlsym(library.handle, symbol);
      if (!target || (*original && *original != target)) continue;
      *original = target;
      redirected |= overwrite_pointer(slot->second, hook);
    }
  }
  return redirected;
}

}  // namespace memtrace
