#include "server/config/declarations.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/bloom/bloom.h"
#include "lib/cuckoo/spec.h"
#include "server/config/entries.h"
#include "server/config/postgres_url.h"
#include "server/keyspace/entry.h"
#include "server/lists/text.h"
#include "server/util/glob.h"
#include "server/util/log.h"
#include "server/util/numbers.h"

enum { MAX_PATTERN_SIZE = 512, MAX_LAG_S = 86400 };

/* Reading */

static bool take_options(struct entry_parser *parser, const char *const *names, size_t n_names,
                         const char **values, const char *usage)
{
    const char *unknown = NULL;
    return entries_take_options(parser, names, n_names, values, &unknown) &&
           (unknown == NULL || FAIL(parser->error, "unknown option; the form is %s", usage));
}

static bool parse_lag(const char *value, uint64_t *lag_ms, struct error *error)
{
    double seconds = 0;
    if (value != NULL &&
        (!parse_double(bytes_of(value), &seconds) || seconds < 0 || seconds > MAX_LAG_S))
        return FAIL(error, "max-lag takes seconds from 0 to %d", MAX_LAG_S);
    *lag_ms = seconds > 0 ? max_u64((uint64_t)llround(seconds * 1000), 1) : 0;
    return true;
}

static bool parse_followed(struct entry_parser *parser, struct declaration *declaration)
{
    enum { TABLE, COLUMN, PUBLICATION, MAX_LAG, ERROR, N_OPTIONS };
    static const char *const names[] = {"table", "column", "publication", "max-lag", "error"};
    static const char usage[] =
        "KEY follow URL table T column C [publication P] [max-lag SECONDS] [error RATE]";
    struct error *const error = parser->error;
    const char *url = NULL;
    const char *values[N_OPTIONS] = {0};
    if (!entries_take_word(parser, &url) || !postgres_url_check(url != NULL ? url : "", error) ||
        !take_options(parser, names, N_OPTIONS, values, usage))
        return false;
    if (values[PUBLICATION] == NULL)
        values[PUBLICATION] = "tamis";
    for (size_t i = TABLE; i <= PUBLICATION; i++) {
        if (values[i] == NULL || values[i][0] == '\0')
            return FAIL(error,
                        "a %s must be named; the form is %s, with quotes around a URL that "
                        "holds a comma",
                        names[i], usage);
    }
    declaration->kind = SOURCE_DATABASE;
    declaration->follow =
        (struct follow_options){url, values[TABLE], values[COLUMN], values[PUBLICATION]};
    return parse_lag(values[MAX_LAG], &declaration->follow.max_lag_ms, error) &&
           entries_parse_rate(values[ERROR], &declaration->error_rate, error);
}

static bool parse_loaded(struct entry_parser *parser, struct declaration *declaration)
{
    const char *rate = NULL;
    declaration->kind = SOURCE_CLIENT;
    return take_options(parser, &(const char *){"error"}, 1, &rate, "KEY loaded [error RATE]") &&
           entries_parse_rate(rate, &declaration->error_rate, parser->error);
}

static bool parse_number(const char *name, const char *value, uint64_t min, uint64_t max,
                         uint64_t *number, struct error *error)
{
    return value == NULL ||
           (parse_u64(bytes_of(value), number) && *number >= min && *number <= max) ||
           FAIL(error, "%s takes a whole number from %" PRIu64 " to %" PRIu64, name, min, max);
}

/* What a pattern leaves out comes from settings that can change, so this assumes modest values. */
static bool check_buildable(const struct key_pattern *pattern, struct error *error)
{
    struct filter_spec spec = {.kind = KIND_BLOOM,
                               .error_rate = pattern->error_rate > 0 ? pattern->error_rate : 0.01,
                               .capacity = max_u64(pattern->capacity, 8),
                               .expansion = 2};
    if (pattern->family == FAMILY_CUCKOO) {
        if (pattern->window_s > 0)
            return FAIL(error, "only type bloom can have a window");
        spec.kind = KIND_CUCKOO;
        spec.parameters[CUCKOO_BUCKET_SIZE] = 4;
        spec.parameters[CUCKOO_MAX_ITERATIONS] = 500;
    } else if (pattern->window_s > 0) {
        spec.kind = KIND_WINDOW;
        spec.parameters[WINDOW_LENGTH_MS] = pattern->window_s * 1000;
    }
    const char *const problem = filter_spec_problem(&spec);
    return problem == NULL || FAIL(error, "%s", problem);
}

