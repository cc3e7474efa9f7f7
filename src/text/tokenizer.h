/* What the engine needs of the tokenizer beyond the public API. */
#ifndef MESH_TEXT_TOKENIZER_H
#define MESH_TEXT_TOKENIZER_H

#include "mesh/tokenizer.h"

/* Opens the tokenizer whose files are in `folder`. */
mesh_status mesh_tokenizer_load(const char *folder, mesh_tokenizer **tokenizer);

enum {
    MESH_TEXT_BYTES_PER_THREAD = 1 << 18
};

/* Gives what mesh_tokenize does, on up to `threads` threads, which have ended when it returns. The tokenizer,
 * the text and the flags must be valid. */
mesh_status mesh_tokenize_on_threads(const mesh_tokenizer *tokenizer, const char *text, size_t length,
                                     uint32_t flags, int threads, mesh_encoding **encoding);

typedef struct mesh_special_tokens {
    int32_t bos; /* -1 if the tokenizer names none; likewise `eos` */
    int32_t eos;
    size_t opening_count; /* how many tokens it puts before a text that is no continuation */
    size_t closing_count; /* and after it */
    /* Whether those stay on a prompt for generating. GPT-2's kind adds EOS only when asked to, as for a turn
     * of dialogue. The others close every text, after which the model would start a new one. */
    bool closes_prompts;
} mesh_special_tokens;

mesh_special_tokens mesh_tokenizer_special_tokens(const mesh_tokenizer *tokenizer);

/* The name of the file that holds another chat template than DialoGPT's; NULL if none does. */
const char *mesh_tokenizer_foreign_chat_template(const mesh_tokenizer *tokenizer);

/* The most bytes that mesh_token_bytes gives for any id. */
size_t mesh_tokenizer_longest_token(const mesh_tokenizer *tokenizer);

/* No text of `length` bytes has fewer tokens. It is 0 for a tokenizer that may drop bytes. */
size_t mesh_tokenizer_fewest_tokens(const mesh_tokenizer *tokenizer, size_t length);

#endif
