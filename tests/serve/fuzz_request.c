/* Any bytes, as the body of each POST route. A refusal is a valid error. What is accepted keeps to the
 * limits, and with made-up results its reply is valid JSON, in pieces of a bounded size. */
#include <string.h>

#include "base/file.h"
#include "cli/serve/fields.h"
#include "cli/serve/info_routes.h"
#include "cli/serve/reply.h"
#include "model/fuzz_file.h"
#include "model/seeded.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);

enum {
    CONTEXT = 256, /* of the seeded model "tiny" */
    VOCABULARY = 1000,
    MAX_ANSWERED = 8, /* choices */
    MAX_PIECE_BYTES = 96 << 10,
    MAX_ESCAPE_BYTES = 6
};

static cli_engine engines[2] = {{.no_tokenizer = "there is none"}};

static void require(bool holds) {
    if (!holds) {
        abort();
    }
}

static void open_model(cli_engine *engine) {
    require(mesh_model_open(fuzz_folder(), NULL, &engine->model) == MESH_OK);
    engine->info = mesh_model_describe(engine->model);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer fixes the signature. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    require(mesh_write_seeded_model(fuzz_folder(), "tiny", MESH_F32) == MESH_OK);
    open_model(&engines[0]);
    mesh_bytes tokenizer;
    require(mesh_file_read_all(TOKENIZER_FOLDER "/tokenizer.json", 1 << 20, &tokenizer) == MESH_OK);
    fuzz_write("tokenizer.json", tokenizer.data, tokenizer.length);
    free(tokenizer.data);
    open_model(&engines[1]);
    require(mesh_model_tokenizer(engines[1].model, &engines[1].tokenizer) == MESH_OK);
    return 0;
}

/* Jansson cannot hold a NUL in a key, so those escapes are changed first. */
static void require_objects(mesh_buffer *out) {
    require(!out->failed && out->bytes.length > 0 && strlen(out->bytes.data) == out->bytes.length);
    for (char *escape = out->bytes.data; (escape = strstr(escape, "\\u0000")) != NULL;) {
        escape[2] = 'e';
    }
    char *rest = NULL;
    for (char *line = strtok_r(out->bytes.data, "\n", &rest); line != NULL;
         line = strtok_r(NULL, "\n", &rest)) {
        line += strncmp(line, "data: ", 6) == 0 ? 6 : 0;
        mesh_json *document = NULL;
        require(strcmp(line, "[DONE]") == 0 || (mesh_json_parse(line, strlen(line), MESH_JSON_UNIQUE_KEYS,
                                                                "the reply", &document) == MESH_OK &&
                                                mesh_json_type_of(document) == MESH_JSON_OBJECT));
        mesh_json_free(document);
    }
    mesh_buffer_free(out);
}

static void check_refusal(const serve_error *error) {
    require((error->http_status == 400 || error->http_status == 404) && error->message[0] != '\0');
    mesh_buffer out = {0};
    serve_write_error(&out, error);
    require_objects(&out);
}

static void check_outcome(mesh_status status, mesh_buffer *out) {
    if (status == MESH_OK) {
        require_objects(out);
        return;
    }
    serve_error error;
    serve_take_error(&error, status);
    check_refusal(&error);
    mesh_buffer_free(out);
}

static void check_limits(const serve_completion *completion) {
    require(completion->choice_count >= 1 && completion->choice_count <= SERVE_MAX_CHOICES);
    size_t tokens = 0;
    size_t listed = 0;
    for (size_t i = 0; i < completion->choice_count; i++) {
        const serve_choice *choice = &completion->choices[i];
        const size_t count = choice->prompt->fitted->count;
        require(count >= 1);
        require(completion->request.route == SERVE_ROUTE_SCORE
                    ? count <= SERVE_MAX_SCORED_TOKENS + 1
                    : count <= CONTEXT && count + choice->prompt->fitted->steps <= CONTEXT + 1);
        tokens += count + choice->prompt->fitted->steps;
        listed += (choice->prompt_scores + choice->prompt->fitted->steps) * completion->request.top_count;
    }
    require(tokens <= SERVE_MAX_TOKENS && listed <= SERVE_MAX_LOGPROBS);
}