static bool parse_pattern(struct entry_parser *parser, struct key_pattern *pattern)
{
    enum { ERROR, CAPACITY, WINDOW, EXPIRE, N_OPTIONS };
    static const char *const names[] = {"error", "capacity", "window", "expire"};
    static const uint64_t max_s = FILTER_MAX_WINDOW_MS / 1000;
    struct error *const error = parser->error;
    const char *type = NULL;
    const char *values[N_OPTIONS] = {0};
    if (!entries_take_word(parser, &type))
        return false;
    const bool is_bloom = type != NULL && bytes_is(bytes_of(type), "bloom");
    if (!is_bloom && (type == NULL || !bytes_is(bytes_of(type), "cuckoo")))
        return FAIL(error, "type takes bloom or cuckoo; for an Xor filter say KEY loaded");
    pattern->family = is_bloom ? FAMILY_BLOOM : FAMILY_CUCKOO;
    if (pattern->glob.size > MAX_PATTERN_SIZE)
        return FAIL(error, "a pattern may be at most %d bytes long", MAX_PATTERN_SIZE);
    if (!take_options(parser, names, N_OPTIONS, values,
                      "PATTERN type bloom|cuckoo [error RATE] [capacity N] [window SECONDS] "
                      "[expire SECONDS]"))
        return false;
    if (values[ERROR] != NULL && !(parse_double(bytes_of(values[ERROR]), &pattern->error_rate) &&
                                   pattern->error_rate > 0 && pattern->error_rate < 1))
        return FAIL(error, "error takes a rate between 0 and 1");
    return parse_number(names[CAPACITY], values[CAPACITY], is_bloom ? 1 : 4, FILTER_MAX_CAPACITY,
                        &pattern->capacity, error) &&
           parse_number(names[WINDOW], values[WINDOW], 1, max_s, &pattern->window_s, error) &&
           parse_number(names[EXPIRE], values[EXPIRE], 1, max_s, &pattern->expire_s, error) &&
           check_buildable(pattern, error);
}

static bool parse_entry(struct entry_parser *parser, struct declarations *declarations)
{
    const char *name = NULL;
    const char *form = NULL;
    if (!entries_take_word(parser, &name) || !entries_take_word(parser, &form))
        return false;
    const struct bytes key = bytes_of(name != NULL ? name : "");
    const struct bytes verb = bytes_of(form != NULL && key.size > 0 ? form : "");
    if (bytes_is(verb, "type")) {
        struct key_pattern *const pattern = &declarations->patterns[declarations->n_patterns++];
        pattern->glob = key;
        return parse_pattern(parser, pattern);
    }
    struct declaration *const declaration = &declarations->keys[declarations->n_keys++];
    declaration->key = key;
    if (bytes_is(verb, "follow"))
        return parse_followed(parser, declaration);
    return bytes_is(verb, "loaded")
               ? parse_loaded(parser, declaration)
               : FAIL(parser->error, "it must begin with KEY follow, KEY loaded or PATTERN type");
}

/* Leaves room for `n_more_keys` declarations. */
static bool parse_value(struct bytes value, size_t n_more_keys, struct declarations *declarations,
                        struct error *error)
{
    const size_t n_entries = entries_count(value);
    declarations->keys = calloc(n_entries + n_more_keys + 1, sizeof *declarations->keys);
    declarations->patterns = calloc(n_entries + 1, sizeof *declarations->patterns);
    declarations->words = malloc(2 * value.size + 2);
    if (declarations->keys == NULL || declarations->patterns == NULL || declarations->words == NULL)
        return FAIL(error, "not enough memory");
    struct entry_parser parser = {.room = declarations->words, .error = error};
    for (size_t i = 0, start = 0; i < n_entries; i++) {
        const size_t size = entries_first_size(list_after(value, start));
        parser.rest = (struct bytes){value.data + start, size};
        if (!parse_entry(&parser, declarations))
            return FAIL_WHILE(error, "filter number %zu", i + 1);
        start += size + strlen(",");
    }
    return true;
}

