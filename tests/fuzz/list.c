/* The input's first two bytes choose the options, and the rest is the list. */
#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/lists/list.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct list_options options_of(uint8_t choice, uint8_t format)
{
    static const char *const columns[] = {NULL, "1", "2", "id"};
    static const char *const encodings[] = {NULL, "UTF-16", "CP1258", NULL};
    static const char *const formats[] = {NULL,  NULL,   "lines", "csv",
                                          "tsv", "copy", "hosts", "json"};
    return (struct list_options){.name = choice & 0x40 ? "list.csv"
                                         : format & 8  ? "list.tsv"
                                                       : "list",
                                 .format = formats[format & 7],
                                 .keeps_blanks = format & 0x10,
                                 .are_queries = format & 0x20,
                                 .column = columns[choice & 3],
                                 .encoding = encodings[choice >> 2 & 3],
                                 .raw = (choice >> 2 & 3) == 3,
                                 .header = choice & 0x10,
                                 .comment = choice & 0x20 ? "#" : NULL,
                                 .delimiter = choice & 0x80 ? "tab" : NULL};
}

static void check_item(const struct list_options *options, struct bytes item)
{
    assert(item.size <= LIST_MAX_LINE);
    if (options->are_queries && !options->raw)
        assert(item.size > 0 && item.data[0] != ' ' && item.data[item.size - 1] != ' ');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    const struct list_options options = options_of(data[0], data[1]);
    const int fd = memfd_create("list", 0);
    struct list_reader *const reader = list_create(fd, &options);
    if (reader == NULL || pwrite(fd, data + 2, size - 2, 0) != (ssize_t)size - 2)
        abort();

    struct bytes items[FILTER_BATCH];
    size_t n_items;
    uint64_t n_given = 0;
    struct error error = {0};
    while (list_next(reader, items, &n_items, &error) && n_items > 0) {
        n_given += n_items;
        for (size_t i = 0; i < n_items; i++)
            check_item(&options, items[i]);
    }

    const struct list_counts counts = list_counts(reader);
    if (error.status == STATUS_OK) {
        assert(counts.bytes == size - 2);
        assert(counts.items + counts.spellings + counts.blanks == n_given);
    } else {
        assert(error.text[0] != '\0' && strpbrk(error.text, "\r\n") == NULL);
    }
    list_destroy(reader);
    close(fd);
    return 0;
}
