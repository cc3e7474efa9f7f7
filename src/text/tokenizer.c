#include "text/tokenizer.h"

#include <malloc.h>
#include <string.h>

#include "base/error.h"
#include "text/files/chat_template.h"
#include "text/parts.h"

static mesh_status build(const char *folder, mesh_tokenizer_files *files, mesh_tokenizer *tokenizer) {
    mesh_tokenizer_settings *settings = &tokenizer->settings;
    mesh_vocabulary *vocabulary = &tokenizer->vocabulary;
    MESH_TRY(mesh_tokenizer_files_read(folder, files));
    MESH_TRY(mesh_find_foreign_chat_template(files, &tokenizer->foreign_chat_template));
    MESH_TRY(mesh_tokenizer_settings_read(files, settings));
    MESH_TRY(settings->algorithm == MESH_SENTENCEPIECE
                 ? mesh_processor_open(&tokenizer->sentencepiece, files, settings, vocabulary)
                 : mesh_vocabulary_read(vocabulary, files, settings));
    MESH_TRY(mesh_added_tokens_read(&tokenizer->added, files, settings, vocabulary));
    if (settings->algorithm == MESH_BYTE_BPE || settings->algorithm == MESH_SENTENCEPIECE) {
        mesh_lexicon_free(&vocabulary->lexicon); /* these encode without it */
    }
    return MESH_OK;
}

mesh_status mesh_tokenizer_load(const char *folder, mesh_tokenizer **tokenizer) {
    *tokenizer = mesh_allocate(1, sizeof **tokenizer);
    if (*tokenizer == NULL) {
        return MESH_ERROR_MEMORY;
    }
    mesh_tokenizer_files files;
    const mesh_status status = build(folder, &files, *tokenizer);
    mesh_tokenizer_files_free(&files);
#ifdef __GLIBC__
    /* The parsed JSON was several times the tokenizer's size, in pieces too small for free() to return. */
    malloc_trim(0);
#endif
    if (status != MESH_OK) {
        mesh_tokenizer_close(*tokenizer);
        *tokenizer = NULL;
    }
    return status;
}

void mesh_tokenizer_close(mesh_tokenizer *tokenizer) {
    if (tokenizer != NULL) {
        mesh_tokenizer_settings_free(&tokenizer->settings);
        mesh_processor_close(&tokenizer->sentencepiece);
        mesh_vocabulary_free(&tokenizer->vocabulary);
        mesh_added_tokens_free(&tokenizer->added);
        free(tokenizer);
    }
}

size_t mesh_tokenizer_size(const mesh_tokenizer *tokenizer) {
    return tokenizer != NULL ? tokenizer->vocabulary.size : 0;
}

mesh_special_tokens mesh_tokenizer_special_tokens(const mesh_tokenizer *tokenizer) {
    return (mesh_special_tokens){tokenizer->added.bos, tokenizer->added.eos, tokenizer->settings.before.count,
                                 tokenizer->settings.after.count, !tokenizer->settings.staged};
}

const char *mesh_tokenizer_foreign_chat_template(const mesh_tokenizer *tokenizer) {
    return tokenizer->foreign_chat_template;
}

size_t mesh_tokenizer_longest_token(const mesh_tokenizer *tokenizer) {
    return tokenizer != NULL ? tokenizer->vocabulary.longest : 0;
}

size_t mesh_tokenizer_fewest_tokens(const mesh_tokenizer *tokenizer, size_t length) {
    const size_t added = tokenizer->added.longest;
    const size_t longest = added > tokenizer->vocabulary.longest ? added : tokenizer->vocabulary.longest;
    const bool drops_bytes = tokenizer->added.swallows_space || tokenizer->settings.staged;
    return drops_bytes || longest == 0 ? 0 : length / longest + (length % longest > 0);
}

bool mesh_token_is_special(const mesh_tokenizer *tokenizer, int32_t token) {
    return token >= 0 && (size_t)token < mesh_tokenizer_size(tokenizer) && tokenizer->added.is_special[token];
}

const char *mesh_token_bytes(const mesh_tokenizer *tokenizer, int32_t token, size_t *length) {
    const mesh_token_span span =
        tokenizer != NULL ? mesh_vocabulary_span(&tokenizer->vocabulary, token) : (mesh_token_span){0};
    if (length != NULL) {
        *length = span.length;
    }
    return span.length > 0 ? tokenizer->vocabulary.bytes.data + span.start : "";
}

size_t mesh_detokenize(const mesh_tokenizer *tokenizer, const int32_t *tokens, size_t count, char *text,
                       size_t capacity) {
    size_t total = 0;
    for (size_t i = 0; tokens != NULL && i < count; i++) {
        size_t length = 0;
        const char *bytes = mesh_token_bytes(tokenizer, tokens[i], &length);
        if (text != NULL && total < capacity) {
            memcpy(text + total, bytes, length < capacity - total ? length : capacity - total);
        }
        total += length;
    }
    return total;
}
