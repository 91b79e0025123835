#include "server/lists/options.h"

#include <ctype.h>
#include <iconv.h>
#include <stdlib.h>

#include "lib/hash.h"

/* Formats */

const char *const list_format_names[FORMAT_UNKNOWN + 1] = {
    [FORMAT_LINES] = "lines", [FORMAT_CSV] = "csv",     [FORMAT_TSV] = "tsv",
    [FORMAT_COPY] = "copy",   [FORMAT_HOSTS] = "hosts", [FORMAT_JSON] = "json"};

static const struct {
    const char *extension;
    enum list_format format;
} EXTENSIONS[] = {
    {".csv", FORMAT_CSV},     {".tsv", FORMAT_TSV},   {".copy", FORMAT_COPY},
    {".hosts", FORMAT_HOSTS}, {".json", FORMAT_JSON}, {".jsonl", FORMAT_JSON},
    {".ndjson", FORMAT_JSON},
};

/* In the order in which they come off a name. */
static const char *const PACKED_EXTENSIONS[] = {".zip", ".gz",  ".xz",  ".zst",
                                                ".bz2", ".lz4", ".tgz", ".tar"};

static bool ends_with(struct bytes name, const char *extension)
{
    const size_t size = strlen(extension);
    return name.size >= size &&
           bytes_is((struct bytes){name.data + name.size - size, size}, extension);
}

static enum list_format format_of_name(const char *text)
{
    struct bytes name = bytes_of(text != NULL ? text : "");
    for (size_t i = 0; i < COUNT_OF(PACKED_EXTENSIONS); i++) {
        if (ends_with(name, PACKED_EXTENSIONS[i]))
            name.size -= strlen(PACKED_EXTENSIONS[i]);
    }
    for (size_t i = 0; i < COUNT_OF(EXTENSIONS); i++) {
        if (ends_with(name, EXTENSIONS[i].extension))
            return EXTENSIONS[i].format;
    }
    return FORMAT_UNKNOWN;
}

enum list_format list_format_of(const struct list_options *options, const char *inner_name)
{
    if (options->format != NULL) {
        enum list_format format = 0;
        while (format < FORMAT_UNKNOWN &&
               strcasecmp(options->format, list_format_names[format]) != 0)
            format++;
        return format;
    }
    if (options->raw && options->column == NULL && options->delimiter == NULL)
        return FORMAT_LINES;
    const enum list_format inner = format_of_name(inner_name);
    return inner != FORMAT_UNKNOWN ? inner : format_of_name(options->name);
}

bool list_format_check(enum list_format format, const struct list_options *options,
                       struct error *error)
{
    const bool has_columns = options->column != NULL || options->delimiter != NULL;
    if (format == FORMAT_LINES && has_columns)
        return FAIL_AS(error, STATUS_RANGE,
                       "--format lines takes each line whole, so it does not go with --column or "
                       "--delimiter");
    if (format == FORMAT_HOSTS && (has_columns || options->header || options->raw))
        return FAIL_AS(error, STATUS_RANGE,
                       "--format hosts does not go with --column, --delimiter, --header or --raw");
    if (format == FORMAT_JSON && (options->delimiter != NULL || options->header || options->raw))
        return FAIL_AS(error, STATUS_RANGE,
                       "--format json does not go with --delimiter, --header or --raw");
    return true;
}

char list_delimiter_given(const struct list_options *options)
{
    const char *const text = options->delimiter != NULL ? options->delimiter : "";
    if (strcmp(text, "\\t") == 0 || strcasecmp(text, "tab") == 0)
        return '\t';
    if (strlen(text) != 1 || (unsigned char)text[0] >= 0x80 || strchr("\"\r\n", text[0]) != NULL)
        return '\0';
    return text[0];
}

size_t list_column_number(const struct list_options *options)
{
    const char *const text = options->column;
    return text != NULL && text[strspn(text, "0123456789")] == '\0' ? strtoull(text, NULL, 10) : 0;
}

/* Messages */

/* The size of the flag that the text begins with, or 0. */
static size_t flag_size(const char *text)
{
    return strncmp(text, "--", 2) == 0 && islower((unsigned char)text[2])
               ? 2 + strspn(text + 2, "abcdefghijklmnopqrstuvwxyz")
               : 0;
}

