/* Gets, screenings and copies of an exact map, while a writer splits its leaves and reuses them. */
#include "lib/exact_map.h"

#include "lib/lock.h"
#include "tests/race/race.h"

/* A map of few leaves makes it likely that a reader is in the one that is being reused. */
enum { N_MAPS = 40, N_ENTRIES = 2500, N_PROBES = 64 };

struct race {
    struct exact_map map;
    struct lock lock;
    _Atomic uint64_t n_put;
};

static void *read_entries(void *argument)
{
    struct race *const race = argument;
    const struct exact_map *const map = &race->map;
    for (uint64_t n_put = 1, seed = 1; n_put < N_ENTRIES; n_put = race->n_put) {
        uint64_t hashes[N_PROBES];
        for (size_t i = 0; i < N_PROBES; i++) {
            const uint64_t item = random_below(&seed, n_put);
            uint64_t value = 0;
            hashes[i] = test_hash(item);
            require(exact_map_get(map, hashes[i], &value) && value == item, "a get was wrong");
        }
        uint64_t candidates = 0;
        exact_maps_screen(&map, 0, hashes, N_PROBES, &candidates);
        require(candidates == UINT64_MAX, "an entry was screened out");
    }
    return NULL;
}

static void *copy_entries(void *argument)
{
    struct race *const race = argument;
    for (struct exact_copy copy = {0}; copy.n_entries < N_ENTRIES;) {
        lock_acquire(&race->lock);
        exact_copy_begin(&copy, &race->map);
        lock_release(&race->lock);
        struct exact_entry *const entries = exact_copy_finish(&copy, &race->lock);
        require(entries != NULL, "a copy failed");
        for (size_t i = 0; i < copy.n_entries; i++)
            require(entries[i].value < copy.n_entries &&
                        entries[i].hash == test_hash(entries[i].value) &&
                        (i == 0 || entries[i - 1].hash < entries[i].hash),
                    "a copy was not of one moment");
        free(entries);
    }
    return NULL;
}

static void put_next(struct race *race)
{
    const uint64_t item = race->n_put;
    lock_acquire(&race->lock);
    require(exact_map_put(&race->map, NULL, test_hash(item), item), "a put was refused");
    lock_release(&race->lock);
    race->n_put++;
}

int main(void)
{
    for (int i = 0; i < N_MAPS; i++) {
        struct race race = {.map = {NULL}};
        put_next(&race);
        pthread_t reader, copier;
        require(pthread_create(&reader, NULL, read_entries, &race) == 0 &&
                    pthread_create(&copier, NULL, copy_entries, &race) == 0,
                "a thread did not start");
        while (race.n_put < N_ENTRIES)
            put_next(&race);
        pthread_join(reader, NULL);
        pthread_join(copier, NULL);
        exact_map_fini(&race.map, NULL);
    }
    return 0;
}
