/* The ideal that `make bench` measures Tamis against: the least that a filter server on libuv could
 * do. For each item it computes one hash and tests seven bits of one prefetched cache line. It has
 * no commands, keys, locks, limits or journal, trusts its input, and is compiled for this machine.
 *
 * Every bit of its table is set, so that tamis-bench finds no member denied. Nothing branches on
 * the bits. A request with no items is answered as PING or INFO, by its first letter, or else with
 * 0. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <uv.h>

#include "lib/base.h"
#include "lib/bytes.h"
#include "lib/hash.h"
#include "lib/xxh3.h"
#include "server/util/clock.h"

#define TABLE_SIZE (16 * MIB)
#define HUGE_PAGE_SIZE (2 * MIB)

enum {
    INPUT_SIZE = 256 * 1024, /* A request must be smaller. */
    MAX_ITEMS = INPUT_SIZE / (sizeof "$0\r\n\r\n" - 1),
    MAX_INFO_SIZE = 96,
    FIRST_ITEM = 2,
    N_PICKS = 7,
    PREFETCH_DISTANCE = 24,
};

struct line {
    uint64_t words[CACHE_LINE / sizeof(uint64_t)];
};

struct connection {
    uv_tcp_t socket;
    size_t size;
    char input[INPUT_SIZE];
};

/* How far one read has been parsed and answered. */
struct position {
    const char *in;
    char *out;
    size_t n_items;
};

static struct line *table;
static uint64_t hashes[MAX_ITEMS];
static char *answers[MAX_ITEMS];
static char output[INPUT_SIZE];

static const struct line *line_of(uint64_t hash)
{
    return &table[hash_reduce(hash, TABLE_SIZE / sizeof *table)];
}

static void answer_items(size_t n_items)
{
    for (size_t i = 0; i < min_u64(n_items, PREFETCH_DISTANCE); i++)
        __builtin_prefetch(line_of(hashes[i]));
    for (size_t i = 0; i < n_items; i++) {
        if (i + PREFETCH_DISTANCE < n_items)
            __builtin_prefetch(line_of(hashes[i + PREFETCH_DISTANCE]));
        const struct line *const line = line_of(hashes[i]);
        uint64_t picks = hashes[i] * 0xbf58476d1ce4e5b9;
        uint64_t is_held = 1;
        for (unsigned pick = 0; pick < N_PICKS; pick++, picks <<= 9)
            is_held &= line->words[picks >> 61] >> (picks >> 55) % 64;
        *answers[i] = (char)('0' + is_held);
    }
}

/* Reads a line such as "$17", or returns false if its end has not arrived. */
static bool read_length(const char **in, const char *end, size_t *length)
{
    const char *at = *in + 1;
    for (*length = 0; at < end && *at != '\r'; at++)
        *length = *length * 10 + (size_t)(*at - '0');
    *in = at + 2;
    return *in <= end;
}

static char *answer_without_items(char *out, char initial)
{
    if (initial == 'P')
        return stpcpy(out, "+PONG\r\n");
    if (initial != 'I')
        return stpcpy(out, ":0\r\n");
    char info[MAX_INFO_SIZE];
    const int size = snprintf(info, sizeof info, "\nused_cpu_sys:0\nused_cpu_user:%.6f\n",
                              (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9);
    return out + sprintf(out, "$%d\r\n%s\r\n", size, info);
}

/* Hashes a request's items and writes its reply, but for their answers. Returns false, and leaves
 * the position as it was, unless the whole request has arrived. */
static bool take_request(struct position *position, const char *end)
{
    struct position next = *position;
    size_t n_args = 0;
    if (!read_length(&next.in, end, &n_args))
        return false;
    if (n_args > FIRST_ITEM + 1)
        next.out += sprintf(next.out, "*%zu\r\n", n_args - FIRST_ITEM);
    for (size_t i = 0; i < n_args; i++) {
        size_t size = 0;
        if (!read_length(&next.in, end, &size) || size + 2 > (size_t)(end - next.in))
            return false;
        if (i >= FIRST_ITEM) {
            hashes[next.n_items] = XXH3_64bits_withSeed(next.in, size, 1);
            answers[next.n_items++] = next.out + 1;
            next.out = mempcpy(next.out, ":?\r\n", 4);
        } else if (n_args <= FIRST_ITEM && i == 0) {
            next.out = answer_without_items(next.out, *next.in);
        }
        next.in += size + 2;
    }
    *position = next;
    return true;
}

static void on_allocate(uv_handle_t *handle, size_t suggested_size, uv_buf_t *space)
{
    (void)suggested_size;
    struct connection *const connection = handle->data;
    *space = (uv_buf_t){connection->input + connection->size, INPUT_SIZE - connection->size};
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void on_read(uv_stream_t *stream, ssize_t n_read, const uv_buf_t *space)
{
    if (n_read < 0) {
        uv_close((uv_handle_t *)stream, on_closed);
        return;
    }
    struct connection *const connection = stream->data;
    const char *const end = space->base + n_read;
    struct position position = {connection->input, output, 0};
    while (position.in < end && take_request(&position, end))
        continue;
    answer_items(position.n_items);
    connection->size = (size_t)(end - position.in);
    memmove(connection->input, position.in, connection->size);
    if (position.out > output)
        uv_try_write(stream, &(uv_buf_t){output, (size_t)(position.out - output)}, 1);
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct connection *const connection = status == 0 ? calloc(1, sizeof *connection) : NULL;
    if (connection == NULL)
        return;
    uv_tcp_init(listener->loop, &connection->socket);
    connection->socket.data = connection;
    uv_stream_t *const stream = (uv_stream_t *)&connection->socket;
    if (uv_accept(listener, stream) != 0 || uv_tcp_nodelay(&connection->socket, 1) != 0 ||
        uv_read_start(stream, on_allocate, on_read) != 0)
        uv_close((uv_handle_t *)stream, on_closed);
}

int main(int argc, char **argv)
{
    table = aligned_alloc(HUGE_PAGE_SIZE, TABLE_SIZE);
    if (argc != 2 || table == NULL) {
        fputs(argc != 2 ? "Usage: ideal PORT\n" : "ideal: out of memory\n", stderr);
        return EXIT_FAILURE;
    }
    madvise(table, TABLE_SIZE, MADV_HUGEPAGE);
    memset(table, 0xff, TABLE_SIZE);

    uv_tcp_t listener;
    struct sockaddr_in address;
    uv_ip4_addr("127.0.0.1", (int)strtol(argv[1], NULL, 10), &address);
    uv_tcp_init(uv_default_loop(), &listener);
    uv_tcp_bind(&listener, (const struct sockaddr *)&address, 0); /* uv_listen reports a failure. */
    const int result = uv_listen((uv_stream_t *)&listener, SOMAXCONN, on_connection);
    if (result == 0)
        return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    fprintf(stderr, "ideal: cannot listen: %s\n", uv_strerror(result));
    return EXIT_FAILURE;
}
