/* Generating once, or several samples. The first sample computes the prompt as a lone run would. Its sequence
 * is then forked and rewound to all of the prompt but the last token, and each later sample continues a fork
 * of that trunk with this one token, whose row gives it logits to sample from. */
#include "tasks/record.h"

typedef struct generation {
    mesh_task base;
    mesh_samples *waiting; /* the samples that wait for this task to compute the prompt, or NULL */
} generation;

struct mesh_samples {
    mesh_context *context;
    const mesh_prompt *prompt;
    mesh_request request;
    generation *awaited; /* its `waiting` points back here; either side may be freed first */
    mesh_sequence *trunk;
};

static void stop_waiting(mesh_samples *samples) {
    if (samples != NULL && samples->awaited != NULL) {
        samples->awaited->waiting = NULL;
        samples->awaited = NULL;
    }
}

/* If this task fails, or there is no memory for the trunk, the next sample computes the prompt instead. */
static mesh_status advance(mesh_task *task, bool *done) { // NOLINT(readability-non-const-parameter)
    mesh_samples *samples = ((generation *)task)->waiting;
    const mesh_result *result = task->state.result;
    if (samples == NULL || (result->generated_count == 0 && !*done)) {
        return MESH_OK;
    }
    if (result->status == MESH_OK && mesh_sequence_fork(task->sequence, &samples->trunk) == MESH_OK) {
        mesh_sequence_rewind(samples->trunk, task->prompt->count - 1);
    }
    stop_waiting(samples);
    return MESH_OK;
}

static void release(mesh_task *task) {
    stop_waiting(((generation *)task)->waiting);
}

static const mesh_task_kind generating = {.size = sizeof(generation),
                                          .name = MESH_TASK_GENERATE,
                                          .generates = true,
                                          .advance = advance,
                                          .release = release};

static bool allow_and_note(void *user, const int32_t *generated, size_t count, uint8_t *allowed) {
    mesh_task *task = user;
    const bool goes_on = task->request.allowed_tokens(task->request.user, generated, count, allowed);
    mesh_record_note_allowed(&task->allowed_answers, allowed, mesh_model_describe(task->model)->vocabulary);
    return goes_on;
}

static mesh_status start(mesh_context *context, const mesh_prompt *prompt, const mesh_request *request,
                         const mesh_sequence *trunk, mesh_task **task) {
    MESH_TRY(mesh_task_start(&generating, context, prompt, request, trunk, task));
    if (request->allowed_tokens != NULL) {
        mesh_sequence_set_allowed_tokens((*task)->sequence, allow_and_note, *task);
    }
    return MESH_OK;
}

mesh_status mesh_task_generate(mesh_context *context, const mesh_prompt *prompt, const mesh_request *request,
                               mesh_task **task) {
    MESH_TRY(mesh_require(task, "task"));
    *task = NULL;
    mesh_request whole;
    MESH_TRY(mesh_task_request(context, prompt, request, &whole));
    return start(context, prompt, &whole, NULL, task);
}

mesh_status mesh_samples_create(mesh_context *context, const mesh_prompt *prompt, const mesh_request *request,
                                mesh_samples **samples) {
    MESH_TRY(mesh_require(samples, "samples"));
    *samples = NULL;
    mesh_request whole;
    MESH_TRY(mesh_task_request(context, prompt, request, &whole));
    *samples = mesh_allocate(1, sizeof **samples);
    if (*samples == NULL) {
        return MESH_ERROR_MEMORY;
    }
    **samples = (mesh_samples){.context = context, .prompt = prompt, .request = whole};
    return MESH_OK;
}

bool mesh_samples_ready(const mesh_samples *samples) {
    return samples != NULL && samples->awaited == NULL;
}

/* The scores of a prompt are part of each sample's digest, and an observer is to see every row. A sequence
 * that slides may lose its prompt, and one that searches shows nothing until its end. */
static bool can_share_prompt(const mesh_request *request) {
    return request->token_count > 1 && request->score_from == MESH_SCORE_NONE && request->observer == NULL &&
           !request->slide && request->beams == 1;
}

mesh_status mesh_samples_start(mesh_samples *samples, uint64_t index, void *user, mesh_task **task) {
    MESH_TRY(mesh_require(task, "task"));
    *task = NULL;
    MESH_TRY(mesh_require(samples, "samples"));
    mesh_request request = samples->request;
    if (request.beams <= 1) {
        request.seed = mesh_sample_seed(request.seed, index);
    } else if (index < (uint64_t)request.beams) {
        request.beam_rank = (int32_t)index;
    } else {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%d beams give at most %d samples", request.beams,
                         request.beams);
    }
    request.user = user;
    MESH_TRY(start(samples->context, samples->prompt, &request, samples->trunk, task));
    if (samples->trunk == NULL && samples->awaited == NULL && can_share_prompt(&request)) {
        samples->awaited = (generation *)*task;
        samples->awaited->waiting = samples;
    }
    return MESH_OK;
}

void mesh_samples_free(mesh_samples *samples) {
    if (samples != NULL) {
        stop_waiting(samples);
        mesh_sequence_free(samples->trunk);
        free(samples);
    }
}
