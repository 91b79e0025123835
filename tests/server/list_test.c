#include <criterion/criterion.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zlib.h>

#include "server/lists/list.h"
#include "tests/support/random.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

SUITE(list);

#define TEXT(literal) ((struct bytes){(literal), sizeof(literal) - 1})
#define BOM "\xef\xbb\xbf"
#define PLAIN ((struct list_options){0})
#define WITH(...) ((struct list_options){__VA_ARGS__})

struct reading {
    enum status status;
    struct buffer text; /* Each item followed by a bar, or else the error. */
    struct list_counts counts;
};

static struct reading read_all(int fd, struct list_options options)
{
    struct list_reader *const reader = list_create(fd, &options);
    struct reading reading = {0};
    struct bytes items[FILTER_BATCH];
    size_t n_items;
    while ((reading.status = list_next(reader, items, &n_items)) == STATUS_OK && n_items > 0) {
        for (size_t i = 0; i < n_items; i++) {
            buffer_append(&reading.text, items[i].data, items[i].size);
            buffer_append(&reading.text, "|", 1);
        }
    }
    cr_assert(list_next(reader, items, &n_items) == reading.status && n_items == 0);
    if (reading.status != STATUS_OK)
        reading.text.size = 0;
    buffer_printf(&reading.text, "%s", list_error(reader));
    reading.counts = list_counts(reader);
    list_destroy(reader);
    close(fd);
    return reading;
}

static struct reading read_file(struct bytes contents, struct list_options options)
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

/* Each read gives one byte, so that every line ending and character is split. */
static struct reading read_dripped(struct bytes contents, struct list_options options)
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

static void check_items(struct reading reading, struct bytes expected)
{
    cr_assert(reading.status == STATUS_OK && bytes_equal(buffer_bytes(&reading.text), expected),
              "got %.300s instead of %.300s", reading.text.data, expected.data);
    buffer_fini(&reading.text);
}

static void check_error(struct reading reading, const char *place, const char *remedy)
{
    cr_assert(reading.status != STATUS_OK && strstr(reading.text.data, place) != NULL &&
                  strstr(reading.text.data, remedy) != NULL,
              "got \"%.400s\" instead of an error with \"%s\" and \"%s\"", reading.text.data, place,
              remedy);
    buffer_fini(&reading.text);
}

static void gives(struct bytes contents, struct list_options options, const char *items)
{
    check_items(read_file(contents, options), bytes_of(items));
    check_items(read_dripped(contents, options), bytes_of(items));
}

static void fails(struct bytes contents, struct list_options options, const char *place,
                  const char *remedy)
{
    check_error(read_file(contents, options), place, remedy);
    check_error(read_dripped(contents, options), place, remedy);
}

static struct buffer gzipped(struct bytes first_member, struct bytes second_member)
{
    const char *const path = scratch_write("members.gz", TEXT(""));
    const struct bytes members[] = {first_member, second_member};
    for (size_t i = 0; i < COUNT_OF(members) && members[i].size > 0; i++) {
        gzFile file = gzopen(path, "ab1");
        cr_assert(gzfwrite(members[i].data, members[i].size, 1, file) == 1 &&
                  gzclose(file) == Z_OK);
    }
    return file_contents(path);
}

