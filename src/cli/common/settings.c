#include "cli/common/settings.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "base/error.h"
#include "cli/common/program.h"

enum {
    FIRST_STEERING = 9,
    SETTING_COUNT = 20
};

/* In the order of the flags below. */
static const char *const fields[SETTING_COUNT] = {"steps",
                                                  "ignore_eos",
                                                  "stop",
                                                  "temperature",
                                                  "top_k",
                                                  "top_p",
                                                  "min_p",
                                                  "repeat_penalty",
                                                  "seed",
                                                  "slide",
                                                  "logit_bias",
                                                  "ban",
                                                  "choice",
                                                  "eos_token",
                                                  "min_steps",
                                                  "presence_penalty",
                                                  "frequency_penalty",
                                                  "no_repeat_ngram",
                                                  "beams",
                                                  "length_penalty"};

typedef struct flag_table {
    cli_flag flags[SETTING_COUNT];
} flag_table;

static flag_table flags_of(cli_settings *settings) {
    return (flag_table){{
        {"--steps", "N", "the most tokens to make (default 128)", .integer = &settings->steps,
         .highest = INT32_MAX},
        {"--ignore-eos", NULL, "go on past end-of-text", .on = &settings->ignore_eos},
        {"--stop", "TEXT", "end before this text; may be repeated", .texts = &settings->stops},
        {"--temperature", "T", "sample at this temperature (default 0: greedy)",
         .number = &settings->temperature, .highest = 1e6},
        {"--top-k", "K", "sample among the K likeliest tokens (default 0: all)", .integer = &settings->top_k,
         .highest = INT32_MAX},
        {"--top-p", "P", "sample among the fewest tokens whose probability reaches P (default 1)",
         .number = &settings->top_p, .highest = 1},
        {"--min-p", "P", "sample among tokens at least P times as likely as the best (default 0)",
         .number = &settings->min_p, .highest = 1},
        {"--repeat-penalty", "R", "above 1, discourage tokens that have occurred (default 1)",
         .number = &settings->repeat_penalty, .lowest = 1e-6, .highest = 1e6},
        {"--seed", "S", "the seed for sampling (default: drawn, and reported)", .seed = &settings->seed,
         .given = &settings->seed_given},
        {"--slide", NULL, "go on past the context: whenever it is full, keep only its last half",
         .on = &settings->slide},
        {"--logit-bias", "ID=VALUE", "add VALUE, which may be -inf, to that token's logit; may be repeated",
         .biases = &settings->logit_biases},
        {"--ban", "TEXT", "never make this text's tokens, with or without a space before it; may be repeated",
         .phrases = &settings->bans},
        {"--choice", "TEXT",
         "make one of these texts and end; repeat it for each, and give a word its space, as in ' yes'",
         .phrases = &settings->choices},
        {"--eos-token", "ID", "end at this token, in place of end-of-text; may be repeated",
         .ids = &settings->eos_tokens},
        {"--min-steps", "N", "make at least N tokens before end-of-text", .integer = &settings->min_steps,
         .highest = INT32_MAX},
        {"--presence-penalty", "P", "take P off the logit of each token that has been made (default 0)",
         .number = &settings->presence_penalty, .lowest = -1e6, .highest = 1e6},
        {"--frequency-penalty", "P", "take P off for each time that it has been made (default 0)",
         .number = &settings->frequency_penalty, .lowest = -1e6, .highest = 1e6},
        {"--no-repeat-ngram", "N", "let no run of N tokens occur twice (default 0: any may)",
         .integer = &settings->no_repeat_ngram, .highest = INT32_MAX},
        {"--beams", "N", "search for a likely text with N beams (default 1: no search)",
         .integer = &settings->beams, .lowest = 1, .highest = MESH_MAX_BEAMS},
        {"--length-penalty", "L", "with --beams: the higher, the more long texts are favored (default 1)",
         .number = &settings->length_penalty, .lowest = -4, .highest = 4},
    }};
}

cli_settings cli_default_settings(void) {
    return (cli_settings){.steps = 128, .top_p = 1, .repeat_penalty = 1, .beams = 1, .length_penalty = 1};
}

cli_settings cli_borrow_settings(const cli_settings *settings) {
    cli_settings copy = *settings;
    copy.logit_biases.capacity = copy.bans.capacity = copy.choices.capacity = copy.eos_tokens.capacity = 0;
    return copy;
}

void cli_settings_free(cli_settings *settings) {
    const flag_table table = flags_of(settings);
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        cli_clear_list(&table.flags[i]);
    }
}

void cli_add_settings_flags(cli_command *command, cli_settings *settings) {
    const flag_table table = flags_of(settings);
    cli_add_flags(command, "Generation", table.flags, FIRST_STEERING);
    cli_add_flags(command, "Steering", table.flags + FIRST_STEERING, SETTING_COUNT - FIRST_STEERING);
}

/* The index of a field among the settings, or SETTING_COUNT. */
static size_t find_setting(const char *field) {
    size_t index = 0;
    while (index < SETTING_COUNT && strcmp(field, fields[index]) != 0) {
        index++;
    }
    return index;
}

bool cli_is_steering(const char *field) {
    return find_setting(field) >= FIRST_STEERING && find_setting(field) < SETTING_COUNT;
}

static bool holds_steering(const mesh_json_object *record, const char *field) {
    const mesh_json *value = mesh_json_object_get(record, field);
    return strcmp(field, "steering") == 0 && value != NULL && mesh_json_type_of(value) == MESH_JSON_OBJECT;
}

