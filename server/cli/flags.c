#include "server/cli/flags.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/cli/messages.h"
#include "server/util/log.h"
#include "server/util/numbers.h"

enum {
    MAX_FLAGS = 32,
    OPERAND = 1,     /* What getopt returns for one. */
    FIRST_ROW = 256, /* Past every letter. */
};

struct grammar {
    struct option options[MAX_FLAGS + 1];
    char letters[sizeof "-:" + MAX_FLAGS * (sizeof "x:" - 1)];
};

static int code_of(const struct flag *flags, size_t row)
{
    return flags[row].letter != '\0' ? flags[row].letter : FIRST_ROW + (int)row;
}

static const struct flag *flag_of(const struct flag *flags, int code)
{
    for (size_t row = 0; flags[row].name != NULL; row++) {
        if (code_of(flags, row) == code)
            return &flags[row];
    }
    return NULL;
}

static struct grammar grammar_of(const struct flag *flags)
{
    /* Operands come back in place whatever POSIXLY_CORRECT says, and getopt prints nothing. */
    struct grammar grammar = {.letters = "-:"};
    char *letter = grammar.letters + strlen(grammar.letters);
    for (size_t row = 0; flags[row].name != NULL; row++) {
        assert(row < MAX_FLAGS);
        const bool has_value = flags[row].on == NULL;
        grammar.options[row] =
            (struct option){flags[row].name, has_value ? required_argument : no_argument, NULL,
                            code_of(flags, row)};
        if (flags[row].letter != '\0') {
            *letter++ = flags[row].letter;
            if (has_value)
                *letter++ = ':';
        }
    }
    return grammar;
}

static bool store_choice(const struct flag *flag, struct bytes value)
{
    char all[200] = "";
    for (unsigned i = 0; flag->choices[i] != NULL; i++) {
        if (bytes_is(value, flag->choices[i])) {
            *flag->choice = i;
            return true;
        }
        const char *const joint = flag->choices[i + 1] != NULL ? ", " : " or ";
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", i > 0 ? joint : "",
                 flag->choices[i]);
    }
    return MISUSE("--%s takes %s, not %s", flag->name, all, printable(value).text);
}

static bool store(const struct flag *flag, const char *text)
{
    if (flag->given != NULL)
        *flag->given = true;
    if (flag->on != NULL) {
        *flag->on = true;
        return true;
    }
    if (flag->text != NULL) {
        *flag->text = text;
        return true;
    }
    const struct bytes value = bytes_of(text);
    if (flag->number != NULL)
        return (parse_u64(value, flag->number) && *flag->number >= flag->min) ||
               MISUSE("--%s takes a whole number from %" PRIu64 ", in plain digits, not %s",
                      flag->name, flag->min, printable(value).text);
    if (flag->rate != NULL)
        return (parse_double(value, flag->rate) && *flag->rate > 0 && *flag->rate < 1) ||
               MISUSE("--%s takes a rate between 0 and 1, such as 0.001, not %s", flag->name,
                      printable(value).text);
    return store_choice(flag, value);
}

/* getopt accepts abbreviations, which any new flag could make ambiguous in somebody's script. */
static bool is_abbreviated(const char *argument, const struct flag *flag)
{
    return argument[1] == '-' && strcspn(argument + 2, "=") < strlen(flag->name);
}

static bool check_operands(const char *const *names, const struct operands *operands)
{
    size_t n_names = 0;
    for (; names[n_names] != NULL; n_names++) {
        if (strstr(names[n_names], "...") != NULL)
            return true;
        if (n_names >= operands->count && names[n_names][0] != '[')
            return MISUSE("%s is missing", names[n_names]);
    }
    return operands->count <= n_names ||
           MISUSE("unexpected argument %s", printable(bytes_of(operands->values[n_names])).text);
}

bool wants_completions(int argc, char **argv)
{
    return argc > 1 && strcmp(argv[1], "--completions") == 0;
}

void print_completions(int argc, char **argv, const char *name, const char *const *choices)
{
    if (argc == 2) {
        printf("--%s\n", name);
    } else if (strncmp(argv[2], "--", 2) == 0 && strcmp(argv[2] + 2, name) == 0) {
        for (; choices != NULL && *choices != NULL; choices++)
            puts(*choices);
    }
}

bool flags_parse(int argc, char **argv, const struct flag *flags, const char *const *names,
                 struct operands *operands)
{
    if (wants_completions(argc, argv)) {
        for (const struct flag *flag = flags; flag->name != NULL; flag++)
            print_completions(argc, argv, flag->name, flag->choices);
        exit(flush_results() ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    const struct grammar grammar = grammar_of(flags);
    bool seen[MAX_FLAGS] = {false};
    *operands = (struct operands){.values = argv + 1}; /* Overwrites only what has been read. */
    while (optind < argc) {
        const char *const argument = argv[optind];
        const int code = getopt_long(argc, argv, grammar.letters, grammar.options, NULL);
        if (code == -1)
            break;
        if (code == OPERAND) {
            operands->values[operands->count++] = optarg;
            continue;
        }
        const bool is_refused = code == '?' || code == ':';
        const struct flag *const flag = flag_of(flags, is_refused ? optopt : code);
        if (flag == NULL || is_abbreviated(argument, flag)) /* What follows = may be a password. */
            return MISUSE("there is no flag %s",
                          printable((struct bytes){argument, strcspn(argument, "=")}).text);
        if (is_refused)
            return MISUSE("--%s %s value", flag->name, code == ':' ? "needs a" : "takes no");
        if (seen[flag - flags])
            return MISUSE("--%s is given twice", flag->name);
        seen[flag - flags] = true;
        if (!store(flag, optarg))
            return false;
    }
    while (optind < argc)
        operands->values[operands->count++] = argv[optind++];
    return check_operands(names, operands);
}
