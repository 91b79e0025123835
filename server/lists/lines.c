#include "server/lists/lines.h"

#include <errno.h>
#include <inttypes.h>

#define UTF8_BOM "\xef\xbb\xbf"
#define EXPORT "; save it as CSV"

/* Looked at only to explain a failure. */
static const struct {
    const char *magic;
    const char *explanation;
} FOREIGN_FORMATS[] = {
    {"\xff\xfe", "UTF-16 text; give --encoding UTF-16"},
    {"\xfe\xff", "UTF-16 text; give --encoding UTF-16"},
    {"\xd0\xcf\x11\xe0", "an .xls workbook" EXPORT},
    {"\x89TAMIS", "a filter, not a list; `tamis import` sends one to a server"},
    {"PAR1", "a Parquet file" EXPORT},
    {"SQLite format 3", "an SQLite database" EXPORT},
    {"7z\xbc\xaf", "a 7z archive; unpack it"},
    {"Rar!", "a RAR archive; unpack it"},
};

static const char *encoding_or_default(const char *encoding)
{
    return encoding != NULL ? encoding : "UTF-8";
}

bool list_lines_init(struct list_lines *lines, int fd, const struct list_options *options,
                     struct error *error)
{
    const char *const encoding = encoding_or_default(options->encoding);
    lines->error = lines->input.error = error;
    lines->options = options;
    lines->input.fd = fd;
    lines->keeps_ascii = strcasecmp(encoding, "UTF-8") == 0;
    if (!options->raw)
        lines->decoder = iconv_open("UTF-8", encoding);
    if ((intptr_t)lines->decoder == -1 || !buffer_reserve(&lines->text, 1))
        return succeeded(STATUS_NOMEM, error);
    lines->text.data[0] = '\0';
    return true;
}

void list_lines_fini(struct list_lines *lines)
{
    if (lines->decoder != NULL)
        iconv_close(lines->decoder);
    buffer_fini(&lines->text);
    list_stream_destroy(lines->input.top);
}

static bool head_is(const struct list_lines *lines, const char *magic)
{
    return list_starts_with((struct bytes){lines->head, lines->head_size}, bytes_of(magic));
}

/* The next line holds a NUL, or else bytes that do not decode. */
static bool fail_not_text(struct list_lines *lines, bool has_nul)
{
    struct error *const error = lines->error;
    const char *const encoding = encoding_or_default(lines->options->encoding);
    const uint64_t number = lines->n_lines + 1;
    for (size_t i = 0; i < COUNT_OF(FOREIGN_FORMATS) && number == 1; i++) {
        if (head_is(lines, FOREIGN_FORMATS[i].magic) && strcasecmp(encoding, "UTF-16") != 0)
            return FAIL_AS(error, STATUS_FOREIGN, "line 1 is not %.40s text: the file is %s",
                           encoding, FOREIGN_FORMATS[i].explanation);
    }
    if (has_nul)
        return FAIL_AS(error, STATUS_FOREIGN,
                       "line %" PRIu64 " holds a NUL byte, so the file is binary or not %.40s; "
                       "give its --encoding (such as UTF-16LE), or --raw for binary items",
                       number, encoding);
    return FAIL_AS(error, STATUS_FOREIGN,
                   "line %" PRIu64 " is not %.40s text (byte 0x%02x); give the file's --encoding "
                   "(such as WINDOWS-1252), or --raw to take its bytes as they are",
                   number, encoding, (unsigned char)lines->encoded[0]);
}

static bool fail_too_long(struct list_lines *lines)
{
    return FAIL_AS(lines->error, STATUS_RANGE,
                   "line %" PRIu64 " is longer than the limit of %zu bytes; "
                   "put each item on a line of its own%s",
                   lines->n_lines + 1, LIST_MAX_LINE,
                   head_is(lines, "[") || head_is(lines, "{") ? ", or give --format json" : "");
}

/* Moves `searched` to the next line's ending and returns the size of that, or 0 if it is unknown.
 */
static size_t find_ending(struct list_lines *lines)
{
    const char *const text = lines->text.data;
    const size_t size = lines->text.size;
    if (lines->decoder == NULL) {
        const char *const end = memchr(text + lines->searched, '\n', size - lines->searched);
        lines->searched = end != NULL ? (size_t)(end - text) : size;
        return end != NULL;
    }

    const size_t end = lines->searched += strcspn(text + lines->searched, "\r\n");
    if (text[end] != '\r')
        return text[end] == '\n';
    if (end + 1 == size && lines->after_text == TEXT_MORE)
        return 0;
    return text[end + 1] == '\n' ? 2 : 1;
}

