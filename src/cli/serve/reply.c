#include "cli/serve/reply.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#include "base/json_writer.h"
#include "cli/serve/cursor.h"

struct serve_reply {
    serve_completion *completion;
    const serve_model *model;
    char id[48];
    int64_t created;
    bool begun;
    serve_cursor *open; /* the one whose part is not yet complete */
    size_t finished;
    size_t generated;
    size_t runs_written;
    serve_cursor cursors[];
};

/* What a route calls its replies. */
static const struct {
    const char *id_prefix;
    const char *object;
    const char *event;
} names[] = {
    [SERVE_ROUTE_COMPLETIONS] = {"cmpl", "text_completion", "text_completion"},
    [SERVE_ROUTE_CHAT] = {"chatcmpl", "chat.completion", "chat.completion.chunk"},
    [SERVE_ROUTE_SCORE] = {"score", "score", NULL},
};

mesh_status serve_reply_create(serve_completion *completion, const serve_model *model, serve_reply **reply) {
    uint64_t id[2];
    if (getentropy(id, sizeof id) != 0) {
        return MESH_FAIL(MESH_ERROR_SYSTEM, "cannot draw an id for the reply: %s", strerror(errno));
    }
    serve_reply *made = mesh_allocate(1, sizeof *made + completion->choice_count * sizeof *made->cursors);
    if (made == NULL) {
        return MESH_ERROR_MEMORY;
    }
    made->completion = completion;
    made->model = model;
    for (size_t i = 0; i < completion->choice_count; i++) {
        made->cursors[i].choice = &completion->choices[i];
    }
    made->created = time(NULL);
    snprintf(made->id, sizeof made->id, "%s-%016" PRIx64 "%016" PRIx64,
             names[completion->request.route].id_prefix, id[0], id[1]);
    *reply = made;
    return MESH_OK;
}

void serve_reply_free(serve_reply *reply) {
    for (size_t i = 0; reply != NULL && i < reply->completion->choice_count; i++) {
        mesh_buffer_free(&reply->cursors[i].text);
    }
    free(reply);
}

static void begin_part(mesh_buffer *out, serve_reply *reply, size_t index, serve_progress progress) {
    reply->open = &reply->cursors[index];
    serve_begin_part(out, reply->open, progress);
}

/* Returns false if the piece fills first. */
static bool continue_part(mesh_buffer *out, serve_reply *reply) {
    if (!serve_continue_part(out, reply->open)) {
        return false;
    }
    if (reply->open->finished) {
        reply->finished++;
        reply->generated += reply->open->generated;
    }
    reply->open = NULL;
    return true;
}

/* It names all that decides the bits on the server's side, so exact backends share it. */
static void write_fingerprint(mesh_buffer *out, const serve_model *model) {
    const mesh_model_info *info = model->engine->info;
    mesh_json_put_raw(out, "system_fingerprint", "\"", 1);
    mesh_print(out, "%s-%s", model->identity, info->precision);
    if (info->sparse) {
        mesh_print(out, "-sparse%d", info->sparse_pages);
    }
    mesh_print(out, "%s%s\"", info->exact ? "" : "-", info->exact ? "" : info->backend);
}

/* Leaves "runs" open, for a run to go with each of the object's choices. */
static void open_mesh_key(mesh_buffer *out, const serve_completion *completion) {
    const serve_request *request = &completion->request;
    mesh_json_open(out, "mesh", '{');
    mesh_json_put_fields(out, completion->settings);
    mesh_json_put_bool(out, "echo", request->echo);
    mesh_json_put_bool(out, "stream", request->stream);
    mesh_json_put_bool(out, "add_special_tokens", request->add_special_tokens);
    mesh_json_put_bool(out, "skip_special_tokens", request->skip_special_tokens);
    mesh_json_open(out, "runs", '[');
}

/* Leaves "choices" open. */
static void write_head(mesh_buffer *out, const serve_reply *reply) {
    const serve_route_id route = reply->completion->request.route;
    const bool stream = reply->completion->request.stream;
    mesh_print(out, "%s{", stream ? "data: " : "");
    mesh_json_put_string(out, "id", reply->id);
    mesh_json_put_string(out, "object", stream ? names[route].event : names[route].object);
    mesh_json_put_integer(out, "created", reply->created);
    mesh_json_put_string(out, "model", reply->model->name);
    write_fingerprint(out, reply->model);
    mesh_json_open(out, "choices", '[');
}