Test(list, untidy_files_give_the_clean_set)
{
    const char *const files[] = {
        "a\nb c\nżółć\n",           "a\r\nb c\r\nżółć\r\n",
        "a\rb c\rżółć\r",           "a\nb c\nżółć",
        BOM "a\nb c\nżółć\n",       BOM "a\r\n" BOM "b c\rżółć",
        "a\r\r\nb c\r\r\nżółć\r\n", "\n \t\n  a\t\n\n\tb c \r\n żółć \n\n  ",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        gives(bytes_of(files[i]), PLAIN, "a|b c|żółć|");
    gives(TEXT(""), PLAIN, "");
    gives(TEXT(BOM), PLAIN, "");
}

Test(list, nothing_else_is_altered)
{
    gives(TEXT("#x\nAb\n\"q\",r\n007\n"), PLAIN, "#x|Ab|\"q\",r|007|");
    gives(TEXT("#x\n  # y\na#b\n"), WITH(.comment = "#"), "a#b|");
    gives(TEXT("\n-- dump\nid\n-1\n"), WITH(.comment = "--", .header = true), "-1|");
}

Test(list, raw_lines_keep_every_byte)
{
    check_items(read_dripped(TEXT(BOM " a\r\n\n\xff\0b"), WITH(.raw = true)),
                TEXT(BOM " a\r||\xff\0b|"));
    gives(TEXT("a,b\n"), WITH(.raw = true, .name = "x.csv"), "a,b|");
    gives(TEXT("a, \xff \r\n"), WITH(.raw = true, .column = "2"), " \xff |");
}

Test(list, counts_say_what_was_read_and_skipped)
{
    const struct bytes file = TEXT("Title\r\nid,name\r\n1,a\r\n\r\n#c\r\n2,\r\n3,\"x\r\ny\"");
    const struct reading reading = read_file(file, WITH(.column = "name", .comment = "#"));
    cr_assert_eq(reading.counts.bytes, file.size);
    cr_assert_eq(reading.counts.lines, 8);
    cr_assert_eq(reading.counts.items, 2);
    cr_assert_eq(reading.counts.skipped, 5);
    check_items(reading, TEXT("a|x\r\ny|"));
}

Test(list, items_are_given_before_a_pipe_ends)
{
    int fds[2];
    cr_assert(pipe(fds) == 0 && write(fds[1], "a\nb", 3) == 3);
    struct list_reader *const reader = list_create(fds[0], &PLAIN);
    struct bytes items[FILTER_BATCH];
    size_t n_items;
    cr_assert_eq(list_next(reader, items, &n_items), STATUS_OK);
    cr_assert(n_items == 1 && bytes_equal(items[0], TEXT("a")));
    list_destroy(reader);
}

Test(list, other_encodings_work_when_named_and_are_errors_otherwise)
{
    const struct bytes windows = TEXT("\xff\xfe\x61\0\r\0\n\0\xe9\0\r\0\n\0");
    gives(windows, WITH(.encoding = "UTF-16"), "a|é|");
    gives(windows, WITH(.encoding = "utf-16le"), "a|é|");
    fails(windows, PLAIN, "line 1", "--encoding UTF-16");
    fails(windows, WITH(.encoding = "WINDOWS-1252"), "line 1", "--encoding UTF-16");
    fails(TEXT("a\0\n\0"), PLAIN, "line 1 holds a NUL", "--encoding");
    fails(TEXT("\xff\xfe\x61\0\n\0\x62"), WITH(.encoding = "UTF-16"), "line 2", "--encoding");

    gives(TEXT("a\r\ncaf\xe9\r\n"), WITH(.encoding = "WINDOWS-1252"), "a|café|");
    fails(TEXT("a\r\n\rcaf\xe9\r\n"), WITH(.name = "x.txt"), "x.txt: line 3", "--encoding");
    fails(TEXT("a\r\xff"), PLAIN, "line 2", "byte 0xff");
    fails(TEXT("a\ncaf\xc3"), PLAIN, "line 2", "--raw");
    fails(TEXT(BOM "a\n"), WITH(.encoding = "LATIN1"), "byte-order mark", "--encoding");
    gives(TEXT("b\na"), WITH(.encoding = "CP1258"), "b|a|"); /* It holds back its last letter. */
}

Test(list, files_that_are_not_text_are_named_for_what_they_are)
{
    check_error(read_file(TEXT("PK\3\4\x14\0\0\0"), PLAIN), ".xlsx", "CSV");
    check_error(read_file(TEXT("\xd0\xcf\x11\xe0\xa1\xb1"), WITH(.column = "id")), ".xls", "CSV");
    check_error(read_file(TEXT("\xfd\x37zXZ\0"), PLAIN), "xz", "unpack");
    fails(TEXT("\177ELF\2\1\1\0"), PLAIN, "binary", "--raw");
    check_error(read_all(open(scratch_dir(), O_RDONLY), PLAIN), "cannot be read", "directory");
}

Test(list, gzip_is_read_whole_or_not_at_all)
{
    struct buffer file = gzipped(TEXT("a\r\nb"), TEXT("c\nd"));
    gives(buffer_bytes(&file), PLAIN, "a|bc|d|");
    buffer_fini(&file);

    file = gzipped(TEXT("first\nsecond\n"), TEXT(""));
    for (size_t size = 2; size < file.size; size++)
        fails((struct bytes){file.data, size}, PLAIN, "gzip", "cut off");
    buffer_append(&file, "third\n", strlen("third\n"));
    fails(buffer_bytes(&file), PLAIN, "gzip", "damaged");
    file.size -= strlen("third\n");
    file.data[file.size - 6] ^= 1; /* In the checksum. */
    fails(buffer_bytes(&file), PLAIN, "gzip", "damaged");
    buffer_fini(&file);
}

Test(list, long_lists_lose_nothing_between_reads)
{
    static const char *const endings[] = {"\n", "\r\n", "\r", " \n\n"};
    struct buffer file = {0};
    struct buffer expected = {0};
    uint64_t seed = 1;
    for (unsigned i = 0; i < 60000; i++) {
        const char *const stem = i / 20000 == 1 ? "żółć€" : "id";
        buffer_printf(&file, "%s%u%s", stem, i, endings[random_below(&seed, COUNT_OF(endings))]);
        buffer_printf(&expected, "%s%u|", stem, i);
    }
    struct buffer zipped = gzipped(buffer_bytes(&file), TEXT(""));
    check_items(read_file(buffer_bytes(&file), PLAIN), buffer_bytes(&expected));
    check_items(read_file(buffer_bytes(&zipped), PLAIN), buffer_bytes(&expected));
    check_items(read_file(buffer_bytes(&file), WITH(.column = "1")), buffer_bytes(&expected));
    buffer_fini(&zipped);
    buffer_fini(&file);
    buffer_fini(&expected);
}

Test(list, lines_and_rows_have_a_limit)
{
    static char file[LIST_MAX_LINE + 8];
    memset(file, 'x', sizeof file);
    struct reading reading = read_file((struct bytes){file, LIST_MAX_LINE}, PLAIN);
    cr_assert_eq(reading.text.size, LIST_MAX_LINE + strlen("|"));
    buffer_fini(&reading.text);
    check_error(read_file((struct bytes){file, LIST_MAX_LINE + 1}, PLAIN), "line 1", "1048576");
    check_error(read_all(open("/dev/zero", O_RDONLY), WITH(.raw = true)), "line 1", "limit");

    file[0] = '"';
    for (size_t i = 100; i < sizeof file; i += 100)
        file[i] = '\n';
    check_error(read_file((struct bytes){file, sizeof file}, WITH(.column = "1")), "line 1", "MiB");
}

Test(list, a_column_is_found_by_name_or_number)
{
    const struct bytes file = TEXT(BOM "id,\"E-Mail\",Größe\r\n1, a ,x\r\n2,\"b,\"\"c\"\"\",5\" y");
    gives(file, WITH(.column = "e-mail"), "a|b,\"c\"|");
    gives(file, WITH(.column = "GRÖßE"), "x|5\" y|");
    gives(file, WITH(.column = "1"), "id|1|2|");
    gives(file, WITH(.column = "1", .header = true), "1|2|");
    gives(TEXT("a\tb\n\t1,2\n"), WITH(.name = "X.TSV.gz", .column = "b"), "1,2|");
    gives(TEXT("a\tb\n1\t2\n"), WITH(.delimiter = "\\t", .column = "b"), "2|");
    gives(TEXT("sep=;\na;b\n1,5;2\n"), WITH(.delimiter = ";", .column = "a"), "1,5|");
    gives(TEXT("a\n\"1\n#2\"\n#3\n"), WITH(.column = "a", .comment = "#"), "1\n#2|");
}

Test(list, titles_above_the_header_are_skipped)
{
    gives(TEXT("Users\nMade,today\n\n,,\nid,mail,x\n1,a,\n"), WITH(.column = "mail"), "a|");
    gives(TEXT("Mail,,\nid,mail,x\n1,a,\n2,mail,\n"), WITH(.column = "mail"), "a|mail|");
    gives(TEXT("Users,\nid,mail\n1,a\n"), WITH(.column = "2", .header = true), "a|");
    gives(TEXT("id\nid\n1\n"), WITH(.column = "id"), "id|1|");
    gives(TEXT("id,kind\n1,id\n2,x\n"), WITH(.column = "id"), "1|2|");
}

Test(list, a_missing_column_shows_the_columns_seen)
{
    const struct bytes file = TEXT("Users\nid,mail\n1,a\n");
    const char *const seen = "line 2 has 1 \"id\", 2 \"mail\"";
    fails(file, WITH(.name = "u.CSV"), seen, "--column NAME");
    fails(file, WITH(.name = "u.csv.gz", .syntax = LIST_SYNTAX_COMMAND), seen, "COLUMN NAME");
    fails(file, WITH(.delimiter = ","), seen, "--column NAME");
    fails(file, WITH(.column = "email"), seen, "no column \"email\"");
    fails(file, WITH(.column = "3"), seen, "no column \"3\"");
    fails(TEXT("id;mail\n1,5;a\n"), WITH(.column = "mail"), "\"id;mail\"", "--delimiter ';'");
    fails(TEXT("\"a\r\n\033b\"\n"), WITH(.column = "c"), "\"a   b\"", "--column");
}

Test(list, ambiguous_rows_are_errors)
{
    const struct list_options mail = {.column = "mail"};
    fails(TEXT("mail,Mail\n"), mail, "both column 1 and column 2", "--column N");
    fails(TEXT("id,mail\n1,a\n(1 row)\n"), mail, "line 3 ends after column 1", "--comment");
    fails(TEXT("name,mail\nDoe, J,a\n"), mail, "line 2 has 3 columns", "quote");
    fails(TEXT("mail\n\"a\nb\n"), mail, "line 2", "never closed");
    fails(TEXT("mail\n\"a\nb\n\"c\"\n"), mail, "line 2", "middle of a cell");
    fails(TEXT("Users,\nid,mail\n1,a\n"), WITH(.column = "1", .header = true), "title", "NAME");
    fails(TEXT("1;a\n"), WITH(.column = "1"), "line 1", "--delimiter ';'");
    fails(TEXT("id;sum\n1;2,50\n2;3,75\n"), WITH(.column = "2", .header = true), "line 2",
          "--delimiter ';'");
    gives(TEXT("1;a\n"), WITH(.column = "1", .delimiter = ","), "1;a|");
}

Test(list, bad_options_name_their_flag)
{
    cr_assert(list_options_check(&PLAIN, &(struct list_message){0}));
    fails(TEXT("a"), WITH(.column = "0"), "--column", "from 1");
    fails(TEXT("a"), WITH(.column = ""), "--column", "name");
    fails(TEXT("a"), WITH(.delimiter = ";;"), "--delimiter", "one");
    fails(TEXT("a"), WITH(.delimiter = "\""), "--delimiter", "quote");
    fails(TEXT("a"), WITH(.comment = ""), "--comment", "#");
    fails(TEXT("a"), WITH(.encoding = "klingon"), "--encoding", "iconv -l");
    fails(TEXT("a"), WITH(.encoding = "UTF-8//IGNORE"), "--encoding", "iconv -l");
    fails(TEXT("a"), WITH(.encoding = "UTF-8", .raw = true), "--raw", "--encoding");
}
