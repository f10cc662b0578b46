// Interns Python stacks, and finds the module and phase that a stack implies.
#pragma once
#include "core.h"

struct _object;  // PyObject

namespace memtrace {

// What it means when a function of torch is on the stack. probe/known_frames.py lists the functions.
enum class KnownFrame : int8_t { None, ModuleCall, OptimizerStep, Backward, DataParallel, Replica, FunctionBackward, CompiledCall };

struct Stack {
  int32_t id;  // 0 if there are no frames, or no space to define them
  Phase phase;
  Name module;
  bool has_unnamed_module;
  bool recomputing;  // a module is running beneath backward
  bool is_replica, drives_replicas, is_compiled;
  int32_t hook;  // the frames above backward, if they are a hook with code of the job's
};

// These need the GIL.
void watch_stacks(_object* module_type);
void add_own_directory(std::string directory);
void add_known_frame(std::string file_suffix, std::string function, KnownFrame role);
_object* modules_on_stack();  // a new list, outermost first
_object* locals_of(_object* frame);  // a new list of names and values
int optimizer_steps_on_stack();

// These need the lock.
Stack read_stack(uint64_t& top_position);
uint64_t top_frame_position();  // 0 on a thread that runs no Python
bool inside_module_call();
bool is_engine_on_top();
const std::vector<int32_t>* frames_of(int32_t stack);  // null if forgotten
int32_t stack_on_top_of(int32_t inner, int32_t outer);
bool is_remembered(int32_t stack);
void name_module(const void* module, std::vector<Name> places);
void forget_module(const void* module);
void reset_stacks();

}  // namespace memtrace
