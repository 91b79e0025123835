#include "server/lists/format.h"

#include <stdlib.h>

static const char *const NAMES[] = {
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
        while (format < FORMAT_UNKNOWN && strcasecmp(options->format, NAMES[format]) != 0)
            format++;
        return format;
    }
    if (options->raw && options->column == NULL && options->delimiter == NULL)
        return FORMAT_LINES;
    const enum list_format inner = format_of_name(inner_name);
    return inner != FORMAT_UNKNOWN ? inner : format_of_name(options->name);
}

const char *list_format_fault(enum list_format format, const struct list_options *options)
{
    const bool has_columns = options->column != NULL || options->delimiter != NULL;
    if (format == FORMAT_LINES && has_columns)
        return "--format lines takes each line whole, so it does not go with --column or "
               "--delimiter";
    if (format == FORMAT_HOSTS && (has_columns || options->header || options->raw))
        return "--format hosts does not go with --column, --delimiter, --header or --raw";
    if (format == FORMAT_JSON && (options->delimiter != NULL || options->header || options->raw))
        return "--format json does not go with --delimiter, --header or --raw";
    return NULL;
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
