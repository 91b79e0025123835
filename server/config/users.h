/* Who may log in, and what each may do. The value of the `user` setting has a line for each user:
 *
 *     NAME [on | off | >PASSWORD | #SHA256 | ~PATTERN | +@all | +@read]...
 *
 * Words are quoted as in a configuration file. No error quotes a word that may be a password. */
#ifndef SERVER_CONFIG_USERS_H
#define SERVER_CONFIG_USERS_H

#include "lib/buffer.h"
#include "server/util/error.h"

enum allowed_commands { ALLOWED_NONE, ALLOWED_READS, ALLOWED_ALL };

/* Immutable once parsed. */
struct user {
    const char *name;
    bool is_on;
    bool has_all_keys;
    enum allowed_commands commands;
    const struct bytes *rules; /* As written. NULL for a built-in user that no line describes. */
    size_t n_rules;
};

/* These two always exist. Each also accepts the password in a setting of its own. */
enum { USER_DEFAULT, USER_READER, N_BUILT_IN_USERS };

struct users {
    struct user *all; /* The built-in ones come first. */
    size_t count;
    struct bytes *rules; /* The users point into these two. */
    char *words;
};

/* Call users_fini whether or not this succeeds. */
MUST_CHECK bool users_parse(struct bytes value, struct users *users, struct error *error);
void users_fini(struct users *users);

/* Appends to `value` the line that the words of one line of a file, or of one flag, stand for. */
void users_append_words(struct buffer *value, const struct bytes *words, size_t n_words);

const struct user *users_find(const struct users *users, struct bytes name); /* Or NULL. */

/* Whether the user is on, and `attempt` is one of its passwords or is `extra`, which is "" if there
 * is none. The time taken does not tell how much of a password is right. */
bool user_accepts(const struct user *user, const char *extra, struct bytes attempt);

bool user_matches_key(const struct user *user, struct bytes key);

static inline bool user_may_access(const struct user *user, struct bytes key)
{
    return user->has_all_keys || user_matches_key(user, key);
}

#endif