/* The result after `generated` tokens, which depend on the seed. */
static void make_up_result(serve_choice *choice, const cli_engine *engine, size_t generated) {
    static int32_t tokens[(CONTEXT + 1) * MESH_MAX_TOP];
    static const float logprobs[MESH_COUNT(tokens)];
    const serve_request *request = &choice->completion->request;
    for (size_t i = 0; i < (CONTEXT + 1) * (request->top_count > 0 ? request->top_count : 1); i++) {
        tokens[i] = (int32_t)(mesh_sample_seed(request->settings.seed + choice->sample, i) % VOCABULARY);
    }
    mesh_result result = {
        .finish = generated == choice->prompt->fitted->steps ? MESH_FINISH_LENGTH : MESH_FINISH_NONE,
        .tokens = tokens,
        .given_count = choice->prompt->fitted->count,
        .generated_count = generated,
        .logprobs = logprobs,
        .top_tokens = tokens,
        .top_logprobs = logprobs,
        .top_count = request->top_count,
    };
    for (size_t i = 0, length = 0; engine->tokenizer != NULL && i < generated; i++) {
        mesh_token_bytes(engine->tokenizer, tokens[result.given_count + i], &length);
        result.text_length += length;
    }
    if (result.finish != MESH_FINISH_NONE) {
        free(choice->completion->settings);
        choice->completion->settings = mesh_format("{\"format\": 1}");
        choice->run = mesh_format("{\"sample\": %zu}", choice->sample);
    }
    serve_choice_record(choice, &result);
}

static size_t body_bytes; /* an echoed text is written whole */

static bool append_piece(serve_reply *reply, mesh_buffer *out) {
    mesh_buffer piece = {0};
    const bool last = serve_reply_continue(reply, &piece);
    require(piece.bytes.length <= MAX_PIECE_BYTES + MAX_ESCAPE_BYTES * body_bytes);
    mesh_append(out, mesh_buffer_text(&piece), piece.bytes.length);
    mesh_buffer_free(&piece);
    return last;
}

static void check_reply(serve_completion *completion, const serve_model *model) {
    serve_reply *reply = NULL;
    require(serve_reply_create(completion, model, &reply) == MESH_OK);
    mesh_buffer out = {0};
    for (size_t i = 0; i < completion->choice_count; i++) {
        serve_choice *choice = &completion->choices[i];
        if (completion->request.stream && choice->prompt->fitted->steps > 1) {
            make_up_result(choice, model->engine, choice->prompt->fitted->steps / 2);
            require(!append_piece(reply, &out));
        }
        make_up_result(choice, model->engine, choice->prompt->fitted->steps);
    }
    require(serve_completion_is_ready(completion));
    while (!append_piece(reply, &out)) {
    }
    require_objects(&out);
    serve_reply_free(reply);
}

static void check_completion(serve_route_id route, const mesh_json_object *body, const serve_model *model) {
    serve_error error;
    serve_completion *completion = serve_completion_create(route, body, model, &error);
    if (completion == NULL) {
        check_refusal(&error);
        return;
    }
    check_limits(completion);
    if (completion->choice_count <= MAX_ANSWERED && completion->request.prompts[0].fitted->count <= CONTEXT) {
        check_reply(completion, model);
    }
    serve_completion_release(completion);
}

static void check_routes(const mesh_json_object *body, const serve_model *model) {
    mesh_buffer out = {0};
    check_outcome(serve_tokenize(&out, model, body), &out);
    check_outcome(serve_detokenize(&out, model, body), &out);
    check_completion(SERVE_ROUTE_COMPLETIONS, body, model);
    check_completion(SERVE_ROUTE_CHAT, body, model);
    check_completion(SERVE_ROUTE_SCORE, body, model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    body_bytes = size;
    mesh_json_object body;
    const mesh_status status = serve_parse_body((const char *)data, size, &body);
    if (status != MESH_OK) {
        check_outcome(status, &(mesh_buffer){0});
        return 0;
    }
    for (size_t i = 0; i < MESH_COUNT(engines); i++) {
        check_routes(&body, &(serve_model){.engine = &engines[i], .name = "m"});
    }
    mesh_json_object_free(&body);
    return 0;
}
