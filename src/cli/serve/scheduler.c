#include "cli/serve/scheduler.h"

#include <stdio.h>
#include <sys/eventfd.h>

#include "base/system.h"
#include "cli/common/program.h"

TAILQ_HEAD(completion_list, serve_completion);

struct serve_scheduler {
    mesh_context *context;
    int wake;
    pthread_t thread;

    /* The thread's alone. */
    struct completion_list active; /* oldest first */
    serve_engine_metrics metrics;  /* its running choices are all those that have a task */
    uint64_t last_group;
    bool has_update;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct completion_list arrived;
    uint64_t arrived_choices;
    bool stopping;
    serve_engine_metrics published;
    mesh_status status;
    char failure[MESH_MESSAGE_CAPACITY];
};

static void end_choice(serve_scheduler *scheduler, serve_choice *choice) {
    scheduler->metrics.choices_running -= choice->task != NULL;
    mesh_task_free(choice->task);
    choice->task = NULL;
}

static void drop(serve_scheduler *scheduler, serve_completion *completion) {
    for (size_t i = 0; i < completion->choice_count; i++) {
        end_choice(scheduler, &completion->choices[i]);
        mesh_samples_free(completion->choices[i].samples);
    }
    scheduler->metrics.choices_waiting -= completion->unstarted;
    TAILQ_REMOVE(&scheduler->active, completion, link);
    serve_completion_release(completion);
}

static void fail(serve_scheduler *scheduler, serve_completion *completion, mesh_status status) {
    serve_completion_fail(completion, status);
    scheduler->has_update = true;
    drop(scheduler, completion);
}

static void drop_unwanted(serve_scheduler *scheduler, bool all) {
    for (serve_completion *completion = TAILQ_FIRST(&scheduler->active), *next = NULL; completion != NULL;
         completion = next) {
        next = TAILQ_NEXT(completion, link);
        if (all || completion->abandoned) {
            drop(scheduler, completion);
        }
    }
}

static serve_choice *next_to_start(serve_completion *completion) {
    while (completion->first_unstarted < completion->choice_count &&
           completion->choices[completion->first_unstarted].started) {
        completion->first_unstarted++;
    }
    for (size_t i = completion->first_unstarted; i < completion->choice_count; i++) {
        serve_choice *choice = &completion->choices[i];
        const serve_choice *first = choice - choice->sample;
        if (!choice->started && (choice == first || mesh_samples_ready(first->samples))) {
            return choice;
        }
    }
    return NULL;
}

static mesh_request request_for(const serve_choice *first) {
    const serve_request *asked = &first->completion->request;
    mesh_request request = cli_settings_request(&asked->settings);
    request.score_from = serve_scores_prompts(asked) ? 0 : MESH_SCORE_NONE;
    request.logprobs = asked->logprobs;
    request.top_count = (int32_t)asked->top_count;
    request.seed = first->prompt->seed;
    request.group = first->completion->group;
    return request;
}

static mesh_status start_scoring(serve_scheduler *scheduler, serve_choice *choice) {
    mesh_request request = request_for(choice);
    request.user = choice;
    return mesh_task_score_words(scheduler->context, choice->prompt->fitted, &request, &choice->task);
}

/* The choices of a prompt start in order. */
static mesh_status start_sample(serve_scheduler *scheduler, serve_choice *choice) {
    serve_choice *first = choice - choice->sample;
    if (choice == first) {
        const mesh_request request = request_for(first);
        MESH_TRY(mesh_samples_create(scheduler->context, first->prompt->fitted, &request, &first->samples));
    }
    MESH_TRY(mesh_samples_start(first->samples, choice->sample, choice, &choice->task));
    if (choice->sample + 1 == choice->completion->request.samples) {
        mesh_samples_free(first->samples);
        first->samples = NULL;
    }
    return MESH_OK;
}

static mesh_status start_choice(serve_scheduler *scheduler, serve_choice *choice) {
    const bool scores = choice->completion->request.route == SERVE_ROUTE_SCORE;
    scheduler->metrics.prompt_tokens += choice->sample == 0 ? choice->prompt->fitted->count : 0;
    MESH_TRY(scores ? start_scoring(scheduler, choice) : start_sample(scheduler, choice));
    choice->started = true;
    choice->completion->unstarted--;
    scheduler->metrics.choices_waiting--;
    scheduler->metrics.choices_running++;
    return MESH_OK;
}

