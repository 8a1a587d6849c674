/* Prints the column of src/layout.rs that belongs to the headers it is compiled with. */
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define VALUE(name, value) printf(#name " %zu\n", (size_t)(value))
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))

static size_t string_kind_bit(void) {
    PyASCIIObject string = {0};
    uint32_t state;
    string.state.kind = 1;
    memcpy(&state, &string.state, sizeof state);
    return __builtin_ctz(state);
}

int main(void) {
#if PY_MINOR_VERSION >= 13
    FIELD(runtime_interpreters, _Py_DebugOffsets, runtime_state.interpreters_head);
    FIELD(interpreter_next, _Py_DebugOffsets, interpreter_state.next);
    FIELD(interpreter_threads, _Py_DebugOffsets, interpreter_state.threads_head);
#else
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(interpreter_next, PyInterpreterState, next);
#if PY_MINOR_VERSION >= 11
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
#else
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
#endif
#endif
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_pthread, PyThreadState, thread_id);

#if PY_MINOR_VERSION <= 10
    FIELD(thread_frame, PyThreadState, frame);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_caller, PyFrameObject, f_back);
    FIELD(frame_instruction, PyFrameObject, f_lasti);
    FIELD(code_name, PyCodeObject, co_name);
#else
    FIELD(thread_tid, PyThreadState, native_thread_id);
    FIELD(frame_caller, _PyInterpreterFrame, previous);
    FIELD(frame_owner, _PyInterpreterFrame, owner);
    FIELD(code_name, PyCodeObject, co_qualname);
    FIELD(code_first_traceable, PyCodeObject, _co_firsttraceable);
    FIELD(code_instructions, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    FIELD(thread_frame, PyThreadState, cframe);
    FIELD(cframe_frame, _PyCFrame, current_frame);
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
    FIELD(thread_frame, PyThreadState, current_frame);
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION == 9
    FIELD(frame_state, PyFrameObject, f_executing);
#elif PY_MINOR_VERSION == 10
    FIELD(frame_state, PyFrameObject, f_state);
#elif PY_MINOR_VERSION <= 13
    FIELD(frame_state, _PyInterpreterFrame, stacktop);
#endif
#if PY_MINOR_VERSION == 11
    FIELD(frame_is_entry, _PyInterpreterFrame, is_entry);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    FIELD(frame_copy, _PyInterpreterFrame, tlbc_index);
    FIELD(code_copies, PyCodeObject, co_tlbc);
#endif

    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION == 9
    FIELD(code_lines, PyCodeObject, co_lnotab);
#else
    FIELD(code_lines, PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION >= 12
    FIELD(code_serial, PyCodeObject, co_version);
#endif

    FIELD(object_type, PyObject, ob_type);
    FIELD(object_size, PyVarObject, ob_size);
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(string_state, PyASCIIObject, state);
    VALUE(string_kind_bit, string_kind_bit());
    VALUE(string_ascii_data, sizeof(PyASCIIObject));
    VALUE(string_data, sizeof(PyCompactUnicodeObject));
}
