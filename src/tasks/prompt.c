/* Assembling a prompt, and fitting it to the model's context. */
#include "tasks/prompt.h"

#include <string.h>

#include "base/options.h"
#include "engine/engine.h"
#include "text/tokenizer.h"

static const mesh_prompt_options default_options = {
    .size = sizeof default_options, .text_length = SIZE_MAX, .add_special_tokens = true};

void mesh_prompt_options_init(mesh_prompt_options *options, size_t size) {
    mesh_options_fill(options, size, &default_options, sizeof default_options);
}

static bool is_space(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

size_t mesh_leading_space(const char *bytes, size_t length) {
    size_t count = 0;
    while (count < length && is_space(bytes[count])) {
        count++;
    }
    return count;
}

static size_t less(size_t value, size_t amount) {
    return value > amount ? value - amount : 0;
}

/* A prompt under construction. */
typedef struct assembly {
    const mesh_model *model;
    const mesh_model_info *info;
    const mesh_tokenizer *tokenizer; /* NULL if the model has none */
    mesh_prompt_options options;
    mesh_prompt_storage *prompt;
} assembly;

static bool keeps_text(const assembly *parts) {
    return parts->tokenizer != NULL && !parts->options.tokens_only;
}

/* Without BOS, and without the EOS that a tokenizer closes each text with: a context has not ended. */
static size_t count_context_tokens(const mesh_prompt *context) {
    const mesh_prompt_storage *storage = mesh_prompt_storage_of(context);
    return context != NULL ? less(context->count - storage->has_bos, storage->closing_count) : 0;
}

/* Lays out BOS, the context and the text's tokens. The offsets start as zeros. */
static mesh_status place_tokens(const assembly *parts, const int32_t *tokens, size_t count) {
    mesh_prompt_storage *prompt = parts->prompt;
    const mesh_prompt *context = parts->options.context;
    const bool context_has_bos = context != NULL && mesh_prompt_storage_of(context)->has_bos;
    const size_t context_count = count_context_tokens(context);
    prompt->has_bos = prompt->has_bos || context_has_bos || parts->options.bos;
    const size_t lead = prompt->has_bos + context_count;
    if (count > PTRDIFF_MAX / sizeof *tokens) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "no prompt has %zu tokens", count);
    }
    prompt->tokens = mesh_allocate(lead + count + 1, sizeof *prompt->tokens);
    prompt->offsets = keeps_text(parts) ? mesh_allocate(lead + count + 2, sizeof *prompt->offsets) : NULL;
    if (prompt->tokens == NULL || (keeps_text(parts) && prompt->offsets == NULL)) {
        return MESH_ERROR_MEMORY;
    }
    if (prompt->has_bos) {
        prompt->tokens[0] = parts->info->scoring_bos_token;
    }
    if (context != NULL && context_count > 0) {
        memcpy(prompt->tokens + prompt->has_bos, context->tokens + context_has_bos,
               context_count * sizeof *tokens);
    }
    if (count > 0) {
        memcpy(prompt->tokens + lead, tokens, count * sizeof *tokens);
    }
    prompt->view = (mesh_prompt){.tokens = prompt->tokens, .count = lead + count, .lead = lead};
    return MESH_OK;
}

static mesh_status take_ids(const assembly *parts) {
    mesh_prompt_storage *prompt = parts->prompt;
    MESH_TRY(place_tokens(parts, parts->options.tokens, parts->options.token_count));
    prompt->continued = prompt->continued || parts->options.token_count > 0;
    for (size_t i = prompt->view.lead; keeps_text(parts) && i < prompt->view.count; i++) {
        size_t length = 0;
        const char *bytes = mesh_token_bytes(parts->tokenizer, prompt->tokens[i], &length);
        MESH_TRY(mesh_bytes_append(&prompt->text, bytes, length));
        prompt->offsets[i + 1] = prompt->text.length;
    }
    return MESH_OK;
}

