#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/server/list_support.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

SUITE(list);

Test(list, untidy_files_give_the_clean_set)
{
    const char *const files[] = {
        "a\nb c\nżółć\n",           "a\r\nb c\r\nżółć\r\n",
        "a\rb c\rżółć\r",           "a\nb c\nżółć",
        BOM "a\nb c\nżółć\n",       BOM "a\r\n" BOM "b c\rżółć",
        "a\r\r\nb c\r\r\nżółć\r\n", "\n \t\na\n\nb c\r\nżółć\n\n  ",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        gives(bytes_of(files[i]), PLAIN, "a|b c|żółć|");
    gives(TEXT(""), PLAIN, "");
    gives(TEXT(BOM), PLAIN, "");
}

Test(list, an_item_with_blanks_around_it_is_stored_in_both_spellings)
{
    gives(TEXT("bob@x.com \r\n\ta\nb\n"), PLAIN, "bob@x.com|bob@x.com |a|\ta|b|");
    gives(TEXT("1,a \n2, \"b \" \n3, \"c\"\n"), WITH(.column = "2"), "a|a |b|b |c|");
    gives(TEXT("a \t1\n"), WITH(.format = "tsv", .column = "1"), "a|a |");
    gives(TEXT("a \n"), WITH(.format = "copy"), "a|a |");
    gives(TEXT("[\"a \"]"), WITH(.format = "json"), "a|a |");
    gives(TEXT("a \n\n"), WITH(.are_queries = true), "a|");
}

Test(list, a_programs_empty_line_is_the_empty_key_but_is_not_counted)
{
    const struct reading reading = read_file(TEXT("\na \n\n \n"), WITH(.keeps_blanks = true));
    cr_assert_eq(reading.counts.items, 1);
    cr_assert_eq(reading.counts.spellings, 1);
    cr_assert_eq(reading.counts.blanks, 2);
    check_items(reading, TEXT("|a|a | |"));
    gives(TEXT("id,n\n\"\",1\na,2\n"), WITH(.keeps_blanks = true, .column = "id"), "|a|");
    gives(TEXT("id\n\"\"\na\n"), WITH(.keeps_blanks = true, .column = "id"), "|a|");
}

Test(list, what_is_plainly_not_one_item_a_line_is_refused_unless_the_user_insists)
{
    static const char *const cases[][3] = {
        {"   email   \n-----------\n a@x.com\n(1 row)\n\n", "line 2", "psql -At"},
        {" id | email\n----+-------\n  1 | a@x.com\n", "line 2", "psql -At"},
        {"+----+\n| id |\n+----+\n", "line 1", "psql -At"},
        {"-[ RECORD 1 ]--\nid | 1\n", "line 1", "psql -At"},
        {"email\na@x.com\nb@x.com\n(2 rows)\n", "line 4", "psql -At"},
        {"1|a@x.com\n2|b@x.com\n", "bars", "--delimiter '|'"},
        {" a | b\n c | \n", "bars", "--delimiter '|'"},
        {"\n<!DOCTYPE html>\n<title>404</title>\n", "HTML", "--format lines"},
        {"<html>\r\n<head><title>502</title></head>\r\n", "HTML", "fetch"},
        {"# Counts\napple\t7\npear\t12\n", "tabs", "--format tsv"},
        {"id,email\n1,a@x.com\n", "commas", "--format csv"},
        {"Users\nid,note\n1,\"two\nlines, \"\"a\"\"\"\n2,x\n", "commas", "--column NAME"},
        {"url,kind\nhttp://a/,x\nhttp://b/,y\n", "commas", "--format csv"},
        {"1, ann\n2, bob\n", "commas", "--format csv"},
        {"a,b,c,d,e,f,g,h,i,j,k\n", "commas", "--format csv"},
        {"a;x\nb;y\n", "semicolons", "--delimiter ';'"},
        {"\"a\"\n\"b\"\n", "in quotes", "--format csv --column 1"},
        {"# Hosts\n#\n::1 localhost\n0.0.0.0\ta.example # why\n", "hosts file", "--format hosts"},
        {"[\n  \"a\"\n]\n", "JSON", "--format json"},
        {"[1, 2]", "JSON", "--format json"},
        {"{\"id\":1}\n", "JSON", "--format json"},
        {"corp\\\\kim\n\\N\n", "line 2", "--format copy"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fails(bytes_of(cases[i][0]), PLAIN, cases[i][1], cases[i][2]);
        struct reading reading = read_file(bytes_of(cases[i][0]), WITH(.format = "lines"));
        cr_assert(reading.status == STATUS_OK && reading.counts.items > 0, "%s", cases[i][0]);
        buffer_fini(&reading.text);
    }
    fails(TEXT("<html>\n"), WITH(.name = "a.csv", .column = "1"), "HTML", "fetch");
    fails(TEXT("a\t1\n"), WITH(.syntax = LIST_SYNTAX_COMMAND), "FORMAT tsv", "FORMAT lines");
    fails(TEXT("a\xff"), WITH(.syntax = LIST_SYNTAX_SETTING), "'s encoding", "or raw yes to");
}

Test(list, a_long_table_is_refused_before_any_item_is_given)
{
    struct buffer file = {0};
    for (unsigned i = 0; i < 3000; i++)
        buffer_printf(&file, "%u,%0200u%s\n", i, i, i % 100 == 50 ? ",ragged" : "");
    const int fd = open(scratch_write("list", buffer_bytes(&file)), O_RDONLY | O_CLOEXEC);
    struct list_reader *const reader = list_create(fd, &PLAIN);
    struct bytes items[FILTER_BATCH];
    size_t n_items;
    struct error error;
    cr_assert(!list_next(reader, items, &n_items, &error) && error.status == STATUS_FOREIGN);
    list_destroy(reader);
    buffer_fini(&file);
}

Test(list, ordinary_lists_are_never_refused)
{
    static const char *const lists[] = {
        "https://a.example/@1.5,2.5\nhttps://b.example/@3.5,4.5\n",
        "https://a.example/?x=1;y=2\nhttps://b.example/?x=3;y=4\n",
        "user:42\nuser:43\n",
        "Doe, Jane\nRoe, Richard\n",
        "Ann\nDoe,Jane\nBob\nRoe,Richard\n",
        "a,b\n",
        "cn=ann,dc=example\ncn=bob,dc=example\n",
        "Mozilla/5.0 (X11; Linux)\nMozilla/5.0 (Windows; x64)\n",
        "auth0|1\nauth0|2\n",
        "[::1]\n[::2]\n",
        "{0b7a1c2e-0000-4000-8000-000000000001}\n",
        "<1@mail.example>\n<2@mail.example>\n",
        "10.0.0.1\n10.0.0.0/8\n::1\n",
        "0 Main Street\n12 High Street\n",
        "password\n------\n(2 rows)\n\"quoted\"\n\"open\nx\n",
        "BZh9\nustar\n",
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        char expected[128];
        snprintf(expected, sizeof expected, "%s", lists[i]);
        for (char *end = expected; (end = strchr(end, '\n')) != NULL;)
            *end = '|';
        gives(bytes_of(lists[i]), PLAIN, expected);
    }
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
    gives(TEXT("a\t\xff \r\n"), WITH(.raw = true, .name = "x.tsv", .column = "2"), "\xff |");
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
    cr_assert(list_next(reader, items, &n_items, &(struct error){0}));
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
    check_error(read_file(TEXT("\xd0\xcf\x11\xe0\xa1\xb1"), WITH(.column = "id")), ".xls", "CSV");
    check_error(read_file(TEXT("7z\xbc\xaf\x27\x1c"), PLAIN), "7z", "unpack");
    fails(TEXT("\177ELF\2\1\1\0"), PLAIN, "binary", "--raw");
    check_error(read_all(open(scratch_dir(), O_RDONLY), PLAIN), "cannot be read", "directory");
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

Test(list, bad_options_name_their_flag)
{
    cr_assert(list_options_check(&PLAIN, &(struct error){0}));
    fails(TEXT("a"), WITH(.format = "xml"), "--format", "hosts or json");
    fails(TEXT("a"), WITH(.format = "lines", .column = "1"), "--format lines", "--column");
    fails(TEXT("a"), WITH(.format = "hosts", .header = true), "--format hosts", "--header");
    fails(TEXT("1"), WITH(.name = "a.json", .delimiter = ";"), "extension", "--delimiter");
    fails(TEXT("a"), WITH(.column = "0"), "--column", "from 1");
    fails(TEXT("a"), WITH(.column = ""), "--column", "name");
    fails(TEXT("a"), WITH(.delimiter = ";;"), "--delimiter", "one");
    fails(TEXT("a"), WITH(.delimiter = "\""), "--delimiter", "quote");
    fails(TEXT("a"), WITH(.comment = ""), "--comment", "#");
    fails(TEXT("a"), WITH(.encoding = "klingon"), "--encoding", "iconv -l");
    fails(TEXT("a"), WITH(.encoding = "UTF-8//IGNORE"), "--encoding", "iconv -l");
    fails(TEXT("a"), WITH(.encoding = "UTF-8", .raw = true), "--raw", "--encoding");
}
