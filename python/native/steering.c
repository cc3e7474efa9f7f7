/* A request's steering from Python objects, and the way back into Python for its callback. */
#include "native.h"

_Static_assert(sizeof(mesh_logit_bias) == 8, "_steering.py packs this struct");

/* Whichever thread steps runs this, and holds the runner's lock meanwhile. So the garbage collector is kept
 * from ending a dropped stream here, which would wait for that lock. */
static bool ask_python(void *user, const int32_t *generated, size_t count, uint8_t *allowed) {
    const order *item = ((const order_part *)user)->order;
    const Py_ssize_t vocabulary = mesh_model_describe(item->batch->runner->model)->vocabulary;
    const PyGILState_STATE gil = PyGILState_Ensure();
    const int collects = PyGC_Disable();
    PyObject *answer = PyObject_CallFunction(item->constraint, "y#", (const char *)generated,
                                             (Py_ssize_t)(count * sizeof *generated));
    const bool answered = answer != NULL && PyBytes_Check(answer) && PyBytes_Size(answer) == vocabulary;
    if (answered) {
        memcpy(allowed, PyBytes_AsString(answer), (size_t)vocabulary);
    } else if (answer == NULL) {
        PyErr_WriteUnraisable(item->constraint);
    }
    Py_XDECREF(answer);
    if (collects) {
        PyGC_Enable();
    }
    PyGILState_Release(gil);
    return answered;
}

bool steering_read(PyObject *steering, order *item) {
    mesh_request *request = &item->request;
    const char *biases = NULL, *bans = NULL, *choices = NULL, *eos = NULL;
    Py_ssize_t biases_size = 0, bans_size = 0, choices_size = 0, eos_size = 0, min_steps = 0;
    int slide = 0;
    PyObject *constraint = NULL;
    if (steering == Py_None) {
        return true;
    }
    if (!PyArg_ParseTuple(steering, "y#y#y#y#nffiifpO", &biases, &biases_size, &bans, &bans_size, &choices,
                          &choices_size, &eos, &eos_size, &min_steps, &request->presence_penalty,
                          &request->frequency_penalty, &request->no_repeat_ngram, &request->beams,
                          &request->length_penalty, &slide, &constraint)) {
        return false;
    }
    request->logit_bias_count = (size_t)biases_size / sizeof *request->logit_biases;
    request->eos_token_count = (size_t)eos_size / sizeof *request->eos_tokens;
    request->min_steps = (size_t)min_steps;
    request->slide = slide;
    request->allowed_tokens = constraint != Py_None ? ask_python : NULL;
    item->constraint = constraint;
    request->logit_biases = copy_new(biases, biases_size, 0);
    request->eos_tokens = copy_new(eos, eos_size, 0);
    request->bans = strings_new(bans, (size_t)bans_size, &request->ban_count);
    request->choices = strings_new(choices, (size_t)choices_size, &request->choice_count);
    return request->logit_biases && request->eos_tokens && request->bans && request->choices;
}
