#include "server/config/users.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/words.h"
#include "server/config/entries.h"
#include "server/util/glob.h"
#include "server/util/log.h"

/* No setting is long enough to hold a longer password, and hashing one would hold up a loop. */
#define MAX_ATTEMPT_SIZE (16 * KIB)
#define KNOWN_RULES "the rules are on, off, >password, #sha256, ~pattern, +@all and +@read"

enum { HASH_DIGITS = 2 * SHA256_DIGEST_LENGTH };

static bool begins_with(struct bytes word, const char *marks)
{
    return word.size > 0 && word.data[0] != '\0' && strchr(marks, word.data[0]) != NULL;
}

static struct bytes without_mark(struct bytes rule)
{
    return (struct bytes){rule.data + 1, rule.size - 1};
}

/* Parsing. Each word is followed by a NUL. */

/* A word that is not plainly a rule of Redis's may be a password without its mark, or the second
 * half of one that holds a space, so only its position is given. */
static bool refuse_rule(struct bytes rule, size_t position, struct error *error)
{
    static const char *const redis_keywords[] = {
        "nopass",     "resetpass",      "allkeys",          "resetkeys",
        "reset",      "allchannels",    "resetchannels",    "allcommands",
        "nocommands", "clearselectors", "sanitize-payload", "skip-sanitize-payload"};
    if (begins_with(rule, "<!"))
        return FAIL(error, "the rule %s is not supported; " KNOWN_RULES,
                    rule.data[0] == '<' ? "<password" : "!sha256");
    bool is_safe_to_show = begins_with(rule, "+-&%(");
    for (size_t i = 0; i < COUNT_OF(redis_keywords); i++)
        is_safe_to_show |= bytes_is(rule, redis_keywords[i]);
    if (is_safe_to_show)
        return FAIL(error, "the rule %s is not supported; " KNOWN_RULES, printable(rule).text);
    return FAIL(error, "rule %zu is unknown, and not shown as it may be a password; " KNOWN_RULES,
                position);
}

static bool apply_rule(struct user *user, struct bytes rule, struct error *error)
{
    if (bytes_is(rule, "on") || bytes_is(rule, "off")) {
        user->is_on = bytes_is(rule, "on");
    } else if (bytes_is(rule, "+@all")) {
        user->commands = ALLOWED_ALL;
    } else if (bytes_is(rule, "+@read")) {
        user->commands = user->commands == ALLOWED_ALL ? ALLOWED_ALL : ALLOWED_READS;
    } else if (begins_with(rule, "~")) {
        user->has_all_keys |= bytes_is(rule, "~*");
    } else if (begins_with(rule, ">")) {
        return rule.size > 1 || FAIL(error, "a password must follow > with no space between");
    } else if (begins_with(rule, "#")) {
        return (rule.size == 1 + HASH_DIGITS &&
                strspn(rule.data + 1, "0123456789abcdef") == HASH_DIGITS) ||
               FAIL(error,
                    "# must be followed by a SHA-256 hash of %d lower-case hexadecimal digits; "
                    "give a comment a line of its own",
                    HASH_DIGITS);
    } else {
        return refuse_rule(rule, user->n_rules + 1, error);
    }
    return true;
}

/* CLIENT LIST separates its fields with spaces. */
static bool is_name(struct bytes word)
{
    for (size_t i = 0; i < word.size; i++) {
        if ((unsigned char)word.data[i] <= ' ')
            return false;
    }
    return word.size > 0 && !begins_with(word, "><#!~+");
}

static bool add_user(struct users *users, const struct bytes *words, size_t n_words,
                     struct error *error)
{
    if (!is_name(words[0]))
        return FAIL(error, "a user's line must begin with its name, which holds no spaces");
    const struct user *const known = users_find(users, words[0]);
    if (known != NULL && known->rules != NULL)
        return FAIL(error, "user %s is described twice", printable(words[0]).text);
    struct user *const user =
        &users->all[known != NULL ? (size_t)(known - users->all) : users->count++];
    *user = (struct user){.name = words[0].data, .rules = words + 1};
    for (; user->n_rules < n_words - 1; user->n_rules++) {
        if (!apply_rule(user, user->rules[user->n_rules], error))
            return FAIL_WHILE(error, "user %s", printable(words[0]).text);
    }
    return true;
}

