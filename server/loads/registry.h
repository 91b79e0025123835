/* The one list of the loads that this server has in progress: Xor loads, uploads, rebuilds, and
 * dumps that are arriving. Each has a random token, which CHANGE_OPEN notes on the load's key.
 *
 * The keyspace is the authority on whether a token is open, for that is logged and shared with the
 * fleet. A listed load whose token is not open has been *cancelled*. An open token that no server
 * lists is an *orphan*: see orphans.h.
 *
 * Unless a call says otherwise, its actor is inside the gate before and after. */
#ifndef SERVER_LOADS_REGISTRY_H
#define SERVER_LOADS_REGISTRY_H

#include "server/config/settings.h"
#include "server/keyspace/keyspace.h"
#include "server/loads/declared.h"
#include "server/loads/history.h"
#include "server/loads/input_file.h"
#include "server/loads/outbox.h"
#include "server/util/scheduler.h"

struct loads {
    const struct settings *settings;
    struct keyspace *keyspace;
    struct load_observer observer;
    struct declared declared;
    struct histories histories;
    struct outbox outbox;
    struct task sweeper, folder;
    struct job_queue async_builds, merges;

    /* Guards the next three fields and every idle load. It is taken inside the gate or outside,
     * but the gate is never taken under it. */
    pthread_mutex_t mutex;
    struct link list;
    unsigned n_free_slots;       /* How many more large builds may start. */
    pthread_cond_t may_go_ahead; /* A slot was freed, or a build was cancelled. */

    _Atomic uint64_t n_waiting, n_running, n_done, n_failed, n_cancelled; /* Builds. */
    _Atomic uint64_t n_preloads, n_failed_preloads;
};

/* These can be combined, to name several types at once. */
enum load_type { LOAD_BUILD = 1, LOAD_UPLOAD = 2, LOAD_DUMP = 4, LOAD_ANY = 7 };

enum load_phase {
    PHASE_TAKEN,    /* One thread has the load to itself. */
    PHASE_BUILDING, /* The same, and `is_cancelled` is kept up to date. */
    PHASE_IDLE,     /* An upload or a dump waits for its client's next command. */
    PHASE_UNCLOSED, /* It has ended, but its CHANGE_CLOSE was refused and will be tried again. */
};

struct load {
    struct loads *loads;
    uint64_t token;
    struct bytes key;
    struct bytes name; /* An upload's name, or the header of a dump from RedisBloom. */
    bool is_rebuild;
    _Atomic bool is_cancelled;

    /* The registry's mutex guards these. */
    struct link link;
    enum load_type type;
    enum load_phase phase;
    uint64_t active_ms; /* When it was last put back, on the steady clock. */
    bool lacks_items;   /* Memory ran out part-way through an append, so it must end. */
    uint64_t size;      /* What a dump's header announced for the filter's file. */

    /* Ends an idle load that the sweep has taken: for STATUS_CANCELLED, _NOMEM or _EXPIRED. */
    void (*end)(struct load *load, struct actor *actor, enum status cause);

    /* The rest of an Xor load. */
    struct job job;
    bool is_fold;
    bool keeps_adds;          /* Its table also takes the recent adds: see keyspace/load_marks.h. */
    uint64_t began_ms;        /* On the wall clock. */
    bool refuses_shrink;      /* NOSHRINK, or a preload without allow-shrink. */
    bool has_empty_item;      /* A blank line can give it, so a shrink check leaves it out. */
    struct filter_spec spec;  /* What to build. It starts as the filter's own. */
    struct hash_list *hashes; /* Under spec.seed. */
    struct input_file file;   /* If open, a list that the build reads into `hashes`. */

    /* The rest of a dump. */
    enum filter_family family;
    uint64_t iterator; /* The last chunk's. */
    struct spool *spool;
    struct spool *kept; /* NULL unless kept hashes follow the file. */
    uint64_t kept_size;

    char storage[]; /* Of the key and the name. */
};

/* Lists a new LOAD_BUILD, which is taken and not yet open. NULL if out of memory. */
struct load *registry_add(struct loads *loads, struct bytes key, struct bytes name);

/* Commits the load's CHANGE_OPEN, with the flags and the spec that this change takes. A failure
 * ends the load. */
MUST_CHECK enum status registry_open(struct load *load, struct actor *actor, unsigned flags,
                                     const struct filter_spec *spec);

/* Ends a load that the caller has taken: frees it, and closes its token if that is still open. */
void registry_end(struct load *load, struct actor *actor);

void registry_set_phase(struct load *load, enum load_phase phase);

/* The key's entry, or NULL if the load is cancelled. */
const struct entry *load_entry(const struct load *load, const struct actor *actor);

/* The caller of these three holds the mutex. */

/* The next load of one of the `types`, or NULL. `previous` is NULL at first. */
struct load *registry_next(const struct loads *loads, const struct load *previous, unsigned types);
/* Counts the loads of those types, and adds up their `size` unless `size` is NULL. */
uint64_t registry_count(const struct loads *loads, unsigned types, uint64_t *size);
/* Takes an idle load. An upload thereby becomes a LOAD_BUILD, and its name is free again. */
void registry_take(struct load *load);

/* Stops the builds that are cancelled. `actor` is NULL to stop them all. */
void registry_cancel_builds(struct loads *loads, const struct actor *actor);

/* Among the loads of those types, ends the idle ones that are cancelled or have timed out, or all
 * of them if the server is stopping, and tries again to close the unclosed ones. */
void registry_sweep(struct loads *loads, struct actor *actor, unsigned types);

/* The tokens of the loads that this server may yet publish: an array of uint64_t, for the caller to
 * free. It needs no gate. */
struct buffer registry_tokens(struct loads *loads);

/* For a thread that sends no reply: hands what it has committed to the journal's file. Call it
 * outside the gate. */
void registry_flush(const struct loads *loads);

#endif
