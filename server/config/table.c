/* Each setting's one declaration. */
#include <stddef.h>

#include "lib/filter.h"
#include "server/config/settings.h"
#include "server/util/log.h"

static const char *const no_yes[] = {"no", "yes", NULL};
static const char *const fsync_policies[] = {"always", "everysec", "no", NULL};
static const char *const fleet_waits[] = {"nodes", "engine", NULL};
static const char *const missing_answers[] = {"absent", "present", "error", NULL};

#define FIELD(field, setting_type, text)                                                           \
    .offset = offsetof(struct settings, field), .type = (setting_type), .initial = (text)
#define INTEGER(field, text, low, high)                                                            \
    FIELD(field, SETTING_INTEGER, text), .min = (low), .max = (high)
#define SIZE(field, text, low, high) FIELD(field, SETTING_SIZE, text), .min = (low), .max = (high)
#define CHOICE(field, text, names) FIELD(field, SETTING_CHOICE, text), .choices = (names)
#define TEXT(field, text) FIELD(field, SETTING_TEXT, text)
#define LIVE .is_live = true
#define SECRET .is_secret = true

const struct setting setting_table[] = {
    {"port", INTEGER(port, "6390", 0, UINT16_MAX)},
    {"bind", FIELD(bind, SETTING_WORDS, "127.0.0.1")},
    {"unixsocket", TEXT(unixsocket, "")},
    {"threads", INTEGER(threads, NULL, 1, 256)},
    {"protected-mode", CHOICE(protected_mode, "yes", no_yes)},
    {"requirepass", TEXT(requirepass, ""), LIVE, SECRET},
    {"readonly-pass", TEXT(readonly_pass, ""), LIVE, SECRET},
    {"user", FIELD(user_lines, SETTING_USERS, ""), SECRET},

    {"cluster-compat", CHOICE(cluster_compat, "no", no_yes)},
    {"cluster-announce-ip", FIELD(cluster_announce_ip, SETTING_HOST, "")},
    {"cluster-announce-port", INTEGER(cluster_announce_port, "0", 0, UINT16_MAX)},
    {"cluster-announce-tls-port", INTEGER(cluster_announce_tls_port, "0", 0, UINT16_MAX)},

    {"tls-port", INTEGER(tls_port, "0", 0, UINT16_MAX)},
    {"tls-cert-file", TEXT(tls_cert_file, "")},
    {"tls-key-file", TEXT(tls_key_file, "")},
    {"tls-ca-cert-file", TEXT(tls_ca_cert_file, "")},
    {"metrics-port", INTEGER(metrics_port, "0", 0, UINT16_MAX)},
    {"metrics-bind", FIELD(metrics_bind, SETTING_WORDS, "")},

    {"dir", TEXT(dir, "./tamis-data")},
    {"appendonly", CHOICE(appendonly, "yes", no_yes)},
    {"appendfsync", CHOICE(appendfsync, "always", fsync_policies), LIVE},
    {"hash-seed", FIELD(hash_seed, SETTING_SEED, "")},
    {"import-dir", TEXT(import_dir, "")},
    {"filter", FIELD(filter, SETTING_FILTERS, ""), .names_keys = true},
    {"preload", FIELD(preload, SETTING_PRELOADS, ""), .names_keys = true},

    {"maxmemory", SIZE(maxmemory, NULL, 0, INT64_MAX), LIVE},
    {"maxmemory-clients", SIZE(maxmemory_clients, NULL, 0, INT64_MAX), LIVE},
    {"maxclients", INTEGER(maxclients, "16384", 1, 1000000), LIVE},
    {"timeout", INTEGER(timeout_s, "0", 0, INT32_MAX), LIVE},
    {"client-stall-timeout", INTEGER(stall_timeout_s, "60", 1, INT32_MAX), LIVE},
    {"proto-max-bulk-len", SIZE(proto_max_bulk_len, "512mb", MIB, 64 * GIB), LIVE},

    {"script-timeout", INTEGER(script_timeout_ms, "5000", 10, 600000), LIVE},
    {"script-max-memory", SIZE(script_max_memory, "64mb", MIB, GIB), LIVE},

    {"loglevel", CHOICE(loglevel, "notice", log_level_names), LIVE},
    {"logformat", CHOICE(logformat, "text", log_format_names), LIVE},
    {"slowlog-log-slower-than", INTEGER(slowlog_threshold_us, "10000", 0, INT32_MAX), LIVE},
    {"slowlog-max-len", INTEGER(slowlog_max_len, "128", 0, 10000), LIVE},

    {"missing-filter", CHOICE(missing_filter, "absent", missing_answers), LIVE},
    {"auto-create", CHOICE(auto_create, "yes", no_yes), LIVE},
    {"xf-upload-timeout", INTEGER(xf_upload_timeout_s, "3600", 1, INT32_MAX), LIVE},
    {"bf-error-rate", FIELD(bf_error_rate, SETTING_RATE, "0.01"), LIVE},
    {"bf-initial-size", INTEGER(bf_initial_size, "100", 1, FILTER_MAX_CAPACITY), LIVE},
    {"bf-expansion-factor", INTEGER(bf_expansion_factor, "2", 0, FILTER_MAX_EXPANSION), LIVE},
    {"cf-error-rate", FIELD(cf_error_rate, SETTING_RATE, "0.01"), LIVE},
    {"cf-initial-size", INTEGER(cf_initial_size, "1024", 4, FILTER_MAX_CAPACITY), LIVE},
    {"cf-bucket-size", INTEGER(cf_bucket_size, "4", 1, FILTER_MAX_BUCKET_SIZE), LIVE},
    {"cf-max-iterations", INTEGER(cf_max_iterations, "500", 1, FILTER_MAX_ITERATIONS), LIVE},
    {"cf-expansion-factor", INTEGER(cf_expansion_factor, "2", 0, FILTER_MAX_EXPANSION), LIVE},

    {"fleet-url", TEXT(fleet_url, ""), SECRET},
    {"fleet-name", TEXT(fleet_name, "tamis")},
    {"fleet-wait-for", CHOICE(fleet_wait_for, "nodes", fleet_waits), LIVE},
    {"fleet-max-lag", INTEGER(fleet_max_lag_s, "5", 1, INT32_MAX), LIVE},
    {"fleet-checkpoint-after", SIZE(fleet_checkpoint_after, "16mb", 64 * KIB, INT64_MAX), LIVE},
};

const size_t n_settings = COUNT_OF(setting_table);
