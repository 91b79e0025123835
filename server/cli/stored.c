#include "server/cli/stored.h"

#include <errno.h>
#include <sys/stat.h>

#include "lib/filter_file.h"
#include "server/cli/messages.h"

static struct filter *decode(const char *path, struct source *source)
{
    struct filter *filter = NULL;
    const enum status status = filter_file_read(source, NULL, &filter);
    if (status == STATUS_OK && source->remaining == 0)
        return filter;
    if (status == STATUS_OK)
        complain("%s: the filter is followed by %s of something else", path,
                 amount_of_bytes(source->remaining).text);
    else if (status == STATUS_FOREIGN)
        complain("%s: not a filter file as `tamis build` and `tamis export` write them, or one "
                 "that was since compressed or converted as text",
                 path);
    else
        complain("%s: %s", path, status_text(status));
    filter_release(filter);
    return NULL;
}

struct filter *stored_filter_read(const char *path)
{
    struct stat about;
    /* Only a known length lets the decoder refuse a size that is a lie. */
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode)) {
        complain("%s: not a regular file", path);
        return NULL;
    }
    FILE *const file = fopen(path, "re");
    struct filter *filter = NULL;
    if (file != NULL && fstat(fileno(file), &about) == 0) {
        struct file_source source = file_source_of(file, (uint64_t)about.st_size);
        filter = decode(path, &source.source);
    } else {
        complain("%s: %s", path, strerror(errno));
    }
    if (file != NULL)
        fclose(file);
    return filter;
}
