#include "tests/support/scratch.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { OPEN_DIRECTORIES = 16 };

struct text {
    struct text *next;
    struct buffer buffer;
};

static struct text *_Atomic texts; /* Never freed, and always reachable. */
static const char *directory;

const char *scratch_text(const char *format, ...)
{
    struct text *const text = calloc(1, sizeof *text);
    if (text == NULL)
        abort();
    text->next = atomic_exchange(&texts, text);

    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text->buffer, format, arguments);
    va_end(arguments);
    cr_assert_not(text->buffer.failed);
    return text->buffer.data;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_directory(void)
{
    nftw(directory, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
}

static void make_directory(void)
{
    /* Not under TMPDIR, whose path may leave no room for a Unix socket's name. */
    static char name[] = "/tmp/tamis-test-XXXXXX";
    directory = mkdtemp(name);
    cr_assert_not_null(directory, "cannot make %s: %s", name, strerror(errno));
    cr_assert_eq(atexit(remove_directory), 0);
}

const char *scratch_dir(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_directory);
    return directory;
}

const char *scratch_path(const char *name)
{
    return scratch_text("%s/%s", scratch_dir(), name);
}

const char *scratch_write(const char *name, struct bytes contents)
{
    const char *const path = scratch_path(name);
    FILE *const file = fopen(path, "wbe");
    cr_assert_not_null(file, "cannot create %s: %s", path, strerror(errno));
    const bool written = contents.size == 0 || fwrite(contents.data, contents.size, 1, file) == 1;
    cr_assert(fclose(file) == 0 && written, "cannot write %s: %s", path, strerror(errno));
    return path;
}

struct buffer file_contents(const char *path)
{
    FILE *const file = fopen(path, "rbe");
    cr_assert_not_null(file, "cannot open %s: %s", path, strerror(errno));

    struct buffer contents = {0};
    while (buffer_reserve(&contents, 64 * KIB)) {
        const size_t size = fread(contents.data + contents.size, 1, 64 * KIB, file);
        contents.size += size;
        if (size == 0) {
            contents.data[contents.size] = '\0';
            break;
        }
    }
    const bool failed = contents.failed || ferror(file);
    fclose(file);
    cr_assert_not(failed, "cannot read %s", path);
    return contents;
}
