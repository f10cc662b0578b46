// A dry run's overlays refuse some renames that the real file system allows: of a directory that was there before the
// run, and from one overlay to another. These are done entry by entry instead.
#include <dlfcn.h>
#include <fcntl.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

namespace {

namespace fs = std::filesystem;

int real_rename(int from_directory, const char* from, int to_directory, const char* to) {
  static auto real = reinterpret_cast<decltype(&renameat)>(dlsym(RTLD_NEXT, "renameat"));
  return real(from_directory, from, to_directory, to);
}

fs::path path_at(int directory, const char* name) {
  return directory == AT_FDCWD ? fs::path(name) : fs::path("/proc/self/fd") / std::to_string(directory) / name;
}

void move_entry(const fs::path& from, const fs::path& to) {
  fs::file_status status = fs::symlink_status(from);
  if (fs::is_directory(fs::symlink_status(to)) && !fs::is_directory(status))
    throw fs::filesystem_error("rename", std::make_error_code(std::errc::is_a_directory));
  fs::remove(to);  // like rename, it refuses a directory that is not empty
  if (fs::is_directory(status)) {
    fs::create_directory(to, from);
    for (const fs::path& child : std::vector<fs::path>(fs::directory_iterator(from), {})) {
      fs::path target = to / child.filename();
      if (real_rename(AT_FDCWD, child.c_str(), AT_FDCWD, target.c_str()) != 0) move_entry(child, target);
    }
  } else {
    fs::copy(from, to, fs::copy_options::copy_symlinks);
  }
  fs::remove(from);
}

}  // namespace

extern "C" {

int renameat(int from_directory, const char* from, int to_directory, const char* to) noexcept {
  int result = real_rename(from_directory, from, to_directory, to);
  if (result == 0 || errno != EXDEV || !getenv("MEMTRACE_OVERLAY")) return result;
  try {
    fs::path source = path_at(from_directory, from);
    if (!fs::exists(fs::symlink_status(source))) return errno = ENOENT, -1;
    move_entry(source, path_at(to_directory, to));
    return 0;
  } catch (const fs::filesystem_error& error) {
    return errno = error.code().value(), -1;
  }
}

int rename(const char* from, const char* to) noexcept { return renameat(AT_FDCWD, from, AT_FDCWD, to); }

}  // extern "C"
