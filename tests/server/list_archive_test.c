#include <criterion/criterion.h>
#include <zlib.h>

#include "tests/server/list_support.h"
#include "tests/support/process.h"
#include "tests/support/random.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

SUITE(list_archive);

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

static const struct {
    const char *name;
    const char *command; /* Packs the files "$@" to standard output. */
} PACKINGS[] = {
    {"zip", "zip -qr - \"$@\" | cat"}, {"gzip", "tar -cz \"$@\""}, {"xz", "tar -c \"$@\" | xz -1"},
    {"xz", "xz -1c \"$@\""},           {"zstd", "zstd -c \"$@\""}, {"bzip2", "bzip2 -c \"$@\""},
    {"lz4", "lz4 -c \"$@\""},
};
enum { ZIP, N_ARCHIVES = 3 };

/* Packs files that each hold `text`, and whose names are separated by spaces. */
static struct bytes packed(size_t packing, const char *names, const char *text)
{
    const char *const script = scratch_text(
        "cd \"$0\" && set -f -- $1 && for f; do printf %%s \"$TEXT\" >\"$f\"; done && %s",
        PACKINGS[packing].command);
    static struct process_result result;
    process_result_fini(&result);
    result = process_run(STRINGS("sh", "-c", script, scratch_dir(), names),
                         STRINGS(scratch_text("TEXT=%s", text)), NO_INPUT);
    cr_assert_eq(result.status, 0, "%s", result.err.data);
    return buffer_bytes(&result.out);
}

static void fails_when_cut(struct bytes file, size_t from_size, size_t packing)
{
    for (size_t size = from_size; size < file.size; size++)
        check_error(read_file((struct bytes){file.data, size}, PLAIN), PACKINGS[packing].name,
                    "cut off");
}

Test(list_archive, each_packing_is_read_whole_or_not_at_all)
{
    for (size_t i = 0; i < COUNT_OF(PACKINGS); i++) {
        const struct bytes file = packed(i, "a", "first\r\nsecond\nthird");
        gives(file, PLAIN, "first|second|third|");
        fails_when_cut(file, 5, i);
    }
}

Test(list_archive, a_changed_byte_is_an_error_or_changes_no_item)
{
    for (size_t i = 0; i < COUNT_OF(PACKINGS); i++) {
        const struct bytes file = packed(i, "a", "first\nsecond\nthird\n");
        struct buffer copy = {0};
        for (size_t at = 10; at < file.size; at++) {
            copy.size = 0;
            buffer_append(&copy, file.data, file.size);
            copy.data[at] ^= 1;
            struct reading reading = read_file(buffer_bytes(&copy), PLAIN);
            cr_assert(reading.status != STATUS_OK ||
                          strcmp(reading.text.data, "first|second|third|") == 0,
                      "%s, byte %zu: %s", PACKINGS[i].command, at, reading.text.data);
            buffer_fini(&reading.text);
        }
        buffer_fini(&copy);
    }
}

Test(list_archive, joined_streams_are_all_read_and_other_bytes_after_them_are_an_error)
{
    for (size_t i = N_ARCHIVES; i < COUNT_OF(PACKINGS); i++) {
        const struct bytes part = packed(i, "a", "a\nb\n");
        struct buffer file = {0};
        buffer_append(&file, part.data, part.size);
        buffer_append(&file, part.data, part.size);
        gives(buffer_bytes(&file), PLAIN, "a|b|a|b|");
        fails_when_cut(buffer_bytes(&file), part.size + 1, i);
        buffer_printf(&file, "c\n");
        fails(buffer_bytes(&file), PLAIN, PACKINGS[i].name, "damaged");
        buffer_fini(&file);
    }
}

Test(list_archive, an_archive_must_hold_one_file_whose_name_chooses_the_format)
{
    for (size_t i = 0; i < N_ARCHIVES; i++) {
        gives(packed(i, "._é.json é.json .DS_Store", "[\"x\"]"), WITH(.name = "download"), "x|");
        gives(packed(i, "a", "[\"x\"]"), WITH(.name = "a.json.tar.gz"), "x|");
        fails(packed(i, "a b", "x\n"), PLAIN, "more than one", "(\"a\", \"b\")");
    }
    fails(packed(ZIP, "mimetype", "application/x"), PLAIN, ".ods workbook", "CSV");
}

Test(list_archive, gzip_is_read_whole_or_not_at_all)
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

Test(list_archive, long_lists_lose_nothing_between_reads)
{
    static const char *const endings[] = {"\n", "\r\n", "\r", "\n \n"};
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
