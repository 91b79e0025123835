#include <criterion/criterion.h>
#include <stdlib.h>

#include "lib/buffer.h"
#include "lib/freeze.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(freeze);

/* Sizes that end within a word, a page and a step. */
static const size_t sizes[] = {100003, 5, 65536};
enum { N_TABLES = COUNT_OF(sizes), LAST = N_TABLES - 1 };

struct owner {
    struct lock lock;
    struct freeze *freezes;
    char *tables[N_TABLES];
    uint64_t random;
};

static void set_byte(struct owner *owner, size_t index, size_t offset, char value)
{
    freezes_save(owner->freezes, index, offset);
    owner->tables[index][offset] = value;
}

static void scribble(struct owner *owner, unsigned n_bytes)
{
    cr_assert(lock_try(&owner->lock), "the encoder kept the lock");
    for (unsigned i = 0; i < n_bytes; i++) {
        const size_t index = random_below(&owner->random, N_TABLES);
        if (owner->tables[index] != NULL)
            set_byte(owner, index, random_below(&owner->random, sizes[index]),
                     (char)random_next(&owner->random));
    }
    lock_release(&owner->lock);
}

static struct owner owner_of(uint64_t seed)
{
    struct owner owner = {.random = seed};
    for (size_t i = 0; i < N_TABLES; i++) {
        owner.tables[i] = calloc(1, sizes[i]);
        cr_assert_not_null(owner.tables[i]);
    }
    scribble(&owner, 200000);
    return owner;
}

static void owner_fini(struct owner *owner)
{
    cr_assert_null(owner->freezes);
    for (size_t i = 0; i < N_TABLES; i++)
        free(owner->tables[i]);
}

/* An encoding whose sink writes to the tables whenever it runs. */
struct copy {
    struct sink sink;
    struct owner *owner;
    struct freeze freeze;
    struct buffer expected, got;
    unsigned n_scribbles;
};

static enum status meddle(struct sink *sink, const void *data, size_t size)
{
    struct copy *const copy = CONTAINER_OF(sink, struct copy, sink);
    buffer_append(&copy->got, data, size);
    scribble(copy->owner, copy->n_scribbles);
    return STATUS_OK;
}

static void begin(struct copy *copy, struct owner *owner, unsigned n_scribbles)
{
    *copy = (struct copy){.sink = {meddle}, .owner = owner, .n_scribbles = n_scribbles};
    freeze_begin(&copy->freeze, &owner->freezes, &owner->lock, N_TABLES);
    for (size_t i = 0; i < N_TABLES; i++) {
        freeze_table(&copy->freeze, i, owner->tables[i], sizes[i]);
        buffer_append(&copy->expected, owner->tables[i], sizes[i]);
    }
}

/* Encodes the first `n_tables`, and abandons the rest. */
static void finish(struct copy *copy, size_t n_tables)
{
    struct encoder encoder;
    encoder_init(&encoder, &copy->sink);
    size_t size = 0;
    for (size_t i = 0; i < n_tables; i++) {
        freeze_encode(&copy->freeze, i, &encoder);
        size += sizes[i];
    }
    freeze_end(&copy->freeze);
    cr_assert_eq(encoder.status, STATUS_OK);
    cr_assert(bytes_equal(buffer_bytes(&copy->got), (struct bytes){copy->expected.data, size}));
    buffer_fini(&copy->expected);
    buffer_fini(&copy->got);
}

Test(freeze, overlapping_encodings_each_see_their_own_moment)
{
    static const unsigned loads[] = {0, 10, 3000, 50000};
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        struct owner owner = owner_of(i);
        struct copy copies[3];
        for (size_t j = 0; j < COUNT_OF(copies); j++) {
            begin(&copies[j], &owner, loads[i]);
            scribble(&owner, loads[i]);
        }
        finish(&copies[1], N_TABLES);
        finish(&copies[2], 1);
        finish(&copies[0], N_TABLES);
        owner_fini(&owner);
    }
}

Test(freeze, a_table_that_is_emptied_and_replaced_is_encoded_as_it_was)
{
    struct owner owner = owner_of(1);
    struct copy copy;
    begin(&copy, &owner, 1000);
    for (size_t offset = 0; offset < sizes[LAST]; offset++) {
        if (owner.tables[LAST][offset] != 0)
            set_byte(&owner, LAST, offset, 0);
    }
    freezes_forget(owner.freezes, LAST);
    free(owner.tables[LAST]);
    owner.tables[LAST] = calloc(1, sizes[LAST]);
    finish(&copy, N_TABLES);
    owner_fini(&owner);
}