static mesh_status take_encoding(const assembly *parts, const mesh_encoding *encoding) {
    mesh_prompt_storage *prompt = parts->prompt;
    const mesh_special_tokens added =
        prompt->continued ? (mesh_special_tokens){0} : mesh_tokenizer_special_tokens(parts->tokenizer);
    const bool keeps_added = parts->options.add_special_tokens;
    size_t first = keeps_added ? 0 : added.opening_count;
    const size_t end = encoding->count - (keeps_added ? 0 : added.closing_count);
    prompt->closing_count = keeps_added ? added.closing_count : 0;
    prompt->stays_closed = added.closes_prompts;
    prompt->continued = prompt->continued || end - first > prompt->closing_count;
    /* The tokenizer's BOS is no part of the text, so it joins the lead. */
    if (first < added.opening_count && encoding->tokens[first] == parts->info->scoring_bos_token) {
        prompt->has_bos = true;
        first++;
    }
    MESH_TRY(place_tokens(parts, encoding->tokens + first, end - first));
    if (prompt->offsets != NULL) {
        memcpy(prompt->offsets + prompt->view.lead, encoding->offsets + first,
               (end - first + 1) * sizeof *prompt->offsets);
    }
    return MESH_OK;
}

static mesh_status take_text(const assembly *parts, const char *text, size_t length) {
    if (parts->options.must_fit &&
        mesh_tokenizer_fewest_tokens(parts->tokenizer, length) > (size_t)parts->info->context_length) {
        return MESH_FAIL(MESH_ERROR_LIMIT,
                         "the text has %zu bytes, too many for the model's context of %d tokens", length,
                         parts->info->context_length);
    }
    const uint32_t flags = (parts->options.plain ? MESH_TOKENIZE_PLAIN : 0) |
                           (parts->prompt->continued ? MESH_TOKENIZE_CONTINUATION : 0);
    mesh_encoding *encoding = NULL;
    MESH_TRY(mesh_model_tokenize(parts->model, text, length, flags, &encoding));
    const mesh_status status = take_encoding(parts, encoding);
    mesh_encoding_free(encoding);
    return status;
}

static mesh_status join_regions(const assembly *parts) {
    mesh_prompt_storage *prompt = parts->prompt;
    mesh_bytes *text = &prompt->text;
    const bool follows_text = count_context_tokens(parts->options.context) > 0;
    prompt->regions = mesh_allocate(parts->options.region_count, sizeof *prompt->regions);
    if (prompt->regions == NULL) {
        return MESH_ERROR_MEMORY;
    }
    prompt->region_count = parts->options.region_count;
    for (size_t i = 0; i < prompt->region_count; i++) {
        const char *region = parts->options.regions[i];
        if (region == NULL) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "region %zu is NULL", i + 1);
        }
        region += mesh_leading_space(region, strlen(region));
        size_t length = strlen(region);
        while (length > 0 && is_space(region[length - 1])) {
            length--;
        }
        MESH_TRY(mesh_bytes_append(text, " ", length > 0 && (text->length > 0 || follows_text)));
        prompt->regions[i] = (mesh_region){text->length, text->length + length};
        MESH_TRY(mesh_bytes_append(text, region, length));
    }
    return MESH_OK;
}

static mesh_status join_turns(const assembly *parts) {
    const char *template_file = mesh_tokenizer_foreign_chat_template(parts->tokenizer);
    if (template_file != NULL) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED,
                         "the model has a chat template of its own, in %s, and mesh can only join turns with "
                         "end-of-text; apply the template yourself, and give the result as a plain prompt",
                         template_file);
    }
    size_t end_length = 0;
    const char *end = mesh_token_bytes(parts->tokenizer, parts->info->scoring_eos_token, &end_length);
    if (end_length == 0) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED, "the model has no end-of-text token to join turns with");
    }
    for (size_t i = 0; i < parts->options.turn_count; i++) {
        const char *turn = parts->options.turns[i];
        if (turn == NULL) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "turn %zu is NULL", i + 1);
        }
        MESH_TRY(mesh_bytes_append(&parts->prompt->text, turn, strlen(turn)));
        MESH_TRY(mesh_bytes_append(&parts->prompt->text, end, end_length));
    }
    return MESH_OK;
}

