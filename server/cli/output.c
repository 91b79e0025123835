#include "server/cli/output.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/cli/messages.h"
#include "server/util/files.h"
#include "server/util/numbers.h"

static const char *_Atomic unfinished; /* The temporary file, for the signal handler. */

static void remove_and_die(int number)
{
    const char *const path = unfinished;
    if (path != NULL)
        unlink(path);
    signal(number, SIG_DFL);
    raise(number);
}

static void watch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (signal(numbers[i], remove_and_die) == SIG_IGN)
            signal(numbers[i], SIG_IGN); /* As under nohup. */
    }
    signal(SIGXFSZ, SIG_IGN); /* A limit on file size is then an error like any other. */
}

static bool fail(const struct output *output, enum status status)
{
    return COMPLAIN("cannot write %s: %s", output->name, status_text(status));
}

static enum status write_output(struct sink *sink, const void *data, size_t size)
{
    struct output *const output = CONTAINER_OF(sink, struct output, sink);
    output->size += size;
    struct file_sink file = file_sink_of(output->file);
    const enum status status = file.sink.write(&file.sink, data, size);
    if (status != STATUS_OK)
        fail(output, status);
    return status;
}

/* `old` is NULL unless a file is being replaced, whose permissions then carry over. */
static bool open_temporary(struct output *output, const struct stat *old)
{
    output->target = old != NULL ? realpath(output->name, NULL) : strdup(output->name);
    char *path;
    if (output->target == NULL ||
        asprintf(&path, "%s.%08" PRIx32 ".tmp", output->target, (uint32_t)random_u64()) < 0)
        return false;
    unfinished = output->temporary = path;
    watch_signals();
    output->file = fopen(path, "wxe");
    return output->file != NULL &&
           (old == NULL || fchmod(fileno(output->file), old->st_mode & ACCESSPERMS) == 0);
}

bool output_open(struct output *output, const char *name)
{
    *output = (struct output){.sink = {write_output}, .name = name};
    struct stat old;
    if (strcmp(name, "-") == 0) {
        if (isatty(STDOUT_FILENO))
            return COMPLAIN("the output is not text: redirect standard output, or name a file");
        output->name = "standard output";
        output->file = stdout;
        return true;
    }
    bool is_open = false;
    if (stat(name, &old) != 0)
        is_open = errno == ENOENT && name[0] != '\0' && open_temporary(output, NULL);
    else
        is_open = S_ISREG(old.st_mode) ? open_temporary(output, &old)
                                       : (output->file = fopen(name, "we")) != NULL;
    return is_open || fail(output, status_of_errno(errno));
}

bool output_commit(struct output *output)
{
    if (fflush(output->file) != 0)
        return fail(output, status_of_errno(errno));
    if (output->temporary == NULL)
        return true;
    if (fsync(fileno(output->file)) != 0 || rename(output->temporary, output->target) != 0)
        return fail(output, status_of_errno(errno));
    unfinished = NULL;
    const enum status status = directory_sync(dirname(output->target));
    return status == STATUS_OK || fail(output, status);
}

void output_close(struct output *output)
{
    if (output->file == stdout)
        clearerr(stdout); /* Any failure has been reported. */
    else if (output->file != NULL)
        fclose(output->file);
    if (unfinished != NULL)
        unlink(unfinished);
    unfinished = NULL;
    free(output->temporary);
    free(output->target);
}
