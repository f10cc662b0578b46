#include "frames.h"
// Python.h must come first.
#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "channel.h"
#include "stacks.h"

namespace memtrace {
namespace {

using frames::Frame;

// A job that keeps generating code reaches these limits. Then all is forgotten and defined anew.
constexpr size_t kMaxFrames = 20'000, kMaxStackEntries = 500'000, kMaxCached = 50'000;
// Of a deeper stack only the two ends are stored. probe/known_frames.py has the same figures.
constexpr size_t kInnerFrames = 192, kOuterFrames = 64;

struct Code {
  std::string file, function;
  KnownFrame role;
  bool is_forward, is_ours, is_installed;
  std::unordered_map<int, int32_t> frame_ids;  // by instruction
};

struct Cached {
  Stack stack;
  int32_t innermost_module, outermost_module;  // depths; -1 if none
  int32_t driver;                              // for a replica, the stack that its own continues
};

// A module with several places in the model, or none.
struct Shared {
  std::vector<Name> places;
  ska::flat_hash_map<Name, Name> by_caller;
};

struct Tables {
  std::unordered_map<PyCodeObject*, Code> codes;
  ska::flat_hash_map<uint64_t, Cached> by_position;
  std::map<std::tuple<int, std::string, std::string>, int32_t> frame_ids;
  std::map<std::vector<int32_t>, int32_t> stack_ids;
  std::unordered_map<int32_t, const std::vector<int32_t>*> stacks;
  std::map<std::pair<int32_t, int32_t>, int32_t> joined;
  size_t stack_entries = 0;
  // DataParallel runs replicas on threads that know nothing of the user's call.
  int32_t driver = 0;
};

auto& tables = *new Tables;
auto& modules = *new ska::flat_hash_map<const void*, Name>;  // 0 for one that is shared
auto& shared_modules = *new std::unordered_map<const void*, Shared>;
auto& known_frames = *new std::multimap<std::string, std::pair<std::string, KnownFrame>>;
auto& own_directories = *new std::vector<std::string>;
auto& walked = *new std::vector<Frame*>;
PyTypeObject* module_type;
PyCodeObject* module_call;
destructor destroy_code;
int32_t last_frame_id, last_stack_id;

// A dead code object's address is reused at once, so addresses are keys only until one dies.
void forget_code(PyObject* code) {
  locked_if(g_started, [&] {
    if (tables.codes.erase(reinterpret_cast<PyCodeObject*>(code))) tables.by_position = {};
  });
  destroy_code(code);
}

bool ends_with(const std::string& text, const std::string& suffix) {
  return text.size() >= suffix.size() && text.compare(text.size() - suffix.size(), suffix.size(), suffix) == 0;
}

Code& describe(PyCodeObject* object) {
  auto [entry, is_new] = tables.codes.try_emplace(object);
  Code& code = entry->second;
  if (!is_new) return code;
  std::string name = frames::utf8(object->co_name);
  code.file = frames::utf8(object->co_filename);
  code.function = frames::utf8(frames::function_name(object));
  code.is_forward = name == "forward";
  code.is_ours = std::any_of(own_directories.begin(), own_directories.end(),
                             [&](const std::string& directory) { return code.file.rfind(directory, 0) == 0; });
  code.is_installed = code.file.find("-packages/") != std::string::npos;
  for (auto [at, end] = known_frames.equal_range(name); at != end; ++at)
    if (ends_with(code.file, at->second.first)) code.role = at->second.second;
  if (code.role == KnownFrame::ModuleCall && !module_call) module_call = object;
  return code;
}

PyObject* module_of(Frame* frame) {
  PyObject* self = frames::first_argument(frame);
  return self && PyType_IsSubtype(Py_TYPE(self), module_type) ? self : nullptr;
}

int32_t frame_id(const std::string& file, int line, const std::string& function, bool define) {
  auto key = std::make_tuple(line, function, file);
  if (auto found = tables.frame_ids.find(key); found != tables.frame_ids.end()) return found->second;
  if (!define) return 0;
  note("frames", {++last_frame_id, file, line, function});
  return tables.frame_ids[std::move(key)] = last_frame_id;
}

int32_t frame_id(Frame* frame, Code& code, bool define) {
  int instruction = frames::instruction(frame);
  int32_t& id = code.frame_ids[instruction];
  return id ? id : id = frame_id(code.file, frames::line(frames::code(frame), instruction), code.function, define);
}

// The ids of the walked frames from `begin` to `end`, without the recorder's own.
std::vector<int32_t> frame_ids(size_t begin, size_t end, bool define) {
  std::vector<int32_t> ids;
  for (size_t depth = begin; depth < end; ++depth) {
    if (ids.size() == kInnerFrames && end - depth > kOuterFrames) {
      ids.push_back(frame_id("<frames omitted>", 0, "...", define));
      depth = end - kOuterFrames;
    }
    if (Code& code = describe(frames::code(walked[depth])); !code.is_ours) ids.push_back(frame_id(walked[depth], code, define));
  }
  return ids;
}

int32_t stack_id(std::vector<int32_t> ids, bool define) {
  if (auto found = tables.stack_ids.find(ids); found != tables.stack_ids.end()) return found->second;
  if (!define || ids.empty()) return 0;
  tables.stack_entries += ids.size() + 30;  // and about that much for the maps' nodes
  auto entry = tables.stack_ids.emplace(std::move(ids), ++last_stack_id).first;
  tables.stacks[last_stack_id] = &entry->first;
  return last_stack_id;
}

// For a thread that is in backward. A custom Function's backward is no hook: it stands for its forward.
int32_t hook_stack(bool define) {
  size_t depth = 0;
  bool has_own_code = false;
  for (; depth < walked.size(); ++depth) {
    const Code& code = describe(frames::code(walked[depth]));
    if (code.role == KnownFrame::FunctionBackward) return 0;
    if (code.role == KnownFrame::Backward) break;
    has_own_code |= !code.is_installed && !code.is_ours;
  }
  return has_own_code ? stack_id(frame_ids(0, depth, define), define) : 0;
}

Cached interpret_walk(bool define) {
  Cached result{{}, -1, -1, tables.driver};
  Stack& stack = result.stack;
  bool beneath_backward = false;
  size_t depth = 0;
  for (; depth < walked.size() && !stack.is_replica; ++depth) {
    Code& code = describe(frames::code(walked[depth]));
    if (code.is_ours) continue;
    Phase phase = Phase::Other;
    if ((code.role == KnownFrame::ModuleCall || code.is_forward) && module_of(walked[depth])) {
      if (result.innermost_module < 0) result.innermost_module = depth;
      result.outermost_module = depth;
      stack.recomputing |= !beneath_backward;
      phase = Phase::Forward;
    }
    stack.is_compiled |= code.role == KnownFrame::CompiledCall;
    if (code.role == KnownFrame::OptimizerStep) phase = Phase::Optimizer;
    if (code.role == KnownFrame::Backward) phase = Phase::Backward, beneath_backward = true;
    if (stack.phase == Phase::Other) stack.phase = phase;
    if (code.role == KnownFrame::DataParallel && !stack.drives_replicas) {
      stack.drives_replicas = true;
      result.driver = stack_id(frame_ids(depth, walked.size(), define), define);
    }
    // With one device the replica runs on the caller's thread, and the stack is whole already.
    if (code.role == KnownFrame::Replica && walked.size() - depth <= 4) stack.is_replica = true;
  }
  std::vector<int32_t> ids = frame_ids(0, depth, define);
  if (const auto* outer = stack.is_replica ? frames_of(tables.driver) : nullptr)
    ids.insert(ids.end(), outer->begin(), outer->end());
  stack.id = stack_id(std::move(ids), define);
  stack.hook = hook_stack(define);
  return result;
}

int32_t count_frames_above(Frame* wanted) {
  int32_t count = 0;
  for (Frame* frame = frames::any_top(); frame != wanted; frame = frames::any_previous(frame)) ++count;
  return count;
}

MEMTRACE_APART Cached learn_stack(uint64_t hash) {
  if (tables.frame_ids.size() > kMaxFrames || tables.stack_entries > kMaxStackEntries) tables = {};
  if (tables.by_position.size() > kMaxCached) tables.by_position = {};
  walked.clear();
  for (Frame* frame = frames::top(); frame; frame = frames::caller(frame)) walked.push_back(frame);
  bool has_space = has_space_for_notes(std::min(walked.size(), kInnerFrames + kOuterFrames) + 2);
  if (!has_space) note_missing("stacks", "some stacks were dropped because the writer fell behind");
  Cached cached = interpret_walk(has_space && !observe(header().stacks_are_full));
  for (int32_t* depth : {&cached.innermost_module, &cached.outermost_module})
    if (*depth >= 0) *depth = count_frames_above(walked[*depth]);
  if (has_space) tables.by_position[hash] = cached;
  return cached;
}

MEMTRACE_INLINE const Name* name_of(Frame* frame) {
  auto found = modules.find(frames::first_argument(frame));
  return found == modules.end() ? nullptr : &found->second;
}

// How many leading parts two dotted paths have in common.
int common_parts(const std::string& first, const std::string& second) {
  int parts = 0;
  for (size_t i = 0; i < first.size() && i < second.size(); ++i) {
    bool first_ends = first[i] == '.' || first[i] == '\n', second_ends = second[i] == '.' || second[i] == '\n';
    parts += first_ends && second_ends;
    if (first[i] != second[i] || first[i] == '\n') break;
  }
  return parts;
}

// A shared module goes by its place nearest to its caller, or by its caller's name if it has no place.
MEMTRACE_APART Name name_of_shared(Frame* frame) {
  Shared& shared = shared_modules[frames::first_argument(frame)];
  Name caller = 0;
  for (frame = frames::caller(frame); frame && !caller; frame = frames::caller(frame))
    if (const Name* name = name_of(frame)) caller = *name;
  Name& name = shared.by_caller[caller];
  if (name) return name;
  auto is_further = [&](Name a, Name b) { return common_parts(text_of(a), text_of(caller)) < common_parts(text_of(b), text_of(caller)); };
  return name = shared.places.empty() ? caller : *std::max_element(shared.places.begin(), shared.places.end(), is_further);
}

uint64_t identify(Frame* frame) { return frame ? uintptr_t(frame) ^ frames::position(frame) << 20 : 0; }

}  // namespace

Stack read_stack(uint64_t& top_position) {
  constexpr uint32_t kAtHand = 256;
  Frame *at_hand[kAtHand], *top = frames::any_top();
  uint64_t hash = 0;
  uint32_t count = 0;
  for (Frame* frame = top; frame; frame = frames::any_previous(frame)) {
    at_hand[count++ % kAtHand] = frame;
    hash = ((hash << 29 | hash >> 35) ^ frames::position(frame)) * 0x9E3779B97F4A7C15;
  }
  top_position = identify(top);
  auto frame_at = [&](uint32_t depth) {
    if (count - depth <= kAtHand) return at_hand[depth % kAtHand];
    Frame* frame = top;
    while (depth--) frame = frames::any_previous(frame);
    return frame;
  };

  auto found = tables.by_position.find(hash);
  bool is_known = found != tables.by_position.end() && (!found->second.stack.is_replica || found->second.driver == tables.driver);
  Cached learnt;
  const Cached& cached = is_known ? found->second : learnt = learn_stack(hash);
  Stack stack = cached.stack;
  if (stack.drives_replicas) tables.driver = cached.driver;
  if (cached.innermost_module >= 0) {
    Frame *innermost = frame_at(cached.innermost_module), *outermost = frame_at(cached.outermost_module);
    const Name* name = name_of(innermost);
    if (name) stack.module = *name ? *name : name_of_shared(innermost);
    stack.has_unnamed_module = (!name && module_of(innermost)) || (!name_of(outermost) && module_of(outermost));
  }
  return stack;
}

uint64_t top_frame_position() { return identify(frames::any_top()); }

bool is_engine_on_top() { return frames::top() && describe(frames::code(frames::top())).role == KnownFrame::Backward; }

bool inside_module_call() {
  for (Frame* frame = frames::top(); frame; frame = frames::caller(frame))
    if (frames::code(frame) == module_call) return true;
  return false;
}

PyObject* modules_on_stack() {
  std::vector<PyObject*> found;
  for (Frame* frame = frames::top(); frame; frame = frames::caller(frame)) {
    PyObject* module = module_of(frame);
    bool under_construction = PyUnicode_CompareWithASCIIString(frames::code(frame)->co_name, "__init__") == 0;
    if (module && !under_construction && (found.empty() || found.back() != module)) found.push_back(module);
  }
  PyObject* list = PyList_New(found.size());
  for (size_t i = 0; list && i < found.size(); ++i) PyList_SET_ITEM(list, i, Py_NewRef(found[found.size() - 1 - i]));
  return list;
}

PyObject* locals_of(PyObject* frame) {
  if (!PyFrame_Check(frame)) return PyErr_Format(PyExc_TypeError, "not a frame");
  PyObject* list = PyList_New(0);
  frames::for_each_local(reinterpret_cast<PyFrameObject*>(frame), [&](PyObject* name, PyObject* value) {
    PyObject* pair = list ? PyTuple_Pack(2, name, value) : nullptr;
    if (!pair || PyList_Append(list, pair)) Py_CLEAR(list);
    Py_XDECREF(pair);
  });
  return list;
}

int optimizer_steps_on_stack() {
  int count = 0;
  locked_if(g_recording, [&] {
    for (Frame* frame = frames::top(); frame; frame = frames::caller(frame))
      count += describe(frames::code(frame)).role == KnownFrame::OptimizerStep;
  });
  return count;
}

const std::vector<int32_t>* frames_of(int32_t stack) {
  auto found = tables.stacks.find(stack);
  return found == tables.stacks.end() ? nullptr : found->second;
}

int32_t stack_on_top_of(int32_t inner, int32_t outer) {
  int32_t& id = tables.joined[{inner, outer}];
  if (!id && frames_of(inner) && frames_of(outer)) {
    std::vector<int32_t> ids = *frames_of(inner);
    ids.insert(ids.end(), frames_of(outer)->begin(), frames_of(outer)->end());
    id = stack_id(std::move(ids), true);
  }
  return id ? id : outer;
}

bool is_remembered(int32_t stack) { return stack > last_stack_id - int32_t(tables.stacks.size()); }

void name_module(const void* module, std::vector<Name> places) {
  forget_module(module);
  modules[module] = places.size() == 1 ? places[0] : 0;
  if (places.size() != 1) shared_modules[module].places = std::move(places);
}

void forget_module(const void* module) {
  modules.erase(module);
  shared_modules.erase(module);
}

void reset_stacks() {
  tables = {};
  modules.clear();
  shared_modules.clear();
}

void add_known_frame(std::string file_suffix, std::string function, KnownFrame role) {
  known_frames.emplace(std::move(function), std::make_pair(std::move(file_suffix), role));
}

void add_own_directory(std::string directory) { own_directories.push_back(std::move(directory)); }

void watch_stacks(PyObject* type) {
  module_type = reinterpret_cast<PyTypeObject*>(Py_NewRef(type));
  destroy_code = PyCode_Type.tp_dealloc;
  PyCode_Type.tp_dealloc = forget_code;
}

}  // namespace memtrace
