/* The module meshlm._native. Its callers check the users' arguments; _native.pyi gives the signatures. */
#ifndef MESHLM_NATIVE_H
#define MESHLM_NATIVE_H

#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "runner.h"

enum {
    LONG_TEXT = 4096 /* bytes; a shorter text is tokenized faster than the GIL may come back */
};

/* A handle is a capsule that owns a pointer, and keeps alive the handle that the pointer depends on. So
 * nothing is freed while a call uses it, whichever thread lets go of it. */
typedef struct handle_kind {
    const char *name;
    void (*close)(void *pointer); /* runs without the GIL, and never in a child of fork() */
} handle_kind;

extern const handle_kind model_kind, runner_kind, batch_kind;

/* Takes the pointer, also if it fails. `parent` may be NULL. */
PyObject *handle_new(const handle_kind *kind, void *pointer, PyObject *parent);

/* NULL, with an exception set, if `object` is no such handle. */
void *handle_get(PyObject *object, const handle_kind *kind);

/* Like handle_get, but refuses a handle that was made before a fork(). */
void *handle_get_own(PyObject *object, const handle_kind *kind);

void handles_note_fork(void);

/* The exception that stands for a status. */
PyObject *error_new(mesh_status status, const char *message);

/* Both return NULL. */
PyObject *raise_error(mesh_status status, const char *message);
PyObject *raise_last_error(mesh_status status);

/* A bytearray with a copy of the values, for NumPy to wrap. */
PyObject *array_new(const void *values, size_t count, size_t size);

/* Takes the prompt out of its capsule, which is of no use afterwards. NULL, with an exception set, if there
 * is none. */
mesh_prompt *prompt_take(PyObject *capsule);

/* Lists and copies strings that each end in a NUL, in one allocation from malloc. */
const char **strings_new(const char *packed, size_t size, size_t *count);

/* A copy from malloc, with room for `extra` more bytes. NULL, with an exception set, on failure. */
void *copy_new(const char *bytes, Py_ssize_t size, Py_ssize_t extra);

/* As sites_read, for None or a Steering, from _steering.py. The caller keeps that until the order ends. */
bool steering_read(PyObject *steering, order *item);

/* Gives the order the fields of a Sites, from _engine.py. False, with an exception set, on failure. */
bool sites_read(PyObject *sites, order *item);

/* A tuple with the values and the shape of each of a task's captures. */
PyObject *captures_new(const mesh_task_state *state);

/* A handle for an empty batch of that runner. */
PyObject *batch_new(PyObject *parent, bool streams);

void without_gil(void (*call)(batch *), batch *work);

extern PyMethodDef model_functions[], tokenizer_functions[], prompt_functions[], batch_functions[],
    evaluation_functions[], inspection_functions[], survey_functions[], zip_functions[];

#endif