bool cli_is_setting(const mesh_json_object *record, const char *field) {
    return find_setting(field) < FIRST_STEERING || holds_steering(record, field);
}

static mesh_status read_fields(const mesh_json_object *record, size_t first, size_t end,
                               cli_settings *settings) {
    const flag_table table = flags_of(settings);
    for (size_t i = 0; i < record->count; i++) {
        const char *name = record->fields[i].name;
        const bool is_wanted = find_setting(name) >= first && find_setting(name) < end;
        if (!is_wanted && first == FIRST_STEERING) {
            return MESH_FAIL(MESH_ERROR_FORMAT, "\"steering\" has no field \"%.64s\"", name);
        }
        if (is_wanted && record->fields[i].non_finite) { /* as null, it would choose the default in silence */
            return MESH_FAIL(MESH_ERROR_FORMAT, "\"%s\" must not be NaN or infinite", name);
        }
    }
    for (size_t i = first; i < end; i++) {
        MESH_TRY(cli_set_flag_from_field(record, fields[i], &table.flags[i]));
    }
    return MESH_OK;
}

/* Steering has an object of its own, since a line's other fields are the user's, and "choice" or "slide" may
 * well be among them. */
mesh_status cli_read_settings(const mesh_json_object *record, cli_settings *settings) {
    MESH_TRY(read_fields(record, 0, FIRST_STEERING, settings));
    mesh_status status = MESH_OK;
    for (size_t i = 0; i < record->count && status == MESH_OK; i++) {
        if (holds_steering(record, record->fields[i].name)) {
            const mesh_json_span given = record->fields[i].given;
            mesh_json_object steering = {0};
            MESH_TRY(
                mesh_json_object_parse(given.start, given.length, MESH_JSON_NON_FINITE_AS_NULL, &steering));
            status = read_fields(&steering, FIRST_STEERING, SETTING_COUNT, settings);
            mesh_json_object_free(&steering);
        }
    }
    return status;
}

mesh_status cli_read_setting(const mesh_json_object *record, const char *field, const char *setting,
                             cli_settings *settings) {
    const flag_table table = flags_of(settings);
    const size_t index = find_setting(setting);
    return index < SETTING_COUNT ? cli_set_flag_from_field(record, field, &table.flags[index])
                                 : MESH_FAIL(MESH_ERROR_ARGUMENT, "there is no setting %s", setting);
}

const char *cli_field_of_flag(const char *flag) {
    cli_settings unused = {0};
    const flag_table table = flags_of(&unused);
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (strcmp(flag, table.flags[i].name) == 0) {
            return fields[i];
        }
    }
    return NULL;
}

static bool differs(const cli_flag *flag, const cli_flag *usual) {
    const cli_list *list = cli_list_of(flag);
    return (flag->integer != NULL && *flag->integer != *usual->integer) ||
           (flag->number != NULL && *flag->number != *usual->number) || (flag->on != NULL && *flag->on) ||
           (flag->given != NULL && *flag->given) || (flag->texts != NULL && flag->texts->count > 0) ||
           (list != NULL && list->count > 0);
}

void cli_note_ignored_settings(cli_settings *settings, const char *reason) {
    cli_settings defaults = cli_default_settings();
    const flag_table usual = flags_of(&defaults);
    const flag_table table = flags_of(settings);
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (differs(&table.flags[i], &usual.flags[i])) {
            cli_note("%s is ignored: %s", table.flags[i].name, reason);
        }
    }
}

mesh_status cli_choose_seed(cli_settings *settings) {
    if (settings->seed_given || settings->temperature == 0) {
        return MESH_OK;
    }
    if (getentropy(&settings->seed, sizeof settings->seed) != 0) {
        return MESH_FAIL(MESH_ERROR_SYSTEM, "cannot draw a seed (%s); give --seed", strerror(errno));
    }
    settings->seed >>= 64 - 53;
    return MESH_OK;
}

mesh_request cli_settings_request(const cli_settings *settings) {
    mesh_request request;
    mesh_request_init(&request, sizeof request);
    request.steps = (size_t)settings->steps;
    request.ignore_eos = settings->ignore_eos;
    request.stops = settings->stops.items;
    request.stop_count = settings->stops.count;
    request.temperature = (float)settings->temperature;
    request.top_k = (int32_t)settings->top_k;
    request.top_p = (float)settings->top_p;
    request.min_p = (float)settings->min_p;
    request.repeat_penalty = (float)settings->repeat_penalty;
    request.seed = settings->seed;
    request.slide = settings->slide;
    request.logit_biases = settings->logit_biases.items;
    request.logit_bias_count = settings->logit_biases.count;
    request.bans = settings->bans.items;
    request.ban_count = settings->bans.count;
    request.choices = settings->choices.items;
    request.choice_count = settings->choices.count;
    request.eos_tokens = settings->eos_tokens.items;
    request.eos_token_count = settings->eos_tokens.count;
    request.min_steps = (size_t)settings->min_steps;
    request.presence_penalty = (float)settings->presence_penalty;
    request.frequency_penalty = (float)settings->frequency_penalty;
    request.no_repeat_ngram = (int32_t)settings->no_repeat_ngram;
    request.beams = (int32_t)settings->beams;
    request.length_penalty = (float)settings->length_penalty;
    return request;
}
