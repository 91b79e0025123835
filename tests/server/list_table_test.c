#include <criterion/criterion.h>

#include "tests/server/list_support.h"
#include "tests/support/suite.h"

SUITE(list_table);

Test(list_table, a_column_is_found_by_name_or_number)
{
    const struct bytes file = TEXT(BOM "id,\"E-Mail\",Größe\r\n1, a ,x\r\n2,\"b,\"\"c\"\"\",5\" y");
    gives(file, WITH(.column = "e-mail"), "a| a |b,\"c\"|");
    gives(file, WITH(.column = "GRÖßE"), "x|5\" y|");
    gives(file, WITH(.column = "1"), "id|1|2|");
    gives(file, WITH(.column = "1", .header = true), "1|2|");
    gives(TEXT("a\tb\n\t1,2\n"), WITH(.name = "X.TSV.gz", .column = "b"), "1,2|");
    gives(TEXT("a\tb\n1\t2\n"), WITH(.delimiter = "\\t", .column = "b"), "2|");
    gives(TEXT("sep=;\na;b\n1,5;2\n"), WITH(.delimiter = ";", .column = "a"), "1,5|");
    gives(TEXT("a\n\"1\n#2\"\n#3\n"), WITH(.column = "a", .comment = "#"), "1\n#2|");
}

Test(list_table, titles_above_the_header_are_skipped)
{
    gives(TEXT("Users\nMade,today\n\n,,\nid,mail,x\n1,a,\n"), WITH(.column = "mail"), "a|");
    gives(TEXT("Mail,,\nid,mail,x\n1,a,\n2,mail,\n"), WITH(.column = "mail"), "a|mail|");
    gives(TEXT("Users,\nid,mail\n1,a\n"), WITH(.column = "2", .header = true), "a|");
    gives(TEXT("id\nid\n1\n"), WITH(.column = "id"), "id|1|");
    gives(TEXT("id,kind\n1,id\n2,x\n"), WITH(.column = "id"), "1|2|");
}

Test(list_table, a_missing_column_shows_the_columns_seen)
{
    const struct bytes file = TEXT("Users\nid,mail\n1,a\n");
    const char *const seen = "line 2 has 1 \"id\", 2 \"mail\"";
    fails(file, WITH(.name = "u.CSV"), seen, "--column NAME");
    fails(file, WITH(.name = "u.csv.gz", .syntax = LIST_SYNTAX_COMMAND), seen, "COLUMN NAME");
    fails(file, WITH(.delimiter = ","), seen, "--column NAME");
    fails(file, WITH(.column = "email"), seen, "no column \"email\"");
    fails(file, WITH(.column = "3"), seen, "no column \"3\"");
    fails(TEXT("id;mail\n1,5;a\n"), WITH(.column = "email"), "1 \"id\", 2 \"mail\"", "--column");
    fails(TEXT("id;mail\n1;a\n"), WITH(.column = "2"), "\"id;mail\"", "--delimiter ';'");
    fails(TEXT("\"a\r\n\033b\"\n"), WITH(.column = "c"), "\"a   b\"", "--column");
}

Test(list_table, ambiguous_rows_are_errors)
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

Test(list_table, the_headers_name_settles_the_delimiter)
{
    const struct list_options email = {.name = "a.csv", .column = "email"};
    gives(TEXT("id;email;sum\n1;a;2,50\n"), email, "a|");
    gives(TEXT("id\temail\n1\ta,b\n"), email, "a,b|");
    gives(TEXT("name, full|Email\nDoe, J|a\n"), email, "a|");
    gives(TEXT("sep=;\r\n\"Users, all\";\r\n\"id\";\"email\"\r\n\"1\";\"a;b\"\r\n"), email, "a;b|");
    gives(TEXT("\"full\nname\";email\nx;a\n"), email, "a|");
    gives(TEXT("id;\"full\nname\";email\n1;x;a\n"), email, "a|");
    gives(TEXT("Email; all users\nemail,id\na,1\n"), email, "a|");
    gives(TEXT("email\na;b\nc|d\n"), email, "a;b|c|d|");
    gives(TEXT("id,email\n1,\"a,b\"\n"), WITH(.name = "a.tsv", .column = "email"), "a,b|");
    fails(TEXT("id;email\n1;a\n"), WITH(.column = "email", .delimiter = ","), "no column",
          "1 \"id;");
}

