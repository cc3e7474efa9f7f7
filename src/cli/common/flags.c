#include "cli/common/flags.h"

#include <assert.h>
#include <string.h>

#include "base/error.h"
#include "cli/common/output.h"
#include "cli/common/program.h"

enum {
    HELP_INDENT = 26,
    HELP_WIDTH = 80,
    LONGEST_NAME = 40
};

void cli_add_flags(cli_command *command, const char *heading, const cli_flag *flags, size_t count) {
    assert(command->flag_count + count <= CLI_MAX_FLAGS);
    for (size_t i = 0; i < count; i++) {
        cli_flag *added = &command->flags[command->flag_count++];
        *added = flags[i];
        added->heading = i == 0 ? heading : NULL;
    }
}

void cli_remove_flag(cli_command *command, const char *name) {
    size_t kept = 0;
    for (size_t i = 0; i < command->flag_count; i++) {
        if (strcmp(command->flags[i].name, name) != 0) {
            command->flags[kept++] = command->flags[i];
        }
    }
    command->flag_count = kept;
}

static void describe_flag(mesh_buffer *out, char letter, const char *name, const char *value,
                          const char *help) {
    const size_t start = out->bytes.length;
    mesh_print(out, "  ");
    if (letter != '\0') {
        mesh_print(out, "-%c, ", letter);
    }
    mesh_print(out, "%s%s%s", name, value != NULL ? " " : "", value != NULL ? value : "");
    int column = (int)(out->bytes.length - start);
    for (const char *word = help; *word != '\0'; word += strspn(word, " ")) {
        const int length = (int)strcspn(word, " ");
        if (word == help ? column + 2 > HELP_INDENT : column + 1 + length > HELP_WIDTH) {
            mesh_print(out, "\n");
            column = 0;
        }
        const int gap = column < HELP_INDENT ? HELP_INDENT - column : 1;
        mesh_print(out, "%*s%.*s", gap, "", length, word);
        column += gap + length;
        word += length;
    }
    mesh_print(out, "\n");
}

static void describe_command(mesh_buffer *out, const cli_command *command) {
    mesh_print(out, "%s\n", command->usage);
    for (size_t i = 0; i < command->flag_count; i++) {
        const cli_flag *flag = &command->flags[i];
        if (flag->heading != NULL) {
            mesh_print(out, "\n%s:\n", flag->heading);
        }
        describe_flag(out, flag->letter, flag->name, flag->value, flag->help);
    }
    mesh_print(out, "\n");
    describe_flag(out, 'h', "--help", NULL, "show this help");
    describe_flag(out, '\0', "--version", NULL, "show the release");
    if (command->epilogue != NULL) {
        mesh_print(out, "\n%s\n", command->epilogue);
    }
}

static mesh_status answer(cli_command *command, bool version) {
    mesh_buffer out = {0};
    if (version) {
        mesh_print(&out, "%s %s\n", cli_name(), mesh_version());
    } else {
        describe_command(&out, command);
    }
    command->answered = true;
    const mesh_status status = cli_flush(&out);
    mesh_buffer_free(&out);
    return status;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Levenshtein's distance, counting a start of `name` as one edit. Leading dashes are ignored. */
static size_t edit_distance(const char *typed, const char *name) {
    typed += strspn(typed, "-");
    name += strspn(name, "-");
    const size_t length = smaller(strlen(name), LONGEST_NAME);
    size_t row[LONGEST_NAME + 1];
    for (size_t j = 0; j <= length; j++) {
        row[j] = j;
    }
    for (size_t i = 0; typed[i] != '\0'; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t replaced = diagonal + (typed[i] != name[j - 1]);
            diagonal = row[j];
            row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    const bool starts = strlen(typed) >= 3 && strncmp(typed, name, strlen(typed)) == 0;
    return starts ? smaller(row[length], 1) : row[length];
}

bool cli_is_near(const char *typed, const char *name) {
    return edit_distance(typed, name) <= (strlen(typed) > 6 ? 2 : 1);
}

static bool is_spelling_of(const char *typed, const char *name) {
    typed += strspn(typed, "-");
    while (*name != '\0' && (*typed == '_' ? '-' : *typed) == *name) {
        typed++;
        name++;
    }
    return *typed == '\0' && *name == '\0';
}

const char *cli_translate_flag(const char *typed) {
    static const struct {
        const char *theirs;
        const char *ours;
    } names[] = {
        {"max-tokens", "--steps"},
        {"max-new-tokens", "--steps"},
        {"max-length", "--steps"},
        {"n-predict", "--steps"},
        {"repetition-penalty", "--repeat-penalty"},
        {"num-return-sequences", "--samples"},
        {"num-samples", "--samples"},
        {"stop-strings", "--stop"},
        {"num-beams", "--beams"},
        {"min-new-tokens", "--min-steps"},
        {"min-tokens", "--min-steps"},
        {"min-length", "--min-steps"},
        {"no-repeat-ngram-size", "--no-repeat-ngram"},
        {"bad-words", "--ban"},
        {"bad-words-ids", "--ban"},
        {"guided-choice", "--choice"},
        {"sequence-bias", "--logit-bias"},
        {"eos-token-id", "--eos-token"},
        {"stop-token-ids", "--eos-token"},
        {"do-sample", "--temperature"},
        {"model-name-or-path", "--model"},
        {"dtype", "--precision"},
        {"prompt", "--text"},
        {"text", "--prompt"},
    };
    for (size_t i = 0; i < MESH_COUNT(names); i++) {
        if (is_spelling_of(typed, names[i].theirs)) {
            return names[i].ours;
        }
    }
    return NULL;
}

static mesh_status find_flag(const cli_command *command, const char *name, const cli_flag **found) {
    const char *nearest = cli_is_near(name, "--version") ? "--version" : "--help";
    const char *translated = cli_translate_flag(name);
    const char *meant = NULL;
    for (size_t i = 0; i < command->flag_count; i++) {
        *found = &command->flags[i];
        if (strcmp((*found)->name, name) == 0) {
            return MESH_OK;
        }
        if (translated != NULL && strcmp((*found)->name, translated) == 0) {
            meant = translated;
        }
        if (edit_distance(name, (*found)->name) < edit_distance(name, nearest)) {
            nearest = (*found)->name;
        }
    }
    const char *reason = command->explain_unknown != NULL ? command->explain_unknown(name) : NULL;
    if (reason != NULL) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "unknown flag %s; %s", name, reason);
    }
    if (meant != NULL || cli_is_near(name, nearest)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "unknown flag %s; did you mean %s?", name,
                         meant != NULL ? meant : nearest);
    }
    return MESH_FAIL(MESH_ERROR_ARGUMENT, "unknown flag %s; --help lists the flags", name);
}