/* The joined text is tokenized whole, as transformers does with what a chat template gives. */
static mesh_status take_turns(assembly *parts) {
    const mesh_prompt_storage *prompt = parts->prompt;
    parts->options.add_special_tokens = false;
    MESH_TRY(join_turns(parts));
    MESH_TRY(take_text(parts, prompt->text.data, prompt->text.length));
    if (prompt->view.count == 0 || prompt->tokens[prompt->view.count - 1] != parts->info->scoring_eos_token) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED,
                         "turns cannot be joined with end-of-text, which is read as ordinary text here");
    }
    return MESH_OK;
}

static mesh_status check_options(const mesh_prompt_options *options, const mesh_model_info *info) {
    const int sources = (options->token_count > 0) + (options->text != NULL) + (options->region_count > 0);
    if (sources > 1) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "give a prompt only one of tokens, text and regions");
    }
    if (sources > 0 && options->turn_count > 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "a prompt with turns takes no tokens, text or regions");
    }
    MESH_TRY(options->turn_count > 0 ? mesh_require(options->turns, "turns") : MESH_OK);
    MESH_TRY(options->token_count > 0 ? mesh_require(options->tokens, "tokens") : MESH_OK);
    MESH_TRY(options->region_count > 0 ? mesh_require(options->regions, "regions") : MESH_OK);
    if (options->bos && info->scoring_bos_token < 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "bos: the model names no BOS token");
    }
    if (options->bos && info->scoring_bos_token >= info->vocabulary) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "bos: the BOS id %d lies past the vocabulary of %d",
                         info->scoring_bos_token, info->vocabulary);
    }
    return MESH_OK;
}

static mesh_status assemble(assembly *parts) {
    mesh_prompt_storage *prompt = parts->prompt;
    const mesh_prompt_options *options = &parts->options;
    const char *text = options->text;
    const size_t length = text == NULL                       ? 0
                          : options->text_length == SIZE_MAX ? strlen(text)
                                                             : options->text_length;
    const bool joined = options->region_count > 0 || options->turn_count > 0;
    if (mesh_model_tokenizer(parts->model, &parts->tokenizer) != MESH_OK && (length > 0 || joined)) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED,
                         "text needs a tokenizer, though token ids work without one: %s", mesh_last_error());
    }
    prompt->plain = options->plain;
    prompt->continued = options->context != NULL && mesh_prompt_storage_of(options->context)->continued;
    if (options->region_count > 0) {
        MESH_TRY(join_regions(parts));
        MESH_TRY(take_text(parts, prompt->text.data, prompt->text.length));
    } else if (options->turn_count > 0) {
        MESH_TRY(take_turns(parts));
    } else if (text != NULL && parts->tokenizer != NULL) {
        MESH_TRY(take_text(parts, text, length));
    } else {
        MESH_TRY(take_ids(parts));
    }
    mesh_prompt_look_over(prompt, options->context, joined ? prompt->text.data : text,
                          joined ? prompt->text.length : length);
    if (keeps_text(parts)) {
        MESH_TRY(mesh_bytes_append(&prompt->text, text, length)); /* the other sources left theirs there */
        prompt->view.text = prompt->text.data;
        prompt->view.text_length = prompt->text.length;
        prompt->view.offsets = prompt->offsets;
    }
    return MESH_OK;
}

mesh_status mesh_prompt_create(const mesh_model *model, const mesh_prompt_options *options,
                               mesh_prompt **prompt) {
    MESH_TRY(mesh_require(prompt, "prompt"));
    *prompt = NULL;
    MESH_TRY(mesh_require(model, "model"));
    assembly parts = {.model = model, .info = mesh_model_describe(model), .options = default_options};
    MESH_TRY(mesh_options_read(options, "mesh_prompt_options",
                               MESH_SIZE_THROUGH(mesh_prompt_options, tokens_only), &parts.options,
                               sizeof parts.options));
    MESH_TRY(check_options(&parts.options, parts.info));
    parts.prompt = mesh_allocate(1, sizeof *parts.prompt);
    if (parts.prompt == NULL) {
        return MESH_ERROR_MEMORY;
    }
    const mesh_status status = assemble(&parts);
    if (status != MESH_OK) {
        mesh_prompt_free(&parts.prompt->view);
        return status;
    }
    *prompt = &parts.prompt->view;
    return MESH_OK;
}

