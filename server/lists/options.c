#include <stdlib.h>

#include "lib/hash.h"
#include "server/lists/format.h"
#include "server/lists/lines.h"

enum { N_TEXTS = 6 };

struct texts {
    const char **fields[N_TEXTS]; /* The name, and then those that the user gives. */
};

static struct texts texts_of(struct list_options *options)
{
    return (struct texts){{&options->name, &options->format, &options->column, &options->delimiter,
                           &options->comment, &options->encoding}};
}

static const char *find_fault(const struct list_options *options)
{
    const enum list_format format =
        options->format != NULL ? list_format_of(options, NULL) : FORMAT_UNKNOWN;
    if (options->format != NULL && format == FORMAT_UNKNOWN)
        return "--format takes lines, csv, tsv, copy, hosts or json";
    if (options->encoding != NULL && options->raw)
        return "--raw decodes nothing, so it does not go with --encoding";
    if (options->encoding != NULL && !list_is_encoding(options->encoding))
        return "--encoding takes a name that `iconv -l` lists, such as UTF-16 or WINDOWS-1252";
    if (options->comment != NULL && options->comment[0] == '\0')
        return "--comment takes what comment lines begin with, such as '#'";
    if (options->column != NULL && options->column[strspn(options->column, "0")] == '\0')
        return "--column takes a name, or a number from 1";
    if (options->delimiter != NULL && list_delimiter_given(options) == '\0')
        return "--delimiter takes \"tab\", or one ASCII character that is not a quote or line end";
    return list_format_fault(format, options);
}

bool list_options_check(const struct list_options *options, struct list_message *wrong)
{
    const char *const fault = find_fault(options);
    if (fault == NULL)
        return true;
    struct list_problem problem = {.options = &(struct list_options){.syntax = options->syntax}};
    list_fail(&problem, STATUS_RANGE, "%s", fault);
    *wrong = problem.message;
    return false;
}

bool list_options_given(const struct list_options *options)
{
    return options->format != NULL || options->column != NULL || options->delimiter != NULL ||
           options->comment != NULL || options->encoding != NULL || options->header || options->raw;
}

uint64_t list_options_hash(const struct list_options *options, uint64_t seed)
{
    struct list_options copy = *options;
    const struct texts texts = texts_of(&copy);
    const uint8_t switches[] = {options->header, options->raw};
    uint64_t hash = hash_bytes(seed, switches, sizeof switches);
    for (size_t i = 1; i < N_TEXTS; i++) {
        const char *const text = *texts.fields[i] != NULL ? *texts.fields[i] : "";
        hash = hash_bytes(hash, text, strlen(text));
    }
    return hash;
}

struct list_options *list_options_copy(const struct list_options *options)
{
    struct list_options fields = *options;
    const struct texts texts = texts_of(&fields);
    size_t size = sizeof fields;
    for (size_t i = 0; i < N_TEXTS; i++)
        size += *texts.fields[i] != NULL ? strlen(*texts.fields[i]) + 1 : 0;
    struct list_options *const copy = malloc(size);
    if (copy == NULL)
        return NULL;

    char *room = (char *)(copy + 1);
    for (size_t i = 0; i < N_TEXTS; i++) {
        const char *const text = *texts.fields[i];
        if (text != NULL) {
            *texts.fields[i] = room;
            room = stpcpy(room, text) + 1;
        }
    }
    *copy = fields;
    return copy;
}