bool list_lines_take(struct list_lines *lines, struct list_line *line)
{
    const size_t ending_size = find_ending(lines);
    struct bytes text = {lines->text.data + lines->start, lines->searched - lines->start};
    const bool continues = lines->in_long_line;
    const bool is_piece = lines->splits_long_lines && ending_size == 0 && text.size >= LIST_CHUNK;
    if (text.size > LIST_MAX_LINE)
        return fail_too_long(lines);
    if (ending_size == 0) {
        if (lines->searched < lines->text.size && text.data[text.size] == '\0')
            return fail_not_text(lines, true);
        if (!is_piece && (lines->after_text != TEXT_ENDS || (text.size == 0 && !continues)))
            return false;
    }

    /* On any line, since files that are joined end to end each bring their own. */
    if (lines->decoder != NULL && !continues && list_starts_with(text, bytes_of(UTF8_BOM)))
        text = (struct bytes){text.data + strlen(UTF8_BOM), text.size - strlen(UTF8_BOM)};
    lines->start = lines->searched += ending_size;
    *line = (struct list_line){text, ending_size, lines->n_lines + 1, continues};
    lines->n_lines += !is_piece;
    lines->in_long_line = is_piece;
    return true;
}

static bool is_ascii(const char *data, size_t size)
{
    uint64_t seen = 0;
    size_t i = 0;
    for (uint64_t word; i + sizeof word <= size; i += sizeof word) {
        memcpy(&word, data + i, sizeof word);
        seen |= word;
    }
    for (; i < size; i++)
        seen |= (unsigned char)data[i];
    return (seen & 0x8080808080808080) == 0;
}

/* Moves `encoded` to the text, but for a character that is unfinished or wrong. */
static void decode(struct list_lines *lines, bool at_end)
{
    struct buffer *const text = &lines->text;
    char *in = lines->encoded;
    int cause = E2BIG;
    while (cause == E2BIG && buffer_reserve(text, 2 * (size_t)LIST_CHUNK)) {
        char *out = text->data + text->size;
        size_t room = text->capacity - text->size;
        /* With no input, iconv gives up a letter that it held back in case an accent followed. */
        char **const source = at_end && lines->n_encoded == 0 ? NULL : &in;
        const size_t result = iconv(lines->decoder, source, &lines->n_encoded, &out, &room);
        cause = result == (size_t)-1 ? errno : 0;
        text->size = (size_t)(out - text->data);
    }
    memmove(lines->encoded, in, lines->n_encoded);
    if (cause == EILSEQ || (cause == EINVAL && at_end))
        lines->after_text = TEXT_UNDECODABLE;
}

static void drop_taken_lines(struct list_lines *lines)
{
    if (lines->start == 0)
        return;
    lines->text.size -= lines->start;
    memmove(lines->text.data, lines->text.data + lines->start, lines->text.size);
    lines->searched -= lines->start;
    lines->start = 0;
}

bool list_lines_fill(struct list_lines *lines)
{
    if (lines->after_text != TEXT_MORE)
        return lines->after_text == TEXT_UNDECODABLE && fail_not_text(lines, false);

    char *const fresh = lines->encoded + lines->n_encoded;
    size_t size;
    if (!list_input_read(&lines->input, fresh, LIST_CHUNK - lines->n_encoded, &size))
        return false;
    lines->n_encoded += size;
    if (size == 0)
        lines->after_text = TEXT_ENDS;
    for (size_t i = 0; i < size && lines->head_size < sizeof lines->head; i++)
        lines->head[lines->head_size++] = fresh[i];

    drop_taken_lines(lines);
    /* iconv takes longer than all the rest of the reader, and most lists are ASCII. */
    if (lines->decoder == NULL ||
        (lines->keeps_ascii && is_ascii(lines->encoded, lines->n_encoded))) {
        buffer_append(&lines->text, lines->encoded, lines->n_encoded);
        lines->n_encoded = 0;
    } else {
        decode(lines, size == 0);
    }
    if (!buffer_reserve(&lines->text, 1))
        return succeeded(STATUS_NOMEM, lines->error);
    lines->text.data[lines->text.size] = '\0';

    if (lines->decoder != NULL && lines->n_lines == 0 && head_is(lines, UTF8_BOM) &&
        !list_starts_with(buffer_bytes(&lines->text), bytes_of(UTF8_BOM)))
        return FAIL_AS(lines->error, STATUS_FOREIGN,
                       "line 1 begins with the byte-order mark of UTF-8; leave out --encoding");
    return true;
}
