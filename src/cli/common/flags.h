/* Command lines. One table of flags both parses the arguments and prints --help. */
#ifndef MESH_CLI_FLAGS_H
#define MESH_CLI_FLAGS_H

#include <stdint.h>

#include "base/buffer.h"
#include "base/json_object.h"

enum {
    CLI_MAX_FLAGS = 96,
    CLI_MAX_TEXTS = 64
};

typedef struct cli_texts {
    const char *items[CLI_MAX_TEXTS];
    size_t count;
} cli_texts;

/* A list of any length, which owns its items and their texts. Start from {0}. */
typedef struct cli_list {
    void *items;
    size_t count;
    size_t capacity; /* 0 if the items are borrowed from another list */
} cli_list;

/* Set exactly one of the targets, which holds the default. If a flag is repeated, the last value counts. */
typedef struct cli_flag {
    const char *name;  /* "--steps" */
    const char *value; /* "N", as --help shows it; NULL for a switch; "a|b|c" for a choice */
    const char *help;

    bool *on;
    const char **text;
    cli_texts *texts;  /* collects every use */
    cli_list *phrases; /* these three do too: of char *, */
    cli_list *ids;     /* of int32_t, */
    cli_list *biases;  /* and of mesh_logit_bias, each written as ID=VALUE */
    int *choice;       /* the index of the word in `value` */
    int64_t *integer;
    double *number;
    uint64_t *seed; /* any 64-bit value */

    double lowest; /* the range of `integer` or `number` */
    double highest;
    bool *given; /* optional: set if the flag is used */
    char letter; /* optional, for a switch: 'k' makes -k mean it too, alone or as in -dk */

    const char *heading; /* set by cli_add_flags */
} cli_flag;

typedef struct cli_command {
    const char *usage;        /* the top of --help */
    const char *epilogue;     /* its end; may be NULL */
    size_t max_operands;      /* arguments that are not flags, up to CLI_MAX_TEXTS */
    const char *operand_flag; /* what a stray argument was probably meant for; may be NULL */
    bool gathers_operands;    /* takes any number, and moves them to argv[1] onwards instead */
    /* Says why the program lacks a flag that users may expect, or returns NULL. May be NULL. */
    const char *(*explain_unknown)(const char *name);
    cli_flag flags[CLI_MAX_FLAGS];
    size_t flag_count;

    cli_texts operands;
    size_t gathered;
    bool answered; /* --help or --version has been printed, and the program should end */
} cli_command;

/* Copies the flags. With a NULL heading they join the section before. */
void cli_add_flags(cli_command *command, const char *heading, const cli_flag *flags, size_t count);

/* Takes out a shared flag that does not apply. It must not be the first of its section. */
void cli_remove_flag(cli_command *command, const char *name);

/* Parses argv[1] onwards. Takes "--flag value" and "--flag=value"; after "--", all are operands. */
mesh_status cli_parse(cli_command *command, int argc, char **argv);

/* Sets the flag's target from `text`. Errors call the flag `label`. */
mesh_status cli_set_flag(const cli_flag *flag, const char *label, const char *text);

/* If the record has that field, sets the flag from it. The flag is a switch, a number or a list, which the
 * field replaces. What `texts` collects belongs to the record. */
mesh_status cli_set_flag_from_field(const mesh_json_object *record, const char *name, const cli_flag *flag);

/* Empties the flag's `phrases`, `ids` or `biases`, if it has any. */
void cli_clear_list(const cli_flag *flag);

/* NULL unless the flag has phrases, ids or biases. */
cli_list *cli_list_of(const cli_flag *flag);

/* Whether `typed` is likely a slip for `name`: a start of it, or an edit or two away. */
bool cli_is_near(const char *typed, const char *name);

/* If other engines call one of our flags `typed`, returns ours, such as "--steps" for "max_tokens"; else
 * NULL. Leading dashes are ignored, and an underscore counts as a dash. */
const char *cli_translate_flag(const char *typed);

/* Token ids, apart by commas or spaces, perhaps in brackets, each below `limit`. The caller frees `*ids`. */
mesh_status cli_parse_ids(const char *label, const char *text, int64_t limit, int32_t **ids, size_t *count);

#endif
