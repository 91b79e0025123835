/* The server's settings. conf/tamis.conf explains each. */
#ifndef SERVER_CONFIG_SETTINGS_H
#define SERVER_CONFIG_SETTINGS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/buffer.h"
#include "server/config/users.h"
#include "server/util/error.h"

enum fleet_wait { WAIT_FOR_NODES, WAIT_FOR_ENGINE };
enum { MAX_HOST_SIZE = 255 };

enum missing_filter { MISSING_ABSENT, MISSING_PRESENT, MISSING_ERROR };
enum fsync_policy { FSYNC_ALWAYS, FSYNC_EVERYSEC, FSYNC_NO };

/* Any thread may read a number at any time. A text is never NULL, and is "" when unset; CONFIG SET
 * changes only the passwords, in a pause, so read those inside the gate. */
struct settings {
    _Atomic uint64_t port;
    char *bind; /* Addresses, separated by spaces. */
    char *unixsocket;
    _Atomic uint64_t threads;
    _Atomic uint64_t protected_mode;
    char *requirepass;
    char *readonly_pass;
    char *user_lines;
    struct users users; /* Parsed from user_lines. */

    _Atomic uint64_t cluster_compat;
    char *cluster_announce_ip;
    _Atomic uint64_t cluster_announce_port;
    _Atomic uint64_t cluster_announce_tls_port;

    _Atomic uint64_t tls_port;
    char *tls_cert_file;
    char *tls_key_file;
    char *tls_ca_cert_file;
    _Atomic uint64_t metrics_port;
    char *metrics_bind;

    char *dir;
    _Atomic uint64_t appendonly;
    _Atomic uint64_t appendfsync; /* An enum fsync_policy. */
    char *hash_seed;
    char *import_dir;
    char *filter, *preload; /* For settings_declarations. */

    _Atomic uint64_t maxmemory;
    _Atomic uint64_t maxmemory_clients;
    _Atomic uint64_t maxclients;
    _Atomic uint64_t timeout_s;
    _Atomic uint64_t stall_timeout_s;
    _Atomic uint64_t proto_max_bulk_len;

    _Atomic uint64_t script_timeout_ms;
    _Atomic uint64_t script_max_memory;

    _Atomic uint64_t loglevel;  /* An enum log_level. */
    _Atomic uint64_t logformat; /* An enum log_format. */
    _Atomic uint64_t slowlog_threshold_us;
    _Atomic uint64_t slowlog_max_len;

    _Atomic uint64_t missing_filter; /* An enum missing_filter. */
    _Atomic uint64_t auto_create;
    _Atomic uint64_t xf_upload_timeout_s;
    _Atomic double bf_error_rate;
    _Atomic uint64_t bf_initial_size;
    _Atomic uint64_t bf_expansion_factor;
    _Atomic double cf_error_rate;
    _Atomic uint64_t cf_initial_size;
    _Atomic uint64_t cf_bucket_size;
    _Atomic uint64_t cf_max_iterations;
    _Atomic uint64_t cf_expansion_factor;

    char *fleet_url;
    char *fleet_name;
    _Atomic uint64_t fleet_wait_for;
    _Atomic uint64_t fleet_max_lag_s;
    _Atomic uint64_t fleet_checkpoint_after;
};

/* The user of a connection that has not logged in, or NULL if each must. */
static inline const struct user *settings_open_user(const struct settings *settings)
{
    const struct user *const user = &settings->users.all[USER_DEFAULT];
    return user->rules == NULL && settings->requirepass[0] == '\0' ? user : NULL;
}

/* As HELLO and INFO give it. */
static inline const char *settings_mode_name(const struct settings *settings)
{
    return settings->cluster_compat ? "cluster" : "standalone";
}

enum setting_type {
    SETTING_INTEGER,
    SETTING_SIZE,
    SETTING_RATE,
    SETTING_CHOICE,
    SETTING_TEXT,
    SETTING_SEED,     /* A text that is empty or a 64-bit number. */
    SETTING_HOST,     /* A text that is empty, an IP address or a host name. */
    SETTING_USERS,    /* As users.h describes; each line of a file gives one user. */
    SETTING_WORDS,    /* A text that a file may give as several words. */
    SETTING_PRELOADS, /* As preloads.h describes; each line of a file gives one entry. */
    SETTING_FILTERS,  /* The same, as declarations.h describes. */
};

struct setting {
    const char *name;
    size_t offset;
    const char *initial; /* NULL: it depends on the machine. */
    uint64_t min, max;
    const char *const *choices;
    enum setting_type type;
    bool is_live;    /* CONFIG SET may change it. */
    bool is_secret;  /* Its value is never shown. */
    bool names_keys; /* Its value is shown only to a user who may access every key. */
};

extern const struct setting setting_table[];
extern const size_t n_settings;

const struct setting *setting_find(struct bytes name); /* In any letter case. NULL if unknown. */

/* Whether setting_store would accept the value, memory permitting. */
MUST_CHECK bool setting_check(const struct setting *setting, struct bytes value,
                              struct error *error);
MUST_CHECK bool setting_store(const struct setting *setting, struct settings *settings,
                              struct bytes value, struct error *error);

/* The second gives what a client may see, which leaves out the passwords of URLs. */
void setting_format(const struct setting *setting, const struct settings *settings,
                    struct buffer *out);
void setting_show(const struct setting *setting, const struct settings *settings,
                  struct buffer *out);

struct declarations;

/* As declarations_read. */
MUST_CHECK bool settings_declarations(const struct settings *settings,
                                      struct declarations *declarations, struct error *error);

/* Gives every setting its default. Call settings_fini whether or not this succeeds. */
MUST_CHECK bool settings_init(struct settings *settings, struct error *error);
void settings_fini(struct settings *settings);

#endif
