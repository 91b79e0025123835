/* The formats that are neither lines nor tables. */
#include <criterion/criterion.h>

#include "tests/server/list_support.h"
#include "tests/support/suite.h"

SUITE(list_format);

#define HOSTS WITH(.format = "hosts")
#define JSON WITH(.name = "a.json")
#define MEMBER(path) WITH(.name = "a.jsonl.gz", .column = (path))

Test(list_format, a_hosts_file_gives_its_names)
{
    gives(TEXT("0.0.0.0 a.example\n0.0.0.0  b.example\t# why\n"), HOSTS, "a.example|b.example|");
    gives(TEXT("# Title\n\n fe80::1%lo0\ta b#c\r\n0 d\ne.example\n"), HOSTS, "a|b|d|e.example|");
    fails(TEXT("0.0.0.0 a\n404: Not Found\n"), HOSTS, "line 2", "\"404: Not Found\"");
    fails(TEXT("10.0.0.1\n"), HOSTS, "line 1", "address followed by names");
}

Test(list_format, json_gives_its_values_with_every_digit)
{
    gives(TEXT(BOM "[\"a\",\r\n \"\\u00e9\\ud83d\\ude00\\\"\", null, 9007199254740993, 1.50]"),
          JSON, "a|é😀\"|9007199254740993|1.50|");
    gives(TEXT("\"a\"\n\"\"\n18446744073709551617"), JSON, "a||18446744073709551617|");
    gives(TEXT("[]\n"), JSON, "");
    gives(TEXT("\n"), JSON, "");
}

Test(list_format, a_json_member_is_chosen_by_its_path)
{
    const struct bytes lines =
        TEXT("{\"u\":{\"id\":7},\"id\":12345678901234567890}\n\n"
             "{\"id\":null}\n{\"x\":[{\"id\":8}]}\n{\"id\":[\"a\",\"b\"]}\n");
    gives(lines, MEMBER("id"), "12345678901234567890|a|b|");
    gives(lines, MEMBER("u.id"), "7|");
    gives(TEXT("{\"data\":[{\"id\":1},{\"id\":2}],\"next\":3}"), MEMBER("data.id"), "1|2|");
    gives(TEXT("[{\"id\":1},{\"id\":2}]"), MEMBER("id"), "1|2|");
    fails(lines, JSON, "has \"u.id\", \"id\";", "--column NAME");
    fails(lines, MEMBER("ID"), "no member \"ID\"", "\"u.id\", \"id\", \"x.id\";");
    fails(lines, MEMBER("u"), "line 1", "--column u.NAME");
    fails(TEXT("[\"a\"]"), MEMBER("id"), "line 1", "outside any object");
}

Test(list_format, json_that_is_cut_off_or_unclear_is_an_error)
{
    const struct bytes array = TEXT("[{\"id\":\"a\"},{\"id\":12}]");
    for (size_t size = 1; size < array.size; size++)
        fails((struct bytes){array.data, size}, MEMBER("id"), "line 1", "cut off");
    fails(TEXT("\"a\"\n\"b"), JSON, "line 2", "cut off");
    fails(TEXT("{\"id\":1}\n{\"id\":2"), MEMBER("id"), "line 2", "cut off");
    fails(TEXT("007\n"), JSON, "line 1", "--format lines");
    fails(TEXT("apple\n"), JSON, "line 1", "--format lines");
    fails(TEXT("[[\"a\",1]]"), JSON, "line 1", "array among the items");
    fails(TEXT("[\"a\",1]\n[\"b\",2]\n"), JSON, "line 2", "array among the items");
}

Test(list_format, json_may_be_one_long_line_but_its_values_have_limits)
{
    struct buffer file = {0};
    struct buffer expected = {0};
    for (unsigned i = 0; i < 121569; i++) {
        buffer_printf(&file, "%c\"żółć %u\"", i == 0 ? '[' : ',', i);
        buffer_printf(&expected, "żółć %u|", i);
    }
    buffer_printf(&file, "]");
    check_items(read_file(buffer_bytes(&file), JSON), buffer_bytes(&expected));
    check_error(read_file(buffer_bytes(&file), PLAIN), "line 1", "--format json");

    memset(file.data + 2, 'x', file.size - 2);
    check_error(read_file(buffer_bytes(&file), JSON), "line 1", "1 MiB");
    memset(file.data, '[', file.size);
    check_error(read_file(buffer_bytes(&file), MEMBER("id")), "line 1", "64 deep");
    buffer_fini(&file);
    buffer_fini(&expected);
}
