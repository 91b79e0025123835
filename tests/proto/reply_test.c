#include <criterion/criterion.h>

#include "proto/reply.h"
#include "tests/support/suite.h"

SUITE(reply);

static void expect_written(struct reply *reply, const char *expected)
{
    buffer_append(&reply->buffer, "", 1);
    cr_assert_str_eq(reply->buffer.data, expected);
    buffer_fini(&reply->buffer);
}

static void write_one_of_each(struct reply *reply)
{
    reply_map(reply, 1);
    reply_set(reply, 2);
    reply_bools(reply, (const uint8_t[]){1, 0}, 2);
    reply_null(reply);
    reply_double(reply, 0.001);
    reply_verbatim(reply, bytes_of("a\n"));
}

Test(reply, each_protocol_has_its_own_types)
{
    struct reply reply = {0};
    write_one_of_each(&reply);
    expect_written(&reply, "*2\r\n*2\r\n:1\r\n:0\r\n$-1\r\n$5\r\n0.001\r\n$2\r\na\n\r\n");
    reply.resp3 = true;
    write_one_of_each(&reply);
    expect_written(&reply, "%1\r\n~2\r\n#t\r\n#f\r\n_\r\n,0.001\r\n=6\r\ntxt:a\n\r\n");
}

Test(reply, integers_reach_both_ends)
{
    struct reply reply = {0};
    reply_integer(&reply, INT64_MIN);
    reply_integer(&reply, 0);
    reply_count(&reply, UINT64_MAX);
    expect_written(&reply, ":-9223372036854775808\r\n:0\r\n:9223372036854775807\r\n");
}

Test(reply, a_quotation_cannot_end_an_error)
{
    struct reply reply = {0};
    reply_error(&reply, "ERR '%.*s'", QUOTED(bytes_of("a\r\n+OK\x1b[2J")));
    expect_written(&reply, "-ERR 'a  +OK [2J'\r\n");
}

Test(reply, running_out_of_memory_sticks)
{
    struct budget budget = {.limit = 100};
    struct reply reply = {.buffer.budget = &budget};
    reply_ok(&reply);
    cr_assert_not(reply.buffer.failed);
    reply_bulk(&reply, (struct bytes){(const char[200]){0}, 200});
    const size_t size = reply.buffer.size;
    reply_ok(&reply);
    cr_assert(reply.buffer.failed && reply.buffer.size == size);
    buffer_fini(&reply.buffer);
    cr_assert_eq(budget.used, 0);
}
