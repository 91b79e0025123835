#include "server/config/sources.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/words.h"
#include "server/config/declarations.h"
#include "server/util/log.h"

enum { MAX_WORDS = 128, MAX_FILE_SIZE = 1 << 20 };

/* One file, or one command line. */
struct origin {
    struct settings *settings;
    /* Bits for the types of repeatable setting that it has given. Its first entry of each replaces
     * those of earlier origins, and the rest add to it. */
    unsigned repeated;
};

static bool is_repeatable(const struct setting *setting)
{
    return setting->type == SETTING_FILTERS || setting->type == SETTING_PRELOADS ||
           setting->type == SETTING_USERS;
}

static void append_entry(struct origin *origin, const struct setting *setting,
                         const struct bytes *words, size_t n_words, struct buffer *value)
{
    if (origin->repeated & 1U << setting->type) {
        setting_format(setting, origin->settings, value);
        buffer_append(value, setting->type == SETTING_USERS ? "\n" : ",", value->size > 0);
    }
    origin->repeated |= 1U << setting->type;
    if (setting->type == SETTING_USERS)
        users_append_words(value, words, n_words);
    else if (setting->type == SETTING_FILTERS)
        declarations_append_words(value, words, n_words);
    else
        preloads_append_words(value, words, n_words);
}

static bool store_words(struct origin *origin, struct bytes name, const struct bytes *words,
                        size_t n_words, struct error *error)
{
    const struct setting *const setting = setting_find(name);
    if (setting == NULL)
        return FAIL(error, "there is no setting named %s", printable(name).text);
    if (n_words == 0)
        return FAIL(error, "%s needs a value (\"\" for an empty one)", setting->name);
    const bool is_entry = is_repeatable(setting);
    if (!is_entry && setting->type != SETTING_WORDS && n_words > 1)
        return FAIL(error,
                    "%s has too many values; quote one that holds spaces, and give a comment "
                    "a line of its own",
                    setting->name);

    struct buffer value = {0};
    if (is_entry) {
        append_entry(origin, setting, words, n_words, &value);
    } else {
        for (size_t i = 0; i < n_words; i++) {
            buffer_append(&value, " ", i > 0);
            buffer_append(&value, words[i].data, words[i].size);
        }
    }
    const bool stored = value.failed
                            ? FAIL(error, "not enough memory for %s", setting->name)
                            : setting_store(setting, origin->settings, buffer_bytes(&value), error);
    buffer_fini(&value);
    return stored;
}

/* `text` has room for the line's words. */
static bool read_line(struct origin *origin, struct bytes line, char *text, struct error *error)
{
    while (line.size > 0 && isspace((unsigned char)line.data[0]))
        line = (struct bytes){line.data + 1, line.size - 1};
    if (line.size == 0 || line.data[0] == '#')
        return true;

    struct bytes words[MAX_WORDS + 1] = {{0}};
    size_t n_words = 0;
    enum word_status status;
    while ((status = words_next(&line, text, &words[n_words])) == WORD_FOUND) {
        text += words[n_words].size;
        if (++n_words > MAX_WORDS)
            return FAIL(error, "too many words");
    }
    if (status == WORD_BAD_QUOTES)
        return FAIL(error, "unbalanced quotes");
    return n_words == 0 || store_words(origin, words[0], words + 1, n_words - 1, error);
}

/* `contents` ends with a NUL. */
static bool read_lines(struct origin *origin, const char *contents, char *text, struct error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(contents, byte_order_mark, strlen(byte_order_mark)) == 0)
        contents += strlen(byte_order_mark);
    for (unsigned number = 1; *contents != '\0'; number++) {
        const struct bytes line = {contents, strcspn(contents, "\r\n")};
        if (!read_line(origin, line, text, error))
            return FAIL_WHILE(error, "line %u", number);
        contents += line.size;
        contents += *contents == '\r';
        contents += *contents == '\n';
    }
    return true;
}

static bool read_stream(struct settings *settings, FILE *file, struct error *error)
{
    char *const contents = calloc(2, MAX_FILE_SIZE + 1); /* The second half is for words. */
    if (contents == NULL)
        return FAIL(error, "not enough memory");
    const size_t size = fread(contents, 1, MAX_FILE_SIZE, file);
    bool read = false;
    if (ferror(file))
        error_set(error, STATUS_DECLINED, "%s", strerror(errno));
    else if (size == MAX_FILE_SIZE)
        error_set(error, STATUS_DECLINED, "a configuration file must be smaller than 1 MB");
    else if (strlen(contents) < size)
        error_set(error, STATUS_DECLINED,
                  "it holds NUL bytes; save it as UTF-8 text, not UTF-16 or compressed");
    else
        read = read_lines(&(struct origin){.settings = settings}, contents,
                          contents + MAX_FILE_SIZE + 1, error);
    free(contents);
    return read;
}

bool settings_read_file(struct settings *settings, const char *path, struct error *error)
{
    FILE *const file = fopen(path, "re");
    if (file == NULL)
        return FAIL(error, "%s: %s", path, strerror(errno));
    const bool read = read_stream(settings, file, error);
    fclose(file);
    return read || FAIL_WHILE(error, "%s", path);
}

bool settings_read_environment(struct settings *settings, struct error *error)
{
    for (const struct setting *row = setting_table; row < setting_table + n_settings; row++) {
        char variable[64];
        snprintf(variable, sizeof variable, "TAMIS_%s", row->name);
        for (char *at = variable; *at != '\0'; at++)
            *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
        const char *const value = getenv(variable);
        /* Kubernetes sets TAMIS_PORT=tcp://... for a Service named tamis, and the like. */
        if (value == NULL || (row->type == SETTING_INTEGER && strncmp(value, "tcp://", 6) == 0))
            continue;
        if (!setting_store(row, settings, bytes_of(value), error))
            return FAIL_WHILE(error, "%s", variable);
    }
    return true;
}

static bool is_flag(const char *argument)
{
    return strncmp(argument, "--", 2) == 0;
}

bool settings_read_flags(struct settings *settings, char *const *flags, size_t n_flags,
                         struct error *error)
{
    struct origin origin = {.settings = settings};
    for (size_t i = 0; i < n_flags;) {
        if (!is_flag(flags[i]))
            return FAIL(error, "expected --setting, not %s", printable(bytes_of(flags[i])).text);
        const char *const flag = flags[i++] + 2;
        const struct bytes name = {flag, strcspn(flag, "=")};

        struct bytes words[MAX_WORDS];
        size_t n_words = 0;
        if (flag[name.size] == '=')
            words[n_words++] = bytes_of(flag + name.size + 1);
        while (i < n_flags && !is_flag(flags[i])) {
            if (n_words == MAX_WORDS)
                return FAIL(error, "%s has too many words", printable(name).text);
            words[n_words++] = bytes_of(flags[i++]);
        }
        if (!store_words(&origin, name, words, n_words, error))
            return false;
    }
    return true;
}
