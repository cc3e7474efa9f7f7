/* Streams that compress and decompress, on the runner's context. */
#include "native.h"

typedef struct zip_stream {
    runner *runner;
    mesh_zip *zip;
} zip_stream;

static void close_zip(void *pointer) {
    zip_stream *stream = pointer;
    turns_take(&stream->runner->lock);
    mesh_zip_close(stream->zip);
    turns_give(&stream->runner->lock);
    free(stream);
}

static const handle_kind zip_kind = {"meshlm.zip", close_zip};

static PyObject *open_zip(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *parent = NULL;
    int decompress = 0;
    if (!PyArg_ParseTuple(arguments, "Op", &parent, &decompress)) {
        return NULL;
    }
    runner *shared = handle_get_own(parent, &runner_kind);
    zip_stream *stream = shared != NULL ? malloc(sizeof *stream) : NULL;
    if (stream == NULL) {
        return shared != NULL ? PyErr_NoMemory() : NULL;
    }
    stream->runner = shared;
    PyThreadState *thread = PyEval_SaveThread();
    turns_take(&shared->lock);
    const mesh_status status =
        mesh_zip_open(shared->context, decompress ? MESH_ZIP_DECOMPRESS : MESH_ZIP_COMPRESS, &stream->zip);
    turns_give(&shared->lock);
    PyEval_RestoreThread(thread);
    if (status != MESH_OK) {
        free(stream);
        return raise_last_error(status);
    }
    return handle_new(&zip_kind, stream, parent);
}

/* Feeding touches only the stream, so it needs no turn. */
static PyObject *feed_zip(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *handle = NULL;
    const char *bytes = NULL;
    Py_ssize_t length = 0;
    int last = 0;
    if (!PyArg_ParseTuple(arguments, "Oy#p", &handle, &bytes, &length, &last)) {
        return NULL;
    }
    const zip_stream *stream = handle_get_own(handle, &zip_kind);
    if (stream == NULL) {
        return NULL;
    }
    const mesh_status status = mesh_zip_feed(stream->zip, bytes, (size_t)length, last);
    return status == MESH_OK ? Py_NewRef(Py_None) : raise_last_error(status);
}

static PyObject *advance_zip(PyObject *Py_UNUSED(module), PyObject *handle) {
    const zip_stream *stream = handle_get_own(handle, &zip_kind);
    if (stream == NULL) {
        return NULL;
    }
    const mesh_zip_state *state = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const mesh_status status = runner_advance_zip(stream->runner, stream->zip, &state);
    PyEval_RestoreThread(thread);
    if (status != MESH_OK) {
        return raise_last_error(status);
    }
    return Py_BuildValue("y#NN", state->output, (Py_ssize_t)state->output_length,
                         PyBool_FromLong(state->wants_input), PyBool_FromLong(state->finished));
}

PyMethodDef zip_functions[] = {
    {"open_zip", open_zip, METH_VARARGS, NULL},
    {"feed_zip", feed_zip, METH_VARARGS, NULL},
    {"advance_zip", advance_zip, METH_O, NULL},
    {0},
};
