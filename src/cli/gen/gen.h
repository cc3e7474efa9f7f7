/* The parts of mesh-gen. */
#ifndef MESH_CLI_GEN_H
#define MESH_CLI_GEN_H

#include "cli/common/generation.h"
#include "cli/common/output.h"
#include "cli/common/pipeline.h"

typedef struct gen_flags {
    cli_engine_flags engine;
    cli_generation_flags generation;
    int64_t samples;
    bool logprobs;
    int64_t top_logprobs;
    const char *logits;
    const char *hidden;
} gen_flags;

/* What the samples of one prompt share. */
typedef struct gen_prompt {
    cli_generation generation;
    size_t users;
} gen_prompt;

typedef struct gen_sample {
    cli_item base;
    gen_prompt *shared;
    size_t index;
    uint64_t seed;
    bool follows_text; /* of another sample */
    bool prompt_shown;
    size_t shown; /* bytes of text, or without a tokenizer ids */
    double start_time;
    double first_time; /* of the first generated token */
    double last_time;
    size_t generated;
    mesh_finish finish;
    uint64_t digest;
} gen_sample;

typedef struct generator {
    gen_flags flags;
    cli_engine engine;
    cli_pipeline pipeline;
    char identity[33];

    /* The prompt that has samples yet to start. Both are NULL if there is none. */
    mesh_samples *samples;
    gen_prompt *sampled;
    size_t sampled_line;
    size_t next_sample;

    size_t shown_texts;
    size_t generated;
    mesh_buffer noted_fields;
    int32_t *all_tokens; /* for --logits and --hidden */
    size_t all_count;
} generator;

/* samples.c */
extern const cli_stages gen_stages;

/* Lets go of the prompt whose samples are being started. */
void gen_end_sampling(generator *gen);

/* report.c */
void gen_show_prompt(generator *gen, gen_sample *sample);
void gen_show_growth(gen_sample *sample, const mesh_result *result);
mesh_status gen_write_record(const generator *gen, gen_sample *sample);
void gen_write_error(const generator *gen, gen_sample *sample);
void gen_note_unknown_fields(generator *gen, const gen_sample *sample);
void gen_note_sample(const generator *gen, const gen_sample *sample);
void gen_note_totals(const generator *gen);

/* arrays.c. Either file may be NULL. */
mesh_status gen_save_arrays(const generator *gen, cli_file *logits, cli_file *hidden);

#endif