static const cli_flag *find_letter(const cli_command *command, char letter) {
    for (size_t i = 0; i < command->flag_count; i++) {
        if (command->flags[i].letter == letter) {
            return &command->flags[i];
        }
    }
    return NULL;
}

/* Sets the switches of an argument such as -dk. Returns false if it is none such. */
static bool parse_letters(const cli_command *command, const char *argument) {
    for (const char *letter = argument + 1; *letter != '\0'; letter++) {
        const cli_flag *flag = find_letter(command, *letter);
        if (flag == NULL) {
            return false;
        }
        *flag->on = true;
    }
    return true;
}

/* Reads the flag at argv[*index], and moves the index to its last argument. */
static mesh_status parse_flag(const cli_command *command, int argc, char **argv, int *index) {
    const char *argument = argv[*index];
    const size_t length = strcspn(argument, "=");
    char name[LONGEST_NAME + 1] = "";
    memcpy(name, argument, smaller(length, LONGEST_NAME));
    const cli_flag *flag = NULL;
    MESH_TRY(find_flag(command, name, &flag));
    if (argument[length] == '=') {
        return cli_set_flag(flag, name, argument + length + 1);
    }
    if (flag->value == NULL) {
        return cli_set_flag(flag, name, "true");
    }
    if (*index + 1 == argc) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s needs a value: %s %s", name, name, flag->value);
    }
    const char *value = argv[++*index];
    for (size_t i = 0; i < command->flag_count; i++) {
        if (strcmp(value, command->flags[i].name) == 0) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s needs a value; if %s is the value, write %s=%s", name,
                             value, name, value);
        }
    }
    return cli_set_flag(flag, name, value);
}

static mesh_status refuse_operand(const cli_command *command, const char *argument) {
    if (command->operand_flag == NULL) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "unexpected argument '%s'; see --help", argument);
    }
    return MESH_FAIL(MESH_ERROR_ARGUMENT,
                     "unexpected argument '%.200s'; a text goes after %s, in quotes; see --help", argument,
                     command->operand_flag);
}

mesh_status cli_parse(cli_command *command, int argc, char **argv) {
    bool flags_ended = false;
    for (int i = 1; i < argc; i++) {
        const char *argument = argv[i];
        const bool is_operand = flags_ended || argument[0] != '-' || argument[1] == '\0';
        if (is_operand && command->gathers_operands) {
            argv[++command->gathered] = argv[i];
        } else if (is_operand) {
            if (command->operands.count >= smaller(command->max_operands, CLI_MAX_TEXTS)) {
                return refuse_operand(command, argument);
            }
            command->operands.items[command->operands.count++] = argument;
        } else if (strcmp(argument, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            return answer(command, false);
        } else if (strcmp(argument, "--version") == 0) {
            return answer(command, true);
        } else if (!parse_letters(command, argument)) {
            MESH_TRY(parse_flag(command, argc, argv, &i));
        }
    }
    return MESH_OK;
}
