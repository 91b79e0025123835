/* Reads a list from memory, and compares the items or the error. */
#ifndef TESTS_SERVER_LIST_SUPPORT_H
#define TESTS_SERVER_LIST_SUPPORT_H

#include "lib/buffer.h"
#include "server/lists/list.h"

#define TEXT(literal) ((struct bytes){(literal), sizeof(literal) - 1})
#define BOM "\xef\xbb\xbf"
#define PLAIN ((struct list_options){0})
#define WITH(...) ((struct list_options){__VA_ARGS__})

struct reading {
    enum status status;
    struct buffer text; /* Each item followed by a bar, or else the error. */
    struct list_counts counts;
};

struct reading read_all(int fd, struct list_options options); /* Closes the descriptor. */
struct reading read_file(struct bytes contents, struct list_options options);

/* Each read gives one byte, so that every line ending and character is split. */
struct reading read_dripped(struct bytes contents, struct list_options options);

/* Both use the reading up. */
void check_items(struct reading reading, struct bytes expected);
void check_error(struct reading reading, const char *place, const char *remedy);

/* Both read the contents as a file, and again dripped. */
void gives(struct bytes contents, struct list_options options, const char *items);
void fails(struct bytes contents, struct list_options options, const char *place,
           const char *remedy);

#endif
