/* Gets and copies of an exact map, while a writer splits its leaves and reuses them. Every other
 * map is packed, and has a screen that grows meanwhile. */
#include "lib/exact_map.h"

#include "lib/lock.h"
#include "lib/xor/screen.h"
#include "tests/race/race.h"

/* A map of few leaves makes it likely that a reader is in the one that is being reused. */
enum { N_MAPS = 40, N_ENTRIES = 2500, ITEM_BITS = 12 };

struct race {
    struct exact_map map;
    bool is_packed;
    struct screen screen;
    struct lock lock;
    _Atomic uint64_t n_put;
};

/* Its low bits are the item's number, and its prefix is 0. */
static uint64_t hash_of(uint64_t item)
{
    return test_hash(item) >> EXACT_PREFIX_BITS >> ITEM_BITS << ITEM_BITS | item;
}

static uint64_t value_of(const struct race *race, uint64_t item)
{
    return race->is_packed ? item % EXACT_PACKED_VALUES : item;
}

static void *read_entries(void *argument)
{
    struct race *const race = argument;
    for (uint64_t n_put = 1, seed = 1; n_put < N_ENTRIES; n_put = race->n_put) {
        const uint64_t item = random_below(&seed, n_put);
        uint64_t value = 0;
        require(exact_map_get(&race->map, hash_of(item), &value) && value == value_of(race, item),
                "a get was wrong");
        require(!race->is_packed || screen_passes(screen_view_of(&race->screen), hash_of(item)),
                "an entry was screened out");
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
        for (size_t i = 0; i < copy.n_entries; i++) {
            const uint64_t item = entries[i].hash % (1 << ITEM_BITS);
            require(item < copy.n_entries && entries[i].hash == hash_of(item) &&
                        entries[i].value == value_of(race, item) &&
                        (i == 0 || entries[i - 1].hash < entries[i].hash),
                    "a copy was not of one moment");
        }
        free(entries);
    }
    return NULL;
}

static void put_next(struct race *race)
{
    const uint64_t item = race->n_put;
    lock_acquire(&race->lock);
    require((!race->is_packed || screen_add(&race->screen, NULL, &race->map, hash_of(item))) &&
                exact_map_put(&race->map, NULL, hash_of(item), value_of(race, item)),
            "a put was refused");
    lock_release(&race->lock);
    race->n_put++;
}

int main(void)
{
    for (int i = 0; i < N_MAPS; i++) {
        struct race race = {.is_packed = i % 2 == 1};
        require(!race.is_packed || exact_map_pack(&race.map, NULL, 0), "a map was refused");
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
        screen_fini(&race.screen, NULL);
    }
    return 0;
}