/* The least number of choices that each completion may run, for all the places to be taken. */
static size_t fair_share(const serve_scheduler *scheduler) {
    const size_t places = (size_t)mesh_context_describe(scheduler->context)->max_sequences;
    for (size_t share = 1;;) {
        size_t taken = 0;
        size_t wanting_more = 0;
        const serve_completion *completion = NULL;
        TAILQ_FOREACH(completion, &scheduler->active, link) {
            taken += completion->unfinished < share ? completion->unfinished : share;
            wanting_more += completion->unfinished > share;
        }
        if (taken >= places || wanting_more == 0) {
            return share;
        }
        share += (places - taken + wanting_more - 1) / wanting_more;
    }
}

static mesh_status start_share(serve_scheduler *scheduler, serve_completion *completion, size_t share) {
    for (serve_choice *choice = NULL; completion->unfinished - completion->unstarted < share &&
                                      (choice = next_to_start(completion)) != NULL;) {
        MESH_TRY(start_choice(scheduler, choice));
    }
    return MESH_OK;
}

/* A completion starts its share of choices even if the batch is full. Each completion is a group of its own,
 * so the engine then pauses the choices that another has beyond its share. */
static void start_choices(serve_scheduler *scheduler) {
    const size_t share = fair_share(scheduler);
    for (serve_completion *completion = TAILQ_FIRST(&scheduler->active), *next = NULL; completion != NULL;
         completion = next) {
        next = TAILQ_NEXT(completion, link);
        const mesh_status status = start_share(scheduler, completion, share);
        if (status != MESH_OK) {
            fail(scheduler, completion, status);
        }
    }
}

static mesh_status take_result(serve_scheduler *scheduler, serve_choice *choice) {
    serve_completion *completion = choice->completion;
    const mesh_task_state *state = mesh_task_update(choice->task);
    const mesh_result *result = state->result;
    if (state->status != MESH_OK) {
        return MESH_FAIL(state->status, "%s", state->error);
    }
    if (result->generated_count == 0 && !state->finished) {
        return MESH_OK;
    }
    MESH_TRY(state->finished ? serve_choice_keep_words(choice, state) : MESH_OK);
    MESH_TRY(state->finished ? serve_choice_keep_run(choice) : MESH_OK);
    if (choice->progress.generated == 0) {
        choice->seed = state->request->seed;
    }
    if (!completion->has_results) {
        serve_observe(&scheduler->metrics.first_token, cli_seconds() - completion->arrival);
    }
    scheduler->metrics.generated_tokens += result->generated_count - choice->progress.generated;
    serve_choice_record(choice, result);
    scheduler->has_update = scheduler->has_update || completion->has_update;
    if (state->finished) {
        end_choice(scheduler, choice);
    }
    return MESH_OK;
}

static void collect(serve_scheduler *scheduler) {
    for (mesh_sequence *sequence = NULL; (sequence = mesh_poll(scheduler->context)) != NULL;) {
        serve_choice *choice = mesh_sequence_result(sequence)->user;
        serve_completion *completion = choice->completion;
        const mesh_status status = take_result(scheduler, choice);
        if (status != MESH_OK) {
            fail(scheduler, completion, status);
        } else if (completion->unfinished == 0) {
            serve_observe(&scheduler->metrics.duration, cli_seconds() - completion->arrival);
            drop(scheduler, completion);
        }
    }
}

static void step(serve_scheduler *scheduler) {
    const mesh_status status = mesh_step(scheduler->context);
    if (status != MESH_OK) {
        pthread_mutex_lock(&scheduler->lock);
        scheduler->status = status;
        snprintf(scheduler->failure, sizeof scheduler->failure, "%s", mesh_last_error());
        pthread_mutex_unlock(&scheduler->lock);
        scheduler->has_update = true;
    }
}

