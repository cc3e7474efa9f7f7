#include "native.h"

#include <pthread.h>

static PyObject *class_of(mesh_status status) {
    switch (status) {
    case MESH_ERROR_ARGUMENT:
    case MESH_ERROR_FORMAT:
    case MESH_ERROR_UNSUPPORTED:
    case MESH_ERROR_LIMIT:
        return PyExc_ValueError;
    case MESH_ERROR_NOT_FOUND:
        return PyExc_FileNotFoundError;
    case MESH_ERROR_NUMERIC:
        return PyExc_FloatingPointError;
    case MESH_ERROR_MEMORY:
        return PyExc_MemoryError;
    case MESH_ERROR_SYSTEM:
        return PyExc_OSError;
    default:
        return PyExc_RuntimeError;
    }
}

PyObject *error_new(mesh_status status, const char *message) {
    return PyObject_CallFunction(
        class_of(status), "N",
        PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "backslashreplace"));
}

PyObject *raise_error(mesh_status status, const char *message) {
    PyObject *error = error_new(status, message);
    if (error != NULL) {
        PyErr_SetObject(class_of(status), error);
        Py_DECREF(error);
    }
    return NULL;
}

PyObject *raise_last_error(mesh_status status) {
    return raise_error(status, mesh_last_error());
}

PyObject *array_new(const void *values, size_t count, size_t size) {
    return PyByteArray_FromStringAndSize(values, values != NULL ? (Py_ssize_t)(count * size) : 0);
}

static PyObject *make_error(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int status = 0;
    const char *message = NULL;
    return PyArg_ParseTuple(arguments, "iy", &status, &message) ? error_new(status, message) : NULL;
}

static PyMethodDef functions[] = {{"make_error", make_error, METH_VARARGS, NULL}, {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "meshlm._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void); // NOLINT(bugprone-reserved-identifier)

PyMODINIT_FUNC PyInit__native(void) {
    if (pthread_atfork(NULL, NULL, handles_note_fork) != 0) {
        return PyErr_NoMemory();
    }
    PyObject *module = PyModule_Create(&definition);
    if (module == NULL || PyModule_AddFunctions(module, model_functions) < 0 ||
        PyModule_AddFunctions(module, tokenizer_functions) < 0 ||
        PyModule_AddFunctions(module, prompt_functions) < 0 ||
        PyModule_AddFunctions(module, batch_functions) < 0 ||
        PyModule_AddFunctions(module, evaluation_functions) < 0 ||
        PyModule_AddFunctions(module, inspection_functions) < 0 ||
        PyModule_AddFunctions(module, survey_functions) < 0 ||
        PyModule_AddFunctions(module, zip_functions) < 0 ||
        PyModule_AddStringConstant(module, "VERSION", mesh_version()) < 0 ||
        PyModule_AddIntConstant(module, "MAX_TOP", MESH_MAX_TOP) < 0 ||
        PyModule_AddIntConstant(module, "MAX_BEAMS", MESH_MAX_BEAMS) < 0) {
        Py_XDECREF(module);
        return NULL;
    }
    return module;
}
