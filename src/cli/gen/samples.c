/* Turns prompts into tasks. Each sample is an item of the pipeline, and no line is read while the latest
 * prompt has samples left to start. */
#include <string.h>

#include "cli/common/program.h"
#include "cli/gen/gen.h"

static void release_prompt(gen_prompt *shared) {
    if (shared != NULL && --shared->users == 0) {
        cli_generation_free(&shared->generation);
        free(shared);
    }
}

void gen_end_sampling(generator *gen) {
    mesh_samples_free(gen->samples);
    release_prompt(gen->sampled);
    gen->samples = NULL;
    gen->sampled = NULL;
}

static mesh_status begin_sampling(generator *gen, gen_sample *sample, const cli_line *line) {
    sample->shared = mesh_allocate(1, sizeof *sample->shared);
    if (sample->shared == NULL) {
        return MESH_ERROR_MEMORY;
    }
    sample->shared->users = 1;
    cli_generation *generation = &sample->shared->generation;
    const bool shows_prompt = !gen->flags.engine.json;
    MESH_TRY(cli_generation_read(generation, &gen->flags.generation, &gen->engine, line, shows_prompt));
    MESH_TRY(cli_generation_prepare(generation, &gen->flags.generation, &gen->engine));
    gen_note_unknown_fields(gen, sample);
    mesh_request request = cli_settings_request(&generation->settings);
    request.logprobs = gen->flags.logprobs;
    request.top_count = (int32_t)gen->flags.top_logprobs;
    MESH_TRY(mesh_samples_create(gen->engine.context, generation->prompt, &request, &gen->samples));
    gen->sampled = sample->shared;
    gen->sampled->users++;
    gen->sampled_line = line->number;
    gen->next_sample = 0;
    return MESH_OK;
}

static mesh_status read_next(void *user, bool wait, cli_line *line) {
    generator *gen = user;
    if (gen->samples == NULL) {
        return cli_pipeline_read(&gen->pipeline, wait, line);
    }
    const cli_line_state state = mesh_samples_ready(gen->samples) ? CLI_LINE_READY : CLI_LINE_PENDING;
    *line = (cli_line){state, "", 0, gen->sampled_line};
    return MESH_OK;
}

static mesh_status start(void *user, cli_item *item, const cli_line *line) {
    generator *gen = user;
    gen_sample *sample = (gen_sample *)item;
    sample->start_time = cli_seconds();
    if (gen->samples == NULL) {
        MESH_TRY(begin_sampling(gen, sample, line));
    } else {
        sample->shared = gen->sampled;
        sample->shared->users++;
    }
    sample->index = gen->next_sample++;
    const mesh_status status = mesh_samples_start(gen->samples, sample->index, item, &item->task);
    /* What refuses a prompt's first sample would refuse them all. */
    if (gen->next_sample == (size_t)gen->flags.samples || (status != MESH_OK && sample->index == 0)) {
        gen_end_sampling(gen);
    }
    if (status == MESH_OK && !gen->flags.engine.json) {
        sample->follows_text = gen->shown_texts++ > 0;
        if (sample->shared->generation.settings.beams == 1) { /* a search may find nothing to show */
            gen_show_prompt(gen, sample);
        }
    }
    return status;
}

/* There is only one sample, so the result has the whole prompt. */
static mesh_status keep_tokens(generator *gen, const mesh_result *result) {
    gen->all_count = result->given_count + result->generated_count;
    gen->all_tokens = mesh_allocate(gen->all_count, sizeof *gen->all_tokens);
    if (gen->all_tokens == NULL) {
        return MESH_ERROR_MEMORY;
    }
    memcpy(gen->all_tokens, result->tokens, gen->all_count * sizeof *gen->all_tokens);
    return MESH_OK;
}

static mesh_status advance(void *user, cli_item *item, const mesh_task_state *state) {
    generator *gen = user;
    gen_sample *sample = (gen_sample *)item;
    const mesh_result *result = state->result;
    sample->last_time = cli_seconds();
    if (sample->generated == 0) {
        sample->first_time = sample->last_time;
    }
    sample->seed = state->request->seed;
    sample->generated = result->generated_count;
    sample->finish = result->finish;
    sample->digest = result->digest;
    if (state->finished && (gen->flags.logits != NULL || gen->flags.hidden != NULL)) {
        MESH_TRY(keep_tokens(gen, result));
    }
    if (gen->flags.engine.json) {
        return state->finished ? gen_write_record(gen, sample) : MESH_OK;
    }
    if (!sample->prompt_shown) {
        gen_show_prompt(gen, sample);
    }
    gen_show_growth(sample, result);
    return MESH_OK;
}

static void reject(void *user, cli_item *item) {
    gen_write_error(user, (gen_sample *)item);
}

static void retire(void *user, const cli_item *item) {
    generator *gen = user;
    const gen_sample *sample = (const gen_sample *)item;
    gen->generated += sample->generated;
    gen_note_sample(gen, sample);
}

static void release(void *user, cli_item *item) {
    (void)user;
    release_prompt(((gen_sample *)item)->shared);
}

const cli_stages gen_stages = {.item_size = sizeof(gen_sample),
                               .read = read_next,
                               .start = start,
                               .advance = advance,
                               .reject = reject,
                               .retire = retire,
                               .release = release};