/* What stands in double quotes is the list's own text, and is left alone. */
void list_options_respell(const struct list_options *options, struct error *error)
{
    const enum list_syntax syntax = options->syntax;
    const char *cause = error->text;
    char text[2 * sizeof error->text];
    char *out = text;
    bool in_quotes = false;
    while (*cause != '\0') {
        const struct bytes flag = {cause, flag_size(cause)};
        if (flag.size == 0 || in_quotes || syntax == LIST_SYNTAX_FLAGS) {
            in_quotes ^= *cause == '"';
            *out++ = *cause++;
            continue;
        }
        for (size_t i = strlen("--"); i < flag.size; i++)
            *out++ = (char)(syntax == LIST_SYNTAX_COMMAND ? toupper(flag.data[i]) : flag.data[i]);
        if (syntax == LIST_SYNTAX_SETTING &&
            (bytes_is(flag, "--header") || bytes_is(flag, "--raw")))
            out = stpcpy(out, " yes");
        cause += flag.size;
    }
    error_set(error, error->status, "%.*s", (int)(out - text), text);
}

/* Options */

static bool is_encoding(const char *name)
{
    /* iconv takes "" for the locale's encoding, and //IGNORE as leave to drop characters. Closing
     * fails exactly if opening did. */
    return name[0] != '\0' && strchr(name, '/') == NULL &&
           iconv_close(iconv_open("UTF-8", name)) == 0;
}

static bool check(const struct list_options *options, struct error *error)
{
    const enum list_format format =
        options->format != NULL ? list_format_of(options, NULL) : FORMAT_UNKNOWN;
    if (options->format != NULL && format == FORMAT_UNKNOWN)
        return FAIL_AS(error, STATUS_RANGE, "--format takes lines, csv, tsv, copy, hosts or json");
    if (options->encoding != NULL && options->raw)
        return FAIL_AS(error, STATUS_RANGE,
                       "--raw decodes nothing, so it does not go with --encoding");
    if (options->encoding != NULL && !is_encoding(options->encoding))
        return FAIL_AS(
            error, STATUS_RANGE,
            "--encoding takes a name that `iconv -l` lists, such as UTF-16 or WINDOWS-1252");
    if (options->comment != NULL && options->comment[0] == '\0')
        return FAIL_AS(error, STATUS_RANGE,
                       "--comment takes what comment lines begin with, such as '#'");
    if (options->column != NULL && options->column[strspn(options->column, "0")] == '\0')
        return FAIL_AS(error, STATUS_RANGE, "--column takes a name, or a number from 1");
    if (options->delimiter != NULL && list_delimiter_given(options) == '\0')
        return FAIL_AS(
            error, STATUS_RANGE,
            "--delimiter takes \"tab\", or one ASCII character that is not a quote or line end");
    return list_format_check(format, options, error);
}

bool list_options_check(const struct list_options *options, struct error *error)
{
    if (check(options, error))
        return true;
    list_options_respell(options, error);
    return false;
}

bool list_options_given(const struct list_options *options)
{
    return options->format != NULL || options->column != NULL || options->delimiter != NULL ||
           options->comment != NULL || options->encoding != NULL || options->header || options->raw;
}

uint64_t list_options_hash(const struct list_options *options, uint64_t seed)
{
    const char *const texts[] = {options->format, options->column, options->delimiter,
                                 options->comment, options->encoding};
    const uint8_t switches[] = {options->header, options->raw};
    uint64_t hash = hash_bytes(seed, switches, sizeof switches);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *const text = texts[i] != NULL ? texts[i] : "";
        hash = hash_bytes(hash, text, strlen(text));
    }
    return hash;
}

struct list_options *list_options_copy(const struct list_options *options)
{
    struct list_options fields = *options;
    const char **const texts[] = {&fields.name,      &fields.format,  &fields.column,
                                  &fields.delimiter, &fields.comment, &fields.encoding};
    size_t size = sizeof fields;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        size += *texts[i] != NULL ? strlen(*texts[i]) + 1 : 0;
    struct list_options *const copy = malloc(size);
    if (copy == NULL)
        return NULL;

    char *room = (char *)(copy + 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *const text = *texts[i];
        if (text != NULL) {
            *texts[i] = room;
            room = stpcpy(room, text) + 1;
        }
    }
    *copy = fields;
    return copy;
}