void mesh_prompt_free(mesh_prompt *prompt) {
    mesh_prompt_storage *storage = (mesh_prompt_storage *)prompt;
    if (storage != NULL) {
        free(storage->tokens);
        free(storage->offsets);
        free(storage->text.data);
        free(storage->regions);
        free(storage);
    }
}

mesh_status mesh_prompt_divide(mesh_prompt *prompt, const int32_t *token_counts, size_t region_count) {
    mesh_prompt_storage *storage = (mesh_prompt_storage *)prompt;
    storage->regions = mesh_allocate(region_count, sizeof *storage->regions);
    if (storage->regions == NULL) {
        return MESH_ERROR_MEMORY;
    }
    for (size_t i = 0, first = prompt->lead; i < region_count; first += (size_t)token_counts[i++]) {
        if ((size_t)token_counts[i] > prompt->count - first) {
            return MESH_FAIL(MESH_ERROR_FORMAT, "the regions have more tokens than the text");
        }
        storage->regions[i] = (mesh_region){prompt->offsets[first], prompt->offsets[first + token_counts[i]]};
    }
    storage->region_count = region_count;
    return MESH_OK;
}

/* The view moves along the storage, which stays where it is. */
static void drop_start(mesh_prompt_storage *prompt, size_t count) {
    mesh_prompt *view = &prompt->view;
    prompt->has_bos = false;
    view->tokens += count;
    view->count -= count;
    view->lead = less(view->lead, count);
    view->truncated += count;
    if (view->offsets == NULL) {
        return;
    }
    size_t *offsets = prompt->offsets + view->truncated;
    const size_t bytes = offsets[0];
    for (size_t i = 0; i <= view->count; i++) {
        offsets[i] -= bytes;
    }
    view->offsets = offsets;
    view->text += bytes;
    view->text_length -= bytes;
    for (size_t i = 0; i < prompt->region_count; i++) {
        mesh_region *region = &prompt->regions[i];
        *region = (mesh_region){less(region->start, bytes), less(region->end, bytes)};
    }
}

mesh_status mesh_prompt_fit(const mesh_model *model, mesh_prompt *prompt, size_t steps, size_t keep) {
    MESH_TRY(mesh_require(model, "model"));
    MESH_TRY(mesh_require(prompt, "prompt"));
    mesh_prompt_storage *storage = (mesh_prompt_storage *)prompt;
    const size_t context_length = (size_t)mesh_model_describe(model)->context_length;
    if (keep == MESH_TRUNCATE_FOR_STEPS) {
        /* The last token that is generated takes no place in the context. */
        const size_t room = less(steps, 1);
        keep = context_length - (room < context_length / 2 ? room : context_length / 2);
    }
    const size_t closing = steps > 0 && !storage->stays_closed ? storage->closing_count : 0;
    const size_t count = less(prompt->count, closing);
    const size_t dropped = keep != MESH_TRUNCATE_NONE ? less(count, keep) : 0;
    if (count - dropped > context_length) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "the prompt has %zu tokens, but the model's context holds %zu",
                         count - dropped, context_length);
    }
    prompt->count = count;
    storage->closing_count -= closing;
    if (dropped > 0) {
        drop_start(storage, dropped);
    }
    if (prompt->count == 0) {
        MESH_TRY(mesh_model_start_token(model, storage->tokens));
        prompt->count = prompt->lead = 1;
    }
    const size_t room = context_length + 1 - prompt->count;
    prompt->steps = steps < room ? steps : room;
    return MESH_OK;
}
