/* mesh-serve: OpenAI's completions and chat APIs, and a page for browsers. */
#include <time.h>

#include "base/json_writer.h"
#include "cli/common/output.h"
#include "cli/common/program.h"
#include "cli/serve/server.h"

enum {
    MAX_CLIENTS = 1 << 20,
    DAY_SECONDS = 24 * 60 * 60
};

typedef struct serve_flags {
    const char *host;
    int64_t port;
    const char *model_name;
    const char *key_file;
    cli_texts allowed;
    serve_limits limits;
    cli_engine_flags engine;
} serve_flags;

static void describe(cli_command *command, serve_flags *flags) {
    command->usage = "Usage: mesh-serve [--host ADDRESS] [--port N] [FLAGS]\n\n"
                     "Serves one model through OpenAI's completions and chat APIs. It prints its URL\n"
                     "once it is ready; open that in a browser to try the model. SIGTERM or Ctrl-C\n"
                     "lets the requests under way finish; a second signal ends it at once.";
    command->epilogue = "Example:\n"
                        "  mesh-serve --model gpt2 &\n"
                        "  curl 127.0.0.1:8080/v1/completions -d '{\"prompt\": \"The dog\"}'\n\n"
                        "Exit status: 0 success, 2 bad usage or input, 3 a failure of the machine.";
    *flags = (serve_flags){.host = "127.0.0.1", .port = 8080, .limits.timeout = 60};
    const cli_flag table[] = {
        {"--host", "ADDRESS", "where to listen (default 127.0.0.1: this machine only)", .text = &flags->host},
        {"--port", "N", "the port (default 8080); 0 takes any free one", .integer = &flags->port,
         .highest = UINT16_MAX},
        {"--model-name", "NAME", "what clients call the model (default: the value of --model)",
         .text = &flags->model_name},
        {"--api-key-file", "FILE",
         "require the key in this file (default: the one in " SERVE_KEY_VARIABLE ", if set)",
         .text = &flags->key_file},
        {"--allow", "SITE",
         "serve the pages of this origin (https://app.example), or answer to this host name "
         "(mesh.example); may be repeated",
         .texts = &flags->allowed},
        {"--max-requests", "N", "the most POST requests under way (default: 4 times the batch size)",
         .integer = &flags->limits.requests, .lowest = 1, .highest = MAX_CLIENTS},
        {"--max-connections", "N", "the most connections (default: twice the requests, and 64 more)",
         .integer = &flags->limits.connections, .lowest = 1, .highest = MAX_CLIENTS},
        {"--timeout", "SECONDS",
         "drop a client that is idle, or takes to send headers or a body, this long (default 60)",
         .integer = &flags->limits.timeout, .lowest = 1, .highest = DAY_SECONDS},
    };
    cli_add_flags(command, "Server", table, MESH_COUNT(table));
    cli_add_model_flags(command, &flags->engine);
    cli_add_engine_flags(command, &flags->engine);
    flags->engine.draft = "lazy";
}

static mesh_status announce(const char *url, const char *model_name, bool json) {
    mesh_buffer out = {0};
    if (json) {
        mesh_json_open(&out, NULL, '{');
        mesh_json_put_string(&out, "url", url);
        mesh_json_put_string(&out, "model", model_name);
        mesh_json_end_line(&out);
    } else {
        mesh_print(&out, "%s\n", url);
    }
    const mesh_status status = cli_flush(&out);
    mesh_buffer_free(&out);
    return status;
}

static mesh_status run(const serve_flags *flags, cli_engine *engine, serve_listener *listener) {
    serve_server server = {
        .model = {.engine = engine,
                  .name = flags->model_name != NULL ? flags->model_name : flags->engine.model,
                  .created = time(NULL)},
        .limits = flags->limits,
    };
    MESH_TRY(serve_sites_check(&flags->allowed));
    MESH_TRY(serve_key_load(&server.key, flags->key_file));
    MESH_TRY(serve_listener_open(listener, flags->host, (int)flags->port));
    server.sites = (serve_sites){&flags->allowed, flags->host, listener->is_loopback && !server.key.required};
    if (!listener->is_loopback && !server.key.required) {
        cli_note("anyone who can reach %s may use it; set " SERVE_KEY_VARIABLE " to require a key",
                 listener->url);
    }
    MESH_TRY(cli_engine_open(engine, &flags->engine));
    MESH_TRY(mesh_model_identity(engine->model, server.model.identity));
    mesh_buffer note = {0};
    mesh_print(&note, "serving %s on ", server.model.name);
    cli_describe_backend(&note, engine);
    cli_note_buffer(&note);

    mesh_status status = serve_server_open(&server, listener);
    status = status == MESH_OK ? announce(listener->url, server.model.name, flags->engine.json) : status;
    status = status == MESH_OK ? serve_server_run(&server) : status;
    serve_server_close(&server);
    return status;
}

int main(int argc, char **argv) {
    cli_start("mesh-serve");
    serve_flags flags;
    cli_command command = {0};
    describe(&command, &flags);
    cli_engine engine = {0};
    serve_listener listener = {.socket = -1};
    mesh_status status = cli_parse(&command, argc, argv);
    if (status == MESH_OK && !command.answered) {
        status = run(&flags, &engine, &listener);
    }
    const int exit_code = cli_finish(status);
    serve_listener_close(&listener);
    cli_engine_close(&engine);
    return exit_code;
}
