/* Requests from Python objects, and results into them. */
#include "native.h"

static void close_batch(void *pointer) {
    batch_clear(pointer);
    free(pointer);
}

const handle_kind batch_kind = {"meshlm.batch", close_batch};

void without_gil(void (*call)(batch *), batch *work) {
    PyThreadState *thread = PyEval_SaveThread();
    call(work);
    PyEval_RestoreThread(thread);
}

PyObject *batch_new(PyObject *parent, bool streams) {
    runner *shared = handle_get_own(parent, &runner_kind);
    if (shared == NULL) {
        return NULL;
    }
    batch *work = malloc(sizeof *work);
    if (work == NULL) {
        return PyErr_NoMemory();
    }
    batch_init(work, shared, streams);
    return handle_new(&batch_kind, work, parent);
}

static PyObject *open_batch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *parent = NULL;
    int streams = 0;
    return PyArg_ParseTuple(arguments, "Op", &parent, &streams) ? batch_new(parent, streams) : NULL;
}

static PyObject *clear_batch(PyObject *Py_UNUSED(module), PyObject *handle) {
    batch *work = handle_get_own(handle, &batch_kind);
    if (work != NULL) {
        without_gil(batch_clear, work);
    } else {
        PyErr_Clear(); /* a child of fork() has nothing to stop */
    }
    Py_RETURN_NONE;
}

static PyObject *add_request(PyObject *Py_UNUSED(module), PyObject *arguments) {
    mesh_request request;
    mesh_request_init(&request, sizeof request);
    PyObject *handle = NULL, *capsule = NULL, *sites = NULL, *steering = NULL;
    const char *stops = NULL;
    Py_ssize_t number = 0, stops_size = 0, window = 0, stride = 0, steps = 0;
    int kind = 0, samples = 0, truncate = 0, logprobs = 0, ignore_eos = 0;
    unsigned long long seed = 0;
    if (!PyArg_ParseTuple(arguments, "OnOiinnipny#ppfifffKOO", &handle, &number, &capsule, &kind,
                          &request.top_count, &window, &stride, &samples, &truncate, &steps, &stops,
                          &stops_size, &ignore_eos, &logprobs, &request.temperature, &request.top_k,
                          &request.top_p, &request.min_p, &request.repeat_penalty, &seed, &sites,
                          &steering)) {
        return NULL;
    }
    request.window = (size_t)window;
    request.stride = (size_t)stride;
    request.steps = (size_t)steps;
    request.ignore_eos = ignore_eos;
    request.logprobs = logprobs;
    request.seed = seed;
    batch *work = handle_get_own(handle, &batch_kind);
    mesh_prompt *prompt = work != NULL ? prompt_take(capsule) : NULL;
    if (prompt == NULL) {
        return NULL;
    }
    order *item = order_new((order_kind)kind, prompt, (size_t)samples);
    if (item == NULL) {
        return PyErr_NoMemory();
    }
    request.stops = strings_new(stops, (size_t)stops_size, &request.stop_count);
    item->request = request;
    item->number = (size_t)number;
    const size_t keep = truncate ? MESH_TRUNCATE_FOR_STEPS : MESH_TRUNCATE_NONE;
    const mesh_status status =
        kind == ORDER_GENERATE ? mesh_prompt_fit(work->runner->model, prompt, request.steps, keep) : MESH_OK;
    const bool copied = request.stops != NULL && sites_read(sites, item) && steering_read(steering, item);
    if (!copied || status != MESH_OK) {
        order_free(item);
        return copied ? raise_last_error(status) : NULL;
    }
    TAILQ_INSERT_TAIL(&work->fresh, item, link);
    Py_RETURN_NONE;
}

static PyObject *text_new(const char *text, size_t begin, size_t end) {
    return PyUnicode_DecodeUTF8(begin < end ? text + begin : "", (Py_ssize_t)(end - begin), "replace");
}

/* Takes the value, which may be NULL. On failure the list is dropped, and becomes NULL. */
static void append(PyObject **list, PyObject *value) {
    if (value == NULL || PyList_Append(*list, value) < 0) {
        Py_CLEAR(*list);
    }
    Py_XDECREF(value);
}

static PyObject *words_new(const mesh_prompt *prompt, const mesh_task_state *state) {
    PyObject *words = PyList_New(0);
    for (size_t i = 0; i < state->word_count && words != NULL; i++) {
        const mesh_word *word = &state->words[i];
        append(&words, Py_BuildValue("Nnnndd", text_new(prompt->text, word->start, word->end),
                                     (Py_ssize_t)word->start, (Py_ssize_t)word->end,
                                     (Py_ssize_t)word->token_count, word->logprob, word->corrected_logprob));
    }
    return words;
}