static void publish(serve_scheduler *scheduler) {
    const mesh_context_info *info = mesh_context_describe(scheduler->context);
    serve_engine_metrics *metrics = &scheduler->metrics;
    metrics->steps = info->steps;
    metrics->rows_computed = info->rows_computed;
    metrics->rows_reused = info->rows_reused;
    metrics->evictions = info->evictions;
    metrics->pages_in_use = info->pages_in_use;
    metrics->page_budget = info->page_budget;
    const uint64_t places = (uint64_t)info->max_sequences;
    const uint64_t without_place = metrics->choices_running > places ? metrics->choices_running - places : 0;
    pthread_mutex_lock(&scheduler->lock);
    scheduler->published = *metrics;
    scheduler->published.choices_running -= without_place;
    scheduler->published.choices_waiting += without_place;
    pthread_mutex_unlock(&scheduler->lock);
    if (scheduler->has_update) {
        scheduler->has_update = false;
        eventfd_write(scheduler->wake, 1);
    }
}

/* Sleeps while there is no work. Returns false when it is time to stop. */
static bool take_arrivals(serve_scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    while (!scheduler->stopping && TAILQ_EMPTY(&scheduler->arrived) && TAILQ_EMPTY(&scheduler->active)) {
        pthread_cond_wait(&scheduler->changed, &scheduler->lock);
    }
    serve_completion *completion = NULL;
    TAILQ_FOREACH(completion, &scheduler->arrived, link) {
        completion->group = ++scheduler->last_group;
    }
    scheduler->metrics.choices_waiting += scheduler->arrived_choices;
    scheduler->published.choices_waiting += scheduler->arrived_choices;
    scheduler->arrived_choices = 0;
    TAILQ_CONCAT(&scheduler->active, &scheduler->arrived, link);
    const bool going_on = !scheduler->stopping;
    pthread_mutex_unlock(&scheduler->lock);
    return going_on;
}

static void *run(void *argument) {
    serve_scheduler *scheduler = argument;
    while (take_arrivals(scheduler)) {
        drop_unwanted(scheduler, false);
        start_choices(scheduler);
        step(scheduler);
        collect(scheduler);
        publish(scheduler);
    }
    drop_unwanted(scheduler, true);
    return NULL;
}

mesh_status serve_scheduler_start(mesh_context *context, int wake, serve_scheduler **scheduler) {
    serve_scheduler *made = mesh_allocate(1, sizeof *made);
    *scheduler = NULL;
    if (made == NULL) {
        return MESH_ERROR_MEMORY;
    }
    *made = (serve_scheduler){.context = context,
                              .wake = wake,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&made->active);
    TAILQ_INIT(&made->arrived);
    publish(made);
    const mesh_status status = mesh_start_thread(&made->thread, run, made);
    if (status != MESH_OK) {
        free(made);
        return status;
    }
    *scheduler = made;
    return MESH_OK;
}

void serve_scheduler_stop(serve_scheduler *scheduler) {
    if (scheduler == NULL) {
        return;
    }
    pthread_mutex_lock(&scheduler->lock);
    scheduler->stopping = true;
    pthread_cond_signal(&scheduler->changed);
    pthread_mutex_unlock(&scheduler->lock);
    pthread_join(scheduler->thread, NULL);
    free(scheduler);
}

void serve_scheduler_add(serve_scheduler *scheduler, serve_completion *completion) {
    completion->owners++;
    completion->arrival = cli_seconds();
    pthread_mutex_lock(&scheduler->lock);
    TAILQ_INSERT_TAIL(&scheduler->arrived, completion, link);
    scheduler->arrived_choices += completion->choice_count;
    pthread_cond_signal(&scheduler->changed);
    pthread_mutex_unlock(&scheduler->lock);
}

serve_engine_metrics serve_scheduler_metrics(serve_scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    serve_engine_metrics metrics = scheduler->published;
    metrics.choices_waiting += scheduler->arrived_choices;
    pthread_mutex_unlock(&scheduler->lock);
    return metrics;
}

mesh_status serve_scheduler_status(serve_scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    const mesh_status status = scheduler->status;
    if (status != MESH_OK) {
        mesh_set_error("%s", scheduler->failure);
    }
    pthread_mutex_unlock(&scheduler->lock);
    return status;
}
