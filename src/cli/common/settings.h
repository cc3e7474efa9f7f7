/* How to generate. Each setting is a flag, such as --top-k, and a field of a record, such as "top_k". */
#ifndef MESH_CLI_SETTINGS_H
#define MESH_CLI_SETTINGS_H

#include "cli/common/flags.h"
#include "mesh/mesh.h"

typedef struct cli_settings {
    int64_t steps;
    bool ignore_eos;
    cli_texts stops;
    double temperature;
    int64_t top_k;
    double top_p;
    double min_p;
    double repeat_penalty;
    uint64_t seed;
    bool seed_given;
    bool slide;
    cli_list logit_biases;
    cli_list bans;
    cli_list choices;
    cli_list eos_tokens;
    int64_t min_steps;
    double presence_penalty;
    double frequency_penalty;
    int64_t no_repeat_ngram;
    int64_t beams;
    double length_penalty;
} cli_settings;

cli_settings cli_default_settings(void);
/* A copy that may be overridden and freed, and that must not outlive the original. */
cli_settings cli_borrow_settings(const cli_settings *settings);
void cli_settings_free(cli_settings *settings);
void cli_add_settings_flags(cli_command *command, cli_settings *settings);

/* Overrides the settings that the record names. Stop strings then belong to the record. The text that it
 * was parsed from must still be there. */
mesh_status cli_read_settings(const mesh_json_object *record, cli_settings *settings);
/* Likewise for the one setting that records call `setting`, where this record calls it `field`. */
mesh_status cli_read_setting(const mesh_json_object *record, const char *field, const char *setting,
                             cli_settings *settings);
/* Whether cli_read_settings reads this field of the record. */
bool cli_is_setting(const mesh_json_object *record, const char *field);
/* Whether it reads such a field only inside the object "steering". */
bool cli_is_steering(const char *field);

/* NULL if the flag is no setting. */
const char *cli_field_of_flag(const char *flag);

/* If the settings sample and have no seed, draws one below 2^53, which any JSON reader holds exactly. */
mesh_status cli_choose_seed(cli_settings *settings);

/* A request with these settings and no tokens. It points into `settings`. */
mesh_request cli_settings_request(const cli_settings *settings);

/* Notes each flag that has changed a setting from its default. */
void cli_note_ignored_settings(cli_settings *settings, const char *reason);

#endif