bool declarations_parse(struct bytes value, struct declarations *declarations, struct error *error)
{
    *declarations = (struct declarations){0};
    return parse_value(value, 0, declarations, error);
}

static bool check_key(const struct declarations *declarations, size_t index, bool is_in_fleet,
                      struct error *error)
{
    const struct declaration *const declaration = &declarations->keys[index];
    const struct printable key = printable(declaration->key);
    const bool is_file = declaration->kind == SOURCE_FILE;
    if (declaration->key.size > MAX_KEY_SIZE)
        return FAIL(error, "a key to %s may be at most %d bytes long",
                    is_file ? "preload" : "declare", MAX_KEY_SIZE);
    for (const struct declaration *other = declarations->keys; other < declaration; other++) {
        if (bytes_equal(declaration->key, other->key))
            return is_file && other->kind != SOURCE_FILE
                       ? FAIL(error, "both filter and preload name %s", key.text)
                       : FAIL(error, "%s names %s twice", is_file ? "preload" : "filter", key.text);
    }
    if (is_in_fleet && declaration->kind == SOURCE_DATABASE && declaration->follow.max_lag_ms == 0)
        return FAIL(error,
                    "in a fleet, the filter %s needs a max-lag above 0, since only one node is in "
                    "touch with the database",
                    key.text);
    return true;
}

bool declarations_read(const char *filter, const char *preload, bool is_in_fleet,
                       struct declarations *declarations, struct error *error)
{
    *declarations = (struct declarations){0};
    struct preloads *const preloads = &declarations->preloads;
    if (!preloads_parse(bytes_of(preload), preloads, error) ||
        !parse_value(bytes_of(filter), preloads->n_entries, declarations, error))
        return false;
    for (size_t i = 0; i < preloads->n_entries; i++) {
        const struct preload_entry *const file = &preloads->entries[i];
        declarations->keys[declarations->n_keys++] =
            (struct declaration){file->key, SOURCE_FILE, file->error_rate, .file = file};
    }
    for (size_t i = 0; i < declarations->n_keys; i++) {
        if (!check_key(declarations, i, is_in_fleet, error))
            return false;
    }
    return true;
}

void declarations_fini(struct declarations *declarations)
{
    free(declarations->keys);
    free(declarations->patterns);
    free(declarations->words);
    preloads_fini(&declarations->preloads);
    *declarations = (struct declarations){0};
}

const struct key_pattern *declarations_match(const struct declarations *declarations,
                                             struct bytes key)
{
    for (size_t i = 0; i < declarations->n_patterns; i++) {
        if (glob_matches(declarations->patterns[i].glob, key))
            return &declarations->patterns[i];
    }
    return NULL;
}

/* Writing */

/* A single word holds a whole entry, as in --filter "users loaded". */
void declarations_append_words(struct buffer *value, const struct bytes *words, size_t n_words)
{
    if (n_words == 1)
        buffer_append(value, words[0].data, words[0].size);
    for (size_t i = 0; n_words > 1 && i < n_words; i++) {
        buffer_append(value, " ", i > 0);
        entries_append_word(value, words[i]);
    }
}

static void show_entry(struct entry_parser *parser, struct buffer *out)
{
    bool is_url = false;
    const char *word = NULL;
    for (size_t i = 0; entries_take_word(parser, &word) && word != NULL; i++) {
        buffer_append(out, " ", i > 0);
        entries_append_word(out, bytes_of(is_url ? postgres_url_redact(word).text : word));
        is_url = i == 1 && bytes_is(bytes_of(word), "follow");
    }
}

void declarations_show(struct bytes value, struct buffer *out)
{
    char *const words = malloc(2 * value.size + 2);
    out->failed |= words == NULL;
    struct error error;
    struct entry_parser parser = {.room = words, .error = &error};
    for (size_t start = 0; words != NULL && start < value.size;) {
        const size_t size = entries_first_size(list_after(value, start));
        parser.rest = (struct bytes){value.data + start, size};
        buffer_append(out, ",", start > 0);
        show_entry(&parser, out);
        start += size + strlen(",");
    }
    free(words);
}
