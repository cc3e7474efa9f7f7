/* Watches and edits from Python objects, captures into them, and the logit lens. */
#include "native.h"

enum {
    LENS_ROWS = 128 /* between two looks at Python's signals */
};

_Static_assert(sizeof(mesh_site) == 5 * sizeof(int) && offsetof(mesh_edit, add) == 24,
               "_edits.py packs these structs");

void *copy_new(const char *bytes, Py_ssize_t size, Py_ssize_t extra) {
    void *copy = malloc((size_t)(size + extra) + 1);
    return copy != NULL ? memcpy(copy, bytes, (size_t)size) : PyErr_NoMemory();
}

bool sites_read(PyObject *sites, order *item) {
    const char *watches = NULL, *edits = NULL, *added = NULL;
    Py_ssize_t watches_size = 0, edits_size = 0, added_size = 0;
    int pooling = 0;
    if (!PyArg_ParseTuple(sites, "y#y#y#ii", &watches, &watches_size, &edits, &edits_size, &added,
                          &added_size, &item->pooled_layer, &pooling)) {
        return false;
    }
    item->pooling = (mesh_pooling)pooling;
    mesh_request *request = &item->request;
    request->watch_count = (size_t)watches_size / sizeof *request->watches;
    request->edit_count = (size_t)edits_size / sizeof *request->edits;
    request->watches = copy_new(watches, watches_size, 0);
    mesh_edit *copies = request->watches != NULL ? copy_new(edits, edits_size, added_size) : NULL;
    request->edits = copies;
    if (copies == NULL) {
        return false;
    }
    const float *values = memcpy(copies + request->edit_count, added, (size_t)added_size);
    for (size_t i = 0; i < request->edit_count; i++) {
        copies[i].add = values;
        values += copies[i].add_count;
    }
    return true;
}

PyObject *captures_new(const mesh_task_state *state) {
    PyObject *captures = PyTuple_New((Py_ssize_t)state->capture_count);
    for (size_t i = 0; i < state->capture_count && captures != NULL; i++) {
        const mesh_capture *capture = &state->captures[i];
        const size_t count = capture->layers * capture->heads * capture->rows * capture->width;
        PyObject *fields = Py_BuildValue("Nnnnn", array_new(capture->values, count, sizeof(float)),
                                         (Py_ssize_t)capture->layers, (Py_ssize_t)capture->heads,
                                         (Py_ssize_t)capture->rows, (Py_ssize_t)capture->width);
        if (fields == NULL || PyTuple_SetItem(captures, (Py_ssize_t)i, fields) < 0) {
            Py_CLEAR(captures);
        }
    }
    return captures;
}

static PyObject *point_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int point = 0;
    return PyArg_ParseTuple(arguments, "i", &point) ? PyUnicode_FromString(mesh_point_name((mesh_point)point))
                                                    : NULL;
}

static PyObject *unembed(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *parent = NULL;
    const float *states = NULL;
    Py_ssize_t size = 0;
    runner *shared = PyArg_ParseTuple(arguments, "Oy#", &parent, &states, &size)
                         ? handle_get_own(parent, &runner_kind)
                         : NULL;
    if (shared == NULL) {
        return NULL;
    }
    const size_t width = (size_t)mesh_model_describe(shared->model)->width;
    const size_t vocabulary = (size_t)mesh_model_describe(shared->model)->vocabulary;
    const size_t count = (size_t)size / sizeof *states / width;
    PyObject *array = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(count * vocabulary * sizeof(float)));
    for (size_t first = 0; first < count && array != NULL; first += LENS_ROWS) {
        float *logits = (float *)PyByteArray_AsString(array) + first * vocabulary;
        PyThreadState *thread = PyEval_SaveThread();
        const mesh_status status = runner_unembed(
            shared, states + first * width, count - first < LENS_ROWS ? count - first : LENS_ROWS, logits);
        PyEval_RestoreThread(thread);
        if (status != MESH_OK) {
            raise_last_error(status);
        }
        if (status != MESH_OK || PyErr_CheckSignals() < 0) {
            Py_CLEAR(array);
        }
    }
    return array;
}

PyMethodDef inspection_functions[] = {
    {"point_name", point_name, METH_VARARGS, NULL},
    {"unembed", unembed, METH_VARARGS, NULL},
    {0},
};