static void write_usage(mesh_buffer *out, size_t given, size_t generated) {
    mesh_json_open(out, "usage", '{');
    mesh_json_put_unsigned(out, "prompt_tokens", given);
    mesh_json_put_unsigned(out, "completion_tokens", generated);
    mesh_json_put_unsigned(out, "total_tokens", given + generated);
    mesh_json_close(out, '}');
}

static void end_choices_with_usage(mesh_buffer *out, const serve_reply *reply) {
    const serve_request *request = &reply->completion->request;
    size_t given = 0;
    for (size_t i = 0; i < request->prompt_count; i++) {
        given += request->prompts[i].fitted->count;
    }
    mesh_json_close(out, ']');
    write_usage(out, given, reply->generated);
}

/* Returns false if the piece fills first. */
static bool write_runs(mesh_buffer *out, serve_reply *reply) {
    const serve_completion *completion = reply->completion;
    while (reply->runs_written < completion->choice_count) {
        if (reply->runs_written > 0 && out->bytes.length >= SERVE_PIECE_BYTES) {
            return false;
        }
        mesh_print(out, "%s%s", reply->runs_written > 0 ? ", " : "",
                   completion->choices[reply->runs_written].run);
        reply->runs_written++;
    }
    mesh_append(out, "]}", 2);
    return true;
}

static bool continue_object(serve_reply *reply, mesh_buffer *out) {
    const serve_completion *completion = reply->completion;
    if (!reply->begun) {
        reply->begun = true;
        write_head(out, reply);
    }
    while (reply->finished < completion->choice_count) {
        if (out->bytes.length >= SERVE_PIECE_BYTES) {
            return false;
        }
        if (reply->open == NULL) {
            mesh_append(out, ", ", reply->finished > 0 ? 2 : 0);
            begin_part(out, reply, reply->finished,
                       serve_choice_progress(&completion->choices[reply->finished]));
        }
        if (!continue_part(out, reply)) {
            return false;
        }
    }
    if (reply->runs_written == 0) {
        end_choices_with_usage(out, reply);
        open_mesh_key(out, completion);
    }
    if (!write_runs(out, reply)) {
        return false;
    }
    mesh_json_end_line(out);
    return true;
}

/* Returns false if the piece fills first. As in vLLM, continuous usage is that of the event's own choice. */
static bool continue_event(serve_reply *reply, mesh_buffer *out) {
    const serve_request *request = &reply->completion->request;
    const serve_cursor *at = reply->open;
    if (!continue_part(out, reply)) {
        return false;
    }
    mesh_json_close(out, ']');
    if (request->stream_usage && request->continuous_usage) {
        write_usage(out, at->choice->prompt->fitted->count, at->generated);
    } else if (request->stream_usage) {
        mesh_json_put_null(out, "usage");
    }
    if (at->finished) {
        open_mesh_key(out, reply->completion);
        mesh_print(out, "%s]}", at->choice->run);
    }
    mesh_append(out, "}\n\n", 3);
    return true;
}

static bool continue_stream(serve_reply *reply, mesh_buffer *out) {
    serve_completion *completion = reply->completion;
    serve_error error;
    const bool failed = serve_completion_error(completion, &error);
    if (reply->open != NULL && !continue_event(reply, out)) {
        return false;
    }
    for (size_t i = 0; i < completion->choice_count; i++) {
        if (out->bytes.length >= SERVE_PIECE_BYTES) {
            return false;
        }
        if (reply->cursors[i].finished) {
            continue;
        }
        const serve_progress progress = serve_settled_progress(&reply->cursors[i]);
        if (progress.generated > reply->cursors[i].generated || progress.finish != MESH_FINISH_NONE) {
            write_head(out, reply);
            begin_part(out, reply, i, progress);
            if (!continue_event(reply, out)) {
                return false;
            }
        }
    }
    if (failed) {
        mesh_print(out, "data: ");
        serve_write_error(out, &error);
        mesh_print(out, "\n");
        return true;
    }
    if (reply->finished < completion->choice_count) {
        return false;
    }
    if (completion->request.stream_usage) {
        write_head(out, reply);
        end_choices_with_usage(out, reply);
        mesh_print(out, "}\n\n");
    }
    mesh_print(out, "data: [DONE]\n\n");
    return true;
}

bool serve_reply_continue(serve_reply *reply, mesh_buffer *out) {
    return reply->completion->request.stream ? continue_stream(reply, out) : continue_object(reply, out);
}
