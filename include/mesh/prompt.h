/* A prompt: the tokens that a model is given for a text, with BOS and a context before them. */
#ifndef MESH_PROMPT_H
#define MESH_PROMPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model.h"
#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For mesh_prompt_fit. */
#define MESH_TRUNCATE_NONE 0
#define MESH_TRUNCATE_FOR_STEPS SIZE_MAX

/* Signs that a text is not what its user meant. They change no token. Later releases may add more. */
enum {
    MESH_WARNING_NOT_UTF8 = 1,      /* in the text or the context */
    MESH_WARNING_CR_LINE_ENDS = 2,  /* likewise: lines end in CRLF, or in CR alone */
    MESH_WARNING_MISSING_SPACE = 4, /* the text's first word runs on from the context */
    MESH_WARNING_EARLY_SPACE =
        8 /* the space before that word ends the context, so it is a token of its own */
};

/* Made by the library, which may add fields at the end. Threads may share one. */
typedef struct mesh_prompt {
    const int32_t *tokens; /* BOS and the context, then the text */
    size_t count;
    size_t lead; /* how many of the tokens come before the text */

    /* Both are NULL without a tokenizer, and with `tokens_only`. Token i stands for text[offsets[i]] up to
     * text[offsets[i + 1]]. The lead, and other tokens that the caller did not give, cover no bytes. */
    const char *text; /* NUL-terminated, but may hold any bytes */
    const size_t *offsets;
    size_t text_length;

    /* Set by mesh_prompt_fit. */
    size_t truncated; /* how many tokens it dropped */
    size_t steps;     /* as many of the steps as the context has room for */

    uint32_t warnings; /* MESH_WARNING_ flags */
} mesh_prompt;

/* Fill with mesh_prompt_options_init, then change what you need. What it points to is copied. */
typedef struct mesh_prompt_options {
    size_t size;

    /* Give ids, a text or regions. With none of them, the text is empty. */
    const int32_t *tokens;
    size_t token_count;
    const char *text;
    size_t text_length; /* default SIZE_MAX: up to the NUL */
    /* Parts of a text, for mesh_task_score_words to score one by one. Each loses the ASCII white space at its
     * ends, and one space joins it to the region or context before it. */
    const char *const *regions;
    size_t region_count;

    /* Comes before the text, which is tokenized apart from it. One context can serve many prompts. */
    const mesh_prompt *context;
    /* Start from the BOS token. There is only one, even if the context or the tokenizer brings it too. */
    bool bos;
    bool add_special_tokens; /* default true: keep the BOS and EOS that the tokenizer puts around a text */
    bool plain;              /* special tokens such as <|endoftext|> are ordinary text */
    bool tokens_only;        /* save the time and memory of `text` and `offsets` */
    /* Fail with MESH_ERROR_LIMIT, before tokenizing, if the text has more bytes than any that fits in the
     * model's context. mesh_prompt_fit judges the rest. */
    bool must_fit;

    /* A conversation, in place of ids, a text or regions. The text is each turn followed by end-of-text, as
     * DialoGPT was trained, and the tokenizer adds nothing around it. Fails with MESH_ERROR_UNSUPPORTED if
     * the model has another chat template. */
    const char *const *turns;
    size_t turn_count;
} mesh_prompt_options;

/* Pass sizeof *options, so that a program keeps working when the struct gains fields. Accepts NULL. */
MESH_API void mesh_prompt_options_init(mesh_prompt_options *options, size_t size);

/* The prompt does not refer to the model, and serves for the same model on any backend. Its ids are checked
 * when it is run. Refuses NULL, except as `options`. */
MESH_API mesh_status mesh_prompt_create(const mesh_model *model, const mesh_prompt_options *options,
                                        mesh_prompt **prompt);

/* Readies a prompt for generating `steps` tokens. An empty one becomes end-of-text, or BOS if the model names
 * only that. It loses a closing token such as BERT's [SEP]. One that is longer than `keep` tokens loses its
 * start. `keep` may also be:
 *
 *     MESH_TRUNCATE_NONE       drop nothing
 *     MESH_TRUNCATE_FOR_STEPS  leave room for all the steps, but keep half a context
 *
 * Fails with MESH_ERROR_LIMIT if what is left is longer than the model's context. On failure nothing has
 * changed. Call it before any task or other thread uses the prompt. Refuses NULL. */
MESH_API mesh_status mesh_prompt_fit(const mesh_model *model, mesh_prompt *prompt, size_t steps, size_t keep);

/* Accepts NULL. */
MESH_API void mesh_prompt_free(mesh_prompt *prompt);

#ifdef __cplusplus
}
#endif

#endif