/* Entries `first` up to `end` of an array, which may be NULL, with `width` four-byte values to an entry. */
static PyObject *slice_new(const void *array, size_t first, size_t end, size_t width) {
    const size_t size = width * sizeof(int32_t);
    return array_new(array != NULL && first < end ? (const char *)array + first * size : NULL, end - first,
                     size);
}

static PyObject *record_new(const order *item, mesh_task *task) {
    if (item->kind == ORDER_INSPECT || item->kind == ORDER_EMBED) {
        return PyUnicode_FromString("{}");
    }
    const runner *shared = item->batch->runner;
    const char *json = NULL;
    const mesh_status status = mesh_task_record_parts(task, shared->name, shared->identity,
                                                      MESH_RECORD_SETTINGS | MESH_RECORD_RUN, &json);
    return status == MESH_OK ? PyUnicode_FromString(json) : raise_last_error(status);
}

static PyObject *result_new(const order *item, const order_part *part) {
    const mesh_task_state *state = part->state;
    const mesh_result *result = state->result;
    const bool generates = item->kind == ORDER_GENERATE;
    const size_t first = generates ? result->given_count : item->prompt->lead;
    const size_t end = result->ready_count;
    const size_t top = result->top_count;
    const size_t labels =
        state->label != NULL ? mesh_model_describe(item->batch->runner->model)->label_count : 0;
    return Py_BuildValue(
        "NiKKNnNNNNNNnndNNNsN", text_new(result->text, 0, result->text_length), (int)result->finish,
        (unsigned long long)result->digest, (unsigned long long)state->request->seed,
        slice_new(item->prompt->tokens, 0, generates || item->kind == ORDER_INSPECT ? item->prompt->count : 0,
                  1),
        (Py_ssize_t)item->prompt->truncated, slice_new(result->tokens, first, end, 1),
        slice_new(result->logprobs, first, end, 1), slice_new(result->entropies, first, end, 1),
        slice_new(result->ranks, first, end, 1), slice_new(result->top_tokens, first, end, top),
        slice_new(result->top_logprobs, first, end, top), (Py_ssize_t)top, (Py_ssize_t)result->scored_count,
        result->logprob, words_new(item->prompt, state), record_new(item, part->task), captures_new(state),
        state->label != NULL ? state->label : "", slice_new(state->label_logits, 0, labels, 1));
}

static PyObject *outcome_new(const order *item) {
    if (item->status != MESH_OK) {
        return error_new(item->status, order_error(item));
    }
    PyObject *results = PyList_New(0);
    for (size_t i = 0; i < item->part_count && results != NULL; i++) {
        append(&results, result_new(item, &item->parts[i]));
    }
    return results;
}

static PyObject *advance(PyObject *Py_UNUSED(module), PyObject *handle) {
    batch *work = handle_get_own(handle, &batch_kind);
    if (work == NULL) {
        return NULL;
    }
    without_gil(batch_advance, work);
    PyObject *outcomes = PyList_New(0);
    for (const order *item = TAILQ_FIRST(&work->ended); item != NULL && outcomes != NULL;
         item = TAILQ_NEXT(item, link)) {
        append(&outcomes, Py_BuildValue("nN", (Py_ssize_t)item->number, outcome_new(item)));
    }
    return outcomes;
}

static PyObject *take_piece(PyObject *Py_UNUSED(module), PyObject *handle) {
    batch *work = handle_get_own(handle, &batch_kind);
    if (work == NULL) {
        return NULL;
    }
    const streamed *now = &work->streamed;
    const size_t first_token = work->tokens_taken;
    const size_t first_byte = work->text_taken;
    if (now->token_count <= first_token && now->text_length <= first_byte) {
        Py_RETURN_NONE;
    }
    PyObject *tokens = PyList_New(0);
    for (size_t i = first_token; i < now->token_count && tokens != NULL; i++) {
        append(&tokens, PyLong_FromLong(now->tokens[i]));
    }
    if (tokens == NULL) {
        return NULL;
    }
    work->tokens_taken = now->token_count;
    work->text_taken = now->text_length;
    return Py_BuildValue("NN", text_new(now->text, first_byte, now->text_length), tokens);
}

PyMethodDef batch_functions[] = {
    {"open_batch", open_batch, METH_VARARGS, NULL},
    {"add_request", add_request, METH_VARARGS, NULL},
    {"advance", advance, METH_O, NULL},
    {"take_piece", take_piece, METH_O, NULL},
    {"clear_batch", clear_batch, METH_O, NULL},
    {0},
};
