#include <criterion/criterion.h>

#include "tests/proto/splitting.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(request);

static const struct {
    const char *stream, *parsed;
} cases[] = {
    {"*1\r\n$4\r\nPING\r\n", "(<PING>)"},
    {"*2\r\n$4\r\nECHO\r\n$0\r\n\r\n*0\r\n", "(<ECHO><>)()"},
    {"*2\r\n$1\r\na\r\n$12\r\n*1\r\n$1\r\nb\r\nc\r\n", "(<a><*1\r\n$1\r\nb\r\nc>)"},
    {"*5\r\n$1\r\na\r\n$1\r\nb\r\n$1\r\nc\r\n$1\r\nd\r\n$001\r\ne\r\n", "(<a><b><c><d><e>)"},
    {"*1\r\n$4\r\nPI", ""},
    {"PING\r\n\r\nECHO  a\tb\n", "(<PING>)()(<ECHO><a><b>)"},
    {"a b c d e f g h i j k l\n", "(<a><b><c><d><e><f><g><h><i><j><k><l>)"},
    {"x \"a b\\x41\\n\\\"\" 'c\\'\\n' \"\"\n", "(<x><a bA\n\"><c'\\n><>)"},
    {"x \"\\xZZ\" k=\"v w\"\n", "(<x><xZZ><k=v w>)"},
    {"x \"open\n", "!unbalanced quotes in request"},
    {"x \"a\"b\n", "!unbalanced quotes in request"},
    {"PING\n*x\r\n", "(<PING>)!invalid multibulk length"},
    {"*-1\r\n", "!invalid multibulk length"},
    {"*\r\n", "!invalid multibulk length"},
    {"*1\n$1\na\n", "!invalid multibulk length"},
    {"*21\r\n", "!invalid multibulk length: more arguments than the limit"},
    {"*99999999999999999999999\r\n", "!invalid multibulk length"},
    {"*1\r\n:1\r\n", "!expected '$' before an argument"},
    {"*1\r\n$-1\r\n", "!invalid bulk length"},
    {"*1\r\n$201\r\n", "!invalid bulk length: the argument is longer than the limit"},
    {"*1\r\n$1\r\naXX", "!an argument does not end where its length says"},
    {"a a a a a a a a a a a a a a a a a a a a a\n", "!more arguments than the limit"},
    {"0123456789012345678901234567890123456789012345678901234567890123456789012345678901234567890"
     "123456789\n",
     "!too big inline request"},
};

Test(request, each_stream_parses_alike_wherever_it_is_split)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct bytes stream = bytes_of(cases[i].stream);
        for (size_t split = 0; split <= 2 * stream.size; split++) {
            struct buffer parsed = parse_in_pieces(stream, split / 2, split % 2 ? 1 : stream.size);
            if (!bytes_equal(buffer_bytes(&parsed), bytes_of(cases[i].parsed)))
                cr_assert_fail("case %zu split at %zu gave %s", i, split / 2, parsed.data);
            buffer_fini(&parsed);
        }
    }
}

Test(request, damaged_streams_parse_alike_whole_and_byte_by_byte)
{
    uint64_t random = 1;
    size_t n_different = 0;
    for (int round = 0; round < 5000; round++) {
        struct buffer stream = {0};
        for (int i = 0; i < 3; i++)
            buffer_printf(&stream, "%s", cases[random_below(&random, 9)].stream);
        stream.data[random_below(&random, stream.size)] =
            "*$\r\n09-\"' \\x"[random_below(&random, 12)];
        struct buffer whole = parse_in_pieces(buffer_bytes(&stream), stream.size, 1);
        struct buffer split = parse_in_pieces(buffer_bytes(&stream), 0, 1);
        n_different += !bytes_equal(buffer_bytes(&whole), buffer_bytes(&split));
        buffer_fini(&stream);
        buffer_fini(&whole);
        buffer_fini(&split);
    }
    cr_assert_eq(n_different, 0);
}

static void append_bulk(struct buffer *out, int size, char fill)
{
    buffer_printf(out, "$%d\r\n", size);
    for (int i = 0; i < size; i++)
        buffer_append(out, &fill, 1);
    buffer_append(out, "\r\n", 2);
}

Test(request, runs_of_one_command_and_key_parse_as_their_requests_do_one_by_one)
{
    uint64_t random = 2;
    size_t n_different = 0;
    for (int round = 0; round < 2000; round++) {
        const int n_args = 2 + (int)random_below(&random, 4);
        const int command_size = (int)random_below(&random, 12);
        const int key_size = (int)random_below(&random, 50);
        struct buffer stream = {0};
        for (int request = 0; request < 8; request++) {
            buffer_printf(&stream, "*%d\r\n", n_args);
            append_bulk(&stream, command_size, 'c');
            append_bulk(&stream, key_size, 'k');
            for (int i = 2; i < n_args; i++)
                append_bulk(&stream, (int)random_below(&random, 20), (char)('0' + request));
        }
        if (round % 4 != 0)
            stream.data[random_below(&random, stream.size)] = "*$\r\n19x"[random_below(&random, 7)];
        const struct bytes sent = {stream.data, stream.size - random_below(&random, 10)};
        struct buffer whole = parse_in_pieces(sent, sent.size, 1);
        struct buffer split = parse_in_pieces(sent, 0, 1);
        n_different += !bytes_equal(buffer_bytes(&whole), buffer_bytes(&split));
        buffer_fini(&stream);
        buffer_fini(&whole);
        buffer_fini(&split);
    }
    cr_assert_eq(n_different, 0);
}

Test(request, a_run_of_repeats_ends_at_another_key)
{
#define CHECK(key) "*3\r\n$1\r\nC\r\n$1\r\n" key "\r\n$1\r\nx\r\n"
    const struct bytes stream = bytes_of(CHECK("a") CHECK("a") CHECK("a") CHECK("b"));
    struct buffer parsed = {0};
    size_t size = 0;
    cr_assert_eq(parse_some(&(struct request_parser){0}, stream, &parsed, &size), REQUEST_COMPLETE);
    cr_assert_eq(size, 3 * strlen(CHECK("a")));
    buffer_fini(&parsed);
}
