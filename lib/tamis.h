/* libtamis: Bloom, Cuckoo and Xor filters in your own process, in the files that a Tamis server
 * exports and imports. Build with `pkg-config --cflags --libs tamis`.
 *
 * An item is any run of bytes. A check answers true for "maybe", or false for a certain "no".
 *
 * Threads: any number may check, add, delete, describe and save one filter at once, and checks
 * take no lock. Only tamis_close needs the filter to itself.
 *
 * Ownership: a call that gives a filter through `out` leaves it to the caller to close; after a
 * failure *out is NULL. No call keeps a pointer that it was given.
 *
 * Later versions of libtamis.so.1 only add: functions, enumerators, and fields at the end of
 * struct tamis_info. */
#ifndef TAMIS_H
#define TAMIS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct tamis_filter;

/* A call that fails changes nothing. */
enum tamis_status {
    TAMIS_OK = 0,
    TAMIS_NOMEM = 1,
    TAMIS_RANGE = 2,       /* A capacity, error rate or expansion is out of range. */
    TAMIS_UNSUPPORTED = 3, /* This type of filter has no such operation. */
    TAMIS_FULL = 4,        /* The filter is at its capacity and cannot grow. */
    TAMIS_UNSOLVABLE = 5,  /* An Xor build used up its attempts. */
    TAMIS_IO = 6,          /* errno has the cause. */
    TAMIS_FOREIGN = 7,     /* The bytes are not a filter file. */
    TAMIS_NEWER = 8,       /* The file needs a later version of the library. */
    TAMIS_TRUNCATED = 9,
    TAMIS_CORRUPT = 10
};

/* Both return static text. A status gives a phrase in lower case, to follow a colon. */
const char *tamis_status_text(enum tamis_status status);
const char *tamis_version(void);

/* Opening, making and closing */

/* These read a whole filter file into memory of their own, and verify it. `path` is a regular file.
 *
 * The library reads no clock, so a Bloom filter with a WINDOW stays as it was when it was written:
 * it errs towards "maybe" by forgetting nothing, and it takes no adds. */
enum tamis_status tamis_open(const char *path, struct tamis_filter **out);
enum tamis_status tamis_open_memory(const void *data, size_t size, struct tamis_filter **out);

/* These make an empty filter whose false-positive rate stays within `error_rate`, however far it
 * grows. Past `capacity` items it adds a layer `expansion` times as large as the last (2 suits most
 * uses); with 0 it is full instead. Any seed will do, but keep it secret if untrusted people choose
 * the items. */
enum tamis_status tamis_create_bloom(uint64_t capacity, double error_rate, uint32_t expansion,
                                     uint64_t seed, struct tamis_filter **out);
enum tamis_status tamis_create_cuckoo(uint64_t capacity, double error_rate, uint32_t expansion,
                                      uint64_t seed, struct tamis_filter **out);

/* Makes an Xor filter of a whole set: item i is the sizes[i] bytes at items[i]. Items may repeat,
 * and there may be none. */
enum tamis_status tamis_build_xor(const char *const *items, const size_t *sizes, size_t n_items,
                                  double error_rate, uint64_t seed, struct tamis_filter **out);

void tamis_close(struct tamis_filter *filter); /* Accepts NULL. */

/* Checking */

bool tamis_check(const struct tamis_filter *filter, const void *item, size_t size);

/* Sets answers[i] for the sizes[i] bytes at items[i]. On a filter larger than the processor's
 * caches this is faster than a loop, because the items' memory fetches overlap. */
void tamis_check_many(const struct tamis_filter *filter, const char *const *items,
                      const size_t *sizes, size_t n_items, bool *answers);

/* Changing */

/* Sets *added, unless that is NULL, to what BF.ADD, CF.ADD or XF.ADD would answer: whether the item
 * was absent, and always true in a Cuckoo filter, which stores repeats. */
enum tamis_status tamis_add(struct tamis_filter *filter, const void *item, size_t size,
                            bool *added);

/* For Cuckoo, counting Bloom and Xor filters. Sets *found, unless that is NULL, to whether the item
 * seemed present. Except in an Xor filter, deleting what was never added can remove another item.
 */
enum tamis_status tamis_delete(struct tamis_filter *filter, const void *item, size_t size,
                               bool *found);

/* Describing */

enum tamis_type { TAMIS_BLOOM = 1, TAMIS_CUCKOO = 2, TAMIS_XOR = 3 };

struct tamis_info {
    enum tamis_type type;
    uint32_t layers;
    uint64_t items;
    uint64_t capacity; /* Of all layers. */
    uint64_t bytes;    /* Of memory. */
    uint64_t seed;
    uint64_t window_ms;          /* 0 unless it is a Bloom filter with a WINDOW. */
    double error_rate;           /* As asked for. */
    double estimated_error_rate; /* At the present fill. */
};

/* Pass sizeof *info as `size`, so that the struct can grow. Fields that the library is too old to
 * know are set to zero. */
void tamis_describe(const struct tamis_filter *filter, struct tamis_info *info, size_t size);

/* Saving. The file holds every change that ended before the call began, and perhaps later ones. */

/* Writes a new file beside `path`, syncs it and renames it, so that neither a reader nor a crash
 * finds half a filter there. Refuses to replace anything but a regular file or a link to one. */
enum tamis_status tamis_save(struct tamis_filter *filter, const char *path);

/* The caller passes *data to free(). After a failure it is NULL. */
enum tamis_status tamis_save_memory(struct tamis_filter *filter, void **data, size_t *size);

#ifdef __cplusplus
}
#endif

#endif
