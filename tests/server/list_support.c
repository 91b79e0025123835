#include "tests/server/list_support.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/scratch.h"

struct reading read_all(int fd, struct list_options options)
{
    struct list_reader *const reader = list_create(fd, &options);
    struct reading reading = {0};
    struct bytes items[FILTER_BATCH];
    size_t n_items;
    struct error error = {0};
    while (list_next(reader, items, &n_items, &error) && n_items > 0) {
        for (size_t i = 0; i < n_items; i++) {
            buffer_append(&reading.text, items[i].data, items[i].size);
            buffer_append(&reading.text, "|", 1);
        }
    }
    reading.status = error.status;
    cr_assert(list_next(reader, items, &n_items, &error) == (reading.status == STATUS_OK) &&
              error.status == reading.status && n_items == 0);
    if (reading.status != STATUS_OK)
        reading.text.size = 0;
    buffer_printf(&reading.text, "%s", error.text);
    reading.counts = list_counts(reader);
    list_destroy(reader);
    close(fd);
    return reading;
}

struct reading read_file(struct bytes contents, struct list_options options)
{
    return read_all(open(scratch_write("list", contents), O_RDONLY | O_CLOEXEC), options);
}

struct drip {
    int fd;
    struct bytes contents;
};

static void *drip_bytes(void *argument)
{
    const struct drip *const drip = argument;
    for (size_t i = 0; i < drip->contents.size; i++)
        send(drip->fd, drip->contents.data + i, 1, MSG_NOSIGNAL);
    close(drip->fd);
    return NULL;
}

struct reading read_dripped(struct bytes contents, struct list_options options)
{
    int fds[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds), 0);
    struct drip drip = {fds[1], contents};
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, drip_bytes, &drip), 0);
    const struct reading reading = read_all(fds[0], options);
    pthread_join(thread, NULL);
    return reading;
}

void check_items(struct reading reading, struct bytes expected)
{
    cr_assert(reading.status == STATUS_OK && bytes_equal(buffer_bytes(&reading.text), expected),
              "got %.300s instead of %.300s", reading.text.data, expected.data);
    buffer_fini(&reading.text);
}

void check_error(struct reading reading, const char *place, const char *remedy)
{
    cr_assert(reading.status != STATUS_OK && strstr(reading.text.data, place) != NULL &&
                  strstr(reading.text.data, remedy) != NULL,
              "got \"%.400s\" instead of an error with \"%s\" and \"%s\"", reading.text.data, place,
              remedy);
    buffer_fini(&reading.text);
}

void gives(struct bytes contents, struct list_options options, const char *items)
{
    check_items(read_file(contents, options), bytes_of(items));
    check_items(read_dripped(contents, options), bytes_of(items));
}

void fails(struct bytes contents, struct list_options options, const char *place,
           const char *remedy)
{
    check_error(read_file(contents, options), place, remedy);
    check_error(read_dripped(contents, options), place, remedy);
}
