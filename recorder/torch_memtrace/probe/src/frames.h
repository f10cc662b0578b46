// Reads the calling thread's own Python frames without the GIL. Nothing here allocates a Python object or
// changes a reference count, and a thread's frames cannot change while it is in here.
#pragma once
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe.h>
#elif PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_frame.h>
#endif

#include <string>

namespace memtrace::frames {

#if PY_VERSION_HEX >= 0x030B0000
using Frame = _PyInterpreterFrame;

inline bool is_complete(Frame* frame) { return !_PyFrame_IsIncomplete(frame); }
inline Frame* any_previous(Frame* frame) { return frame->previous; }
#if PY_VERSION_HEX >= 0x030D0000
inline uint64_t position(Frame* frame) { return uintptr_t(frame->instr_ptr); }
#else
inline uint64_t position(Frame* frame) { return uintptr_t(frame->prev_instr); }
#endif
inline int instruction(Frame* frame) { return _PyInterpreterFrame_LASTI(frame); }
inline PyObject* function_name(PyCodeObject* code) { return code->co_qualname; }
#else
using Frame = PyFrameObject;

inline bool is_complete(Frame*) { return true; }
inline Frame* any_previous(Frame* frame) { return frame->f_back; }
inline uint64_t position(Frame* frame) { return uintptr_t(frame->f_code) ^ uint64_t(frame->f_lasti) << 44; }
inline int instruction(Frame* frame) { return frame->f_lasti; }
inline PyObject* function_name(PyCodeObject* code) { return code->co_name; }
#endif

// `any_top` and `any_previous` include the interpreter's own frames, which it takes a read of the code to tell apart.
inline Frame* any_top() {
  PyThreadState* state = PyGILState_GetThisThreadState();
  if (!state) return nullptr;
#if PY_VERSION_HEX >= 0x030D0000
  return state->current_frame;
#elif PY_VERSION_HEX >= 0x030B0000
  return state->cframe->current_frame;
#else
  return state->frame;
#endif
}

inline Frame* skip_incomplete(Frame* frame) {
  while (frame && !is_complete(frame)) frame = any_previous(frame);
  return frame;
}
inline Frame* top() { return skip_incomplete(any_top()); }
inline Frame* caller(Frame* frame) { return skip_incomplete(any_previous(frame)); }

inline PyCodeObject* code(Frame* frame) {
#if PY_VERSION_HEX >= 0x030D0000
  return _PyFrame_GetCode(frame);
#else
  return frame->f_code;
#endif
}

inline int line(PyCodeObject* code, int instruction) { return PyCode_Addr2Line(code, 2 * instruction); }

inline PyObject* first_argument(Frame* frame) {
  if (code(frame)->co_argcount == 0) return nullptr;
#if PY_VERSION_HEX >= 0x030E0000
  PyObject* value = PyStackRef_IsNull(frame->localsplus[0]) ? nullptr : PyStackRef_AsPyObjectBorrow(frame->localsplus[0]);
#elif PY_VERSION_HEX >= 0x030B0000
  PyObject* value = frame->localsplus[0];
#else
  PyObject* value = frame->f_localsplus[0];
  PyCodeObject* body = frame->f_code;
  for (Py_ssize_t i = 0; !value && body->co_cell2arg && i < PyTuple_GET_SIZE(body->co_cellvars); ++i)
    if (body->co_cell2arg[i] == 0) value = frame->f_localsplus[body->co_nlocals + i];
#endif
  return value && PyCell_Check(value) ? PyCell_GET(value) : value;  // a closure captured it
}

// PyUnicode_AsUTF8 allocates, which crashes without the GIL, and refuses the surrogates of undecodable paths.
inline std::string utf8(PyObject* text) {
  if (PyUnicode_IS_ASCII(text)) return {static_cast<const char*>(PyUnicode_DATA(text)), size_t(PyUnicode_GET_LENGTH(text))};
  std::string out;
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text); ++i) {
    Py_UCS4 point = PyUnicode_READ(PyUnicode_KIND(text), PyUnicode_DATA(text), i);
    int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    constexpr unsigned char kLead[] = {0, 0xC0, 0xE0, 0xF0};
    out += char(kLead[following] | point >> 6 * following);
    while (following--) out += char(0x80 | (point >> 6 * following & 0x3F));
  }
  return out;
}

// The rest needs the GIL.

// Calls `each(name, value)` for a frame's variables. `f_locals` would keep those that are deleted later alive.
template <class Each>
void for_each_local(PyFrameObject* object, Each each) {
  auto show = [&](PyObject* name, PyObject* value) {
    if (value && PyCell_Check(value)) value = PyCell_GET(value);
    if (value) each(name, value);
  };
#if PY_VERSION_HEX >= 0x030B0000
  Frame* frame = object->f_frame;
  PyObject* names = code(frame)->co_localsplusnames;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); ++i) {
#if PY_VERSION_HEX >= 0x030E0000
    if (!PyStackRef_IsNull(frame->localsplus[i])) show(PyTuple_GET_ITEM(names, i), PyStackRef_AsPyObjectBorrow(frame->localsplus[i]));
#else
    show(PyTuple_GET_ITEM(names, i), frame->localsplus[i]);
#endif
  }
#else
  PyObject** value = object->f_localsplus;
  for (PyObject* names : {object->f_code->co_varnames, object->f_code->co_cellvars, object->f_code->co_freevars})
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); ++i) show(PyTuple_GET_ITEM(names, i), *value++);
#endif
}

inline std::string free_variable(PyCodeObject* code, Py_ssize_t index) {
#if PY_VERSION_HEX >= 0x030B0000
  return utf8(PyTuple_GET_ITEM(code->co_localsplusnames, code->co_nlocalsplus - code->co_nfreevars + index));
#else
  return utf8(PyTuple_GET_ITEM(code->co_freevars, index));
#endif
}

}  // namespace memtrace::frames