bool users_parse(struct bytes value, struct users *users, struct error *error)
{
    const size_t max_words = value.size / 2 + 1;
    *users = (struct users){.all = calloc(N_BUILT_IN_USERS + max_words, sizeof *users->all),
                            .rules = calloc(max_words + 1, sizeof *users->rules),
                            .words = calloc(value.size + max_words, 1)};
    if (users->all == NULL || users->rules == NULL || users->words == NULL)
        return FAIL(error, "not enough memory for the users");
    users->all[USER_DEFAULT] = (struct user){"default", true, true, ALLOWED_ALL};
    users->all[USER_READER] = (struct user){"reader", true, true, ALLOWED_READS};
    users->count = N_BUILT_IN_USERS;

    struct bytes *word = users->rules;
    char *room = users->words;
    for (size_t start = 0, end; start < value.size; start = end + 1) {
        const char *const newline = memchr(value.data + start, '\n', value.size - start);
        end = newline != NULL ? (size_t)(newline - value.data) : value.size;
        struct bytes line = {value.data + start, end - start};
        const struct bytes *const first = word;
        enum word_status status;
        while ((status = words_next(&line, room, word)) == WORD_FOUND)
            room += word++->size + 1;
        if (status == WORD_BAD_QUOTES)
            return FAIL(error, "a user's line has unbalanced quotes");
        if (word > first && !add_user(users, first, (size_t)(word - first), error))
            return false;
    }
    return true;
}

void users_fini(struct users *users)
{
    free(users->all);
    free(users->rules);
    free(users->words);
}

void users_append_words(struct buffer *value, const struct bytes *words, size_t n_words)
{
    if (n_words == 1) { /* It is the whole line, as in --user "app on ~* +@read". */
        buffer_append(value, words->data, words->size);
        return;
    }
    for (size_t i = 0; i < n_words; i++) {
        buffer_append(value, " ", i > 0);
        entries_append_word(value, words[i]);
    }
}

/* Deciding */

const struct user *users_find(const struct users *users, struct bytes name)
{
    for (size_t i = 0; i < users->count; i++) {
        if (bytes_equal(name, bytes_of(users->all[i].name)))
            return &users->all[i];
    }
    return NULL;
}

/* The time taken depends on the attempt's length alone. */
static bool password_matches(struct bytes password, struct bytes attempt)
{
    const bool same_size = password.size == attempt.size;
    return (CRYPTO_memcmp(same_size ? password.data : attempt.data, attempt.data, attempt.size) ==
            0) &
           same_size;
}

static bool hash_matches(struct bytes hash, struct bytes attempt)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (SHA256((const unsigned char *)attempt.data, attempt.size, digest) == NULL)
        return false;
    char digits[HASH_DIGITS + 1];
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(digits + 2 * i, 3, "%02x", digest[i]);
    return password_matches(hash, (struct bytes){digits, HASH_DIGITS});
}

bool user_accepts(const struct user *user, const char *extra, struct bytes attempt)
{
    if (attempt.size == 0 || attempt.size > MAX_ATTEMPT_SIZE)
        return false;
    bool matches = password_matches(bytes_of(extra), attempt);
    for (size_t i = 0; i < user->n_rules; i++) {
        const struct bytes rule = user->rules[i];
        if (begins_with(rule, ">"))
            matches |= password_matches(without_mark(rule), attempt);
        else if (begins_with(rule, "#"))
            matches |= hash_matches(without_mark(rule), attempt);
    }
    return matches && user->is_on;
}

bool user_matches_key(const struct user *user, struct bytes key)
{
    for (size_t i = 0; i < user->n_rules; i++) {
        if (user->rules[i].data[0] == '~' && glob_matches(without_mark(user->rules[i]), key))
            return true;
    }
    return false;
}