Test(list_table, a_numbered_column_of_rows_that_did_not_split_gets_a_hint)
{
    const struct list_options first = {.column = "1"};
    fails(TEXT("AB12:7\nCD34:9\n"), first, "line 1", "--delimiter ':'");
    fails(TEXT("AB12:7\nCD34:9\n"), WITH(.column = "2"), "no column", "--delimiter ':'");
    fails(TEXT("id:n\nAB12:7\n"), WITH(.column = "id"), "no column", "--delimiter ':'");
    fails(TEXT("1:a\n2:b\n3:c\n4:d\n5:e\n6:f\n7:g\n8:h\n9:i\n10:j\nk\n"), first, "line 1", "':'");
    fails(TEXT("\"a\"\t\"b\"\n"), first, "line 1", "--delimiter tab");
    fails(TEXT("1,a\n2,b\n"), WITH(.name = "a.tsv", .column = "1"), "line 1", "--delimiter ','");
    gives(TEXT("AB12:7\nCD34:9\n"), WITH(.column = "1", .delimiter = ":"), "AB12|CD34|");
    gives(TEXT("user:1,a\nuser:2,b\n"), first, "user:1|user:2|");
    gives(TEXT("id\nuser:1\n"), WITH(.column = "1", .header = true), "user:1|");
    gives(TEXT("http://a/\nhttp://b/\n"), first, "http://a/|http://b/|");
    gives(TEXT("fe80::1\n2024-01-31T10:00:00Z\n"), first, "fe80::1|2024-01-31T10:00:00Z|");
    gives(TEXT("a;b\t1\n"), WITH(.name = "a.tsv", .column = "1"), "a;b|");
}

Test(list_table, quotes_in_a_tsv_never_swallow_rows)
{
    const struct bytes sale = TEXT("1\t\"Big sale\n2\tplain\n3\tpipe 12\"\n4\tend\n");
    gives(sale, WITH(.name = "a.tsv", .column = "1"), "1|2|3|4|");
    gives(sale, WITH(.delimiter = "tab", .column = "2"), "\"Big sale|plain|pipe 12\"|end|");
    gives(TEXT("1\t\"Hi\" there\n"), WITH(.name = "a.tsv", .column = "1"), "1|");
    gives(TEXT("1\t\"Hi\" there\n"), WITH(.name = "a.tsv", .column = "2"), "\"Hi\" there|");
    gives(TEXT("1\t\"open\n2\n3\tx\n"), WITH(.name = "a.tsv", .column = "1"), "1|2|3|");
    gives(TEXT("id\tt\n1\t\"a\n2\tb\"\n"), WITH(.column = "id"), "1|2|");
}

Test(list_table, a_quoted_tsv_cell_is_stored_in_each_reading_that_could_be_meant)
{
    const struct list_options second = {.name = "a.tsv", .column = "2"};
    gives(TEXT("1\t\"Heroes\"\n"), second, "Heroes|\"Heroes\"|");
    gives(TEXT("1\tx\n2\t\"a\tb\"\n3\ty\n"), second, "x|a\tb|y|");
    gives(TEXT("1\t\"5\"\" disk\"\n"), second, "5\" disk|");
    gives(TEXT("\"n\"\t\"id\"\n1\t\"a\"\n"), WITH(.name = "a.tsv", .column = "id"), "a|");
}

Test(list_table, a_tsv_cell_that_may_span_lines_names_the_flags_for_each_reading)
{
    static const char *const cases[][3] = {
        {"1\t\"two\nlines\"\n2\tx\n", "1|2|", "1|lines\"|2|"},
        {"1\t\"two\nlines\"\tx\n", "1|", "1|lines\"|"},
        {"1\tx\n2\t\"a\nb\tc\nd\"\n", "1|2|", "1|2|b|d\"|"},
        {"\"a\tb\"\t2\n", "a\tb|", "\"a|"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct bytes file = bytes_of(cases[i][0]);
        fails(file, WITH(.name = "a.tsv", .column = "1"), "--format csv --delimiter tab",
              "--format tsv");
        gives(file, WITH(.format = "csv", .delimiter = "tab", .column = "1"), cases[i][1]);
        gives(file, WITH(.format = "tsv", .column = "1"), cases[i][2]);
    }
    fails(TEXT("1\t\"a\nb\nc\"\n"), WITH(.name = "a.tsv", .column = "2"), "line 1", "--format tsv");
}

Test(list_table, copy_text_is_unescaped_and_has_no_nulls)
{
    const struct list_options copy = {.format = "copy"};
    gives(TEXT("corp\\\\kim\n\\N\n"), copy, "corp\\kim|");
    gives(TEXT("a\\tb\\nc\n\\101\\x42\\x\\q\n\\\\N\n\"q\n\\.\n"), copy, "a\tb\nc|ABxq|\\N|\"q|");
    gives(TEXT("\na\n"), copy, "|a|");
    gives(TEXT("id\tname\n1\t\\N\n2\tx;y\n"), WITH(.name = "t.copy", .column = "name"), "x;y|");
    gives(TEXT("1|a\\|b\n"), WITH(.format = "copy", .delimiter = "|", .column = "2"), "a|b|");
    fails(TEXT("1\ta\n"), copy, "1 \"1\", 2 \"a\"", "--column N");
    fails(TEXT("a\nb\\\n"), copy, "line 2", "backslash");
}
