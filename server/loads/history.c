#include "server/loads/history.h"

#include <stdio.h>

struct history history_read(struct histories *histories, const struct entry *entry)
{
    pthread_mutex_lock(&histories->mutex);
    const struct history *const history = entry->loads != NULL ? entry->loads->history : NULL;
    const struct history copy = history != NULL ? *history : (struct history){0};
    history_unlock(histories);
    return copy;
}

/* The allocation is exempt from the limit, since it may be to record that memory ran out. */
struct history *history_lock(struct histories *histories, const struct entry *entry)
{
    struct load_state *const state = entry->loads;
    pthread_mutex_lock(&histories->mutex);
    if (state->history == NULL) {
        const bool was_exempt = budget_exempt(true);
        state->history = budget_alloc(histories->budget, sizeof(struct history));
        state->history_size = state->history != NULL ? sizeof(struct history) : 0;
        budget_exempt(was_exempt);
    }
    return state->history != NULL ? state->history : &histories->discarded;
}

void history_unlock(struct histories *histories)
{
    pthread_mutex_unlock(&histories->mutex);
}

/* The mutex is held. */
static struct error *find_first_failure(struct histories *histories, struct bytes key)
{
    const uint64_t key_hash = hash_bytes(0, key.data, key.size);
    for (size_t i = 0; i < COUNT_OF(histories->first_failures); i++) {
        struct first_failure *const failure = &histories->first_failures[i];
        if (failure->key_hash == key_hash && failure->error.text[0] != '\0')
            return &failure->error;
    }
    return NULL;
}

/* The mutex is held. */
static void forget_first_failure(struct histories *histories, struct bytes key)
{
    struct error *const earlier = find_first_failure(histories, key);
    if (earlier != NULL)
        earlier->text[0] = '\0';
}

void history_note_open(struct histories *histories, struct bytes key)
{
    pthread_mutex_lock(&histories->mutex);
    forget_first_failure(histories, key);
    history_unlock(histories);
}

/* A rebuild does not make up for a load that failed, so it leaves that load's error in place. */
void history_note_publish(struct histories *histories, const struct entry *entry, bool is_rebuild)
{
    pthread_mutex_lock(&histories->mutex);
    struct history *const history = entry->loads->history;
    if (history != NULL && (!is_rebuild || history->last_error_is_rebuilds))
        history->last_error[0] = '\0';
    history_unlock(histories);
}

void history_note_failure(struct histories *histories, const struct entry *entry, bool is_rebuild,
                          const struct error *error)
{
    struct history *const history = history_lock(histories, entry);
    snprintf(history->last_error, sizeof history->last_error, "%.*s",
             (int)sizeof history->last_error - 1, error->text);
    history->last_error_is_rebuilds = is_rebuild;
    if (entry->is_placeholder) {
        forget_first_failure(histories, entry_key(entry));
        const size_t slot = histories->n_first_failures++ % COUNT_OF(histories->first_failures);
        histories->first_failures[slot] =
            (struct first_failure){hash_bytes(0, entry->key, entry->key_size), *error};
    }
    history_unlock(histories);
}

bool history_first_failure(struct histories *histories, struct bytes key, struct error *cause)
{
    pthread_mutex_lock(&histories->mutex);
    const struct error *const found = find_first_failure(histories, key);
    if (found != NULL)
        *cause = *found;
    history_unlock(histories);
    return found != NULL;
}
