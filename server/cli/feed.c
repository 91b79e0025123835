#include "server/cli/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/cli/connect.h"
#include "server/cli/interrupt.h"
#include "server/cli/messages.h"
#include "server/util/log.h"

static bool is_stdin(const struct feed_options *options)
{
    return options->path != NULL && strcmp(options->path, "-") == 0;
}

bool feed_check(struct feed *feed)
{
    struct feed_options *const options = &feed->options;
    if (options->from != NULL) {
        options->list.name = "--from";
        return list_options_given(&options->list)
                   ? MISUSE("--from gives key names, so the flags for reading a list do not apply")
                   : locate_source(options->from, &feed->source);
    }
    if (options->match != NULL || options->strip != NULL)
        return MISUSE("--match and --strip go with --from");
    options->list.name = options->command != NULL ? "the command's output"
                         : is_stdin(options)      ? "standard input"
                                                  : options->path;
    options->list.keeps_blanks = options->command != NULL;
    struct error error;
    return list_options_check(&options->list, &error) || MISUSE("%s", error.text);
}

/* Returns an errno value. A plain sh would call `export | filter` or `first; second` a success
 * though one part died half way, and the filter would then deny the rest of its items. */
static int spawn_shell(const char *command, int stdout_fd, pid_t *pid)
{
    char *const script = strdup(command);
    posix_spawn_file_actions_t actions;
    int cause = script != NULL ? posix_spawn_file_actions_init(&actions) : ENOMEM;
    if (cause == 0) {
        char *const argv[] = {(char[]){"bash"}, (char[]){"-eo"}, (char[]){"pipefail"},
                              (char[]){"-c"},   script,          NULL};
        cause = posix_spawn_file_actions_adddup2(&actions, stdout_fd, STDOUT_FILENO);
        if (cause == 0)
            cause = posix_spawnp(pid, argv[0], &actions, NULL, argv, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    free(script);
    return cause;
}

/* These two return the descriptor to read, or -1. */
static int start_exporter(struct feed *feed)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        complain("cannot make a pipe: %s", strerror(errno));
        return -1;
    }
    /* A parent may have left the signal ignored, and then no exit status would come. */
    signal(SIGCHLD, SIG_DFL);
    const int cause = spawn_shell(feed->options.command, ends[1], &feed->exporter);
    close(ends[1]);
    if (cause != 0) {
        complain("cannot start bash, which --exec needs: %s", strerror(cause));
        close(ends[0]);
        return -1;
    }
    waits.child = feed->exporter;
    return ends[0];
}

static int open_file(struct feed *feed)
{
    const int fd = is_stdin(&feed->options) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                            : open(feed->options.path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd < 0 && !interrupted())
        complain("%s: %s", feed->options.list.name, strerror(errno));
    if (fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode))
        feed->size = (uint64_t)file.st_size;
    if (fd >= 0 && isatty(fd) && feed->label != NULL) {
        tell("Type the items, one a line, and end with Ctrl-D.");
        feed->label = NULL; /* A bar would draw over them. */
    }
    return fd;
}

bool feed_open(struct feed *feed)
{
    const struct feed_options *const options = &feed->options;
    if (options->from != NULL) {
        const struct redis_source_options scan = {options->match != NULL ? options->match : "*",
                                                  REPLY_TIMEOUT_MS, .reads_ahead = true};
        return redis_source_open(&feed->scan, &feed->source, scan) &&
               redis_source_next(&feed->scan, &feed->keys);
    }
    feed->fd = options->command != NULL ? start_exporter(feed) : open_file(feed);
    if (feed->fd < 0)
        return false;
    feed->reader = list_create(feed->fd, &options->list);
    if (feed->reader == NULL) {
        close(feed->fd);
        return COMPLAIN("%s", status_text(STATUS_NOMEM));
    }
    waits.input_fd = feed->fd;
    return !interrupted();
}

/* Returns its wait status. */
static int await_exporter(struct feed *feed)
{
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(feed->exporter, &status, 0));
    waits.child = feed->exporter = 0;
    return status;
}

static bool exporter_succeeded(struct feed *feed)
{
    const int status = await_exporter(feed);
    if (status == 0 || interrupted())
        return !interrupted();
    if (WIFSIGNALED(status))
        return COMPLAIN("the command was killed by signal %d (%s) after %s", WTERMSIG(status),
                        strsignal(WTERMSIG(status)), amount_of(feed->n_items, "item").text);
    return COMPLAIN("the command failed with exit status %d after %s", WEXITSTATUS(status),
                    amount_of(feed->n_items, "item").text);
}

void feed_close(struct feed *feed)
{
    redis_source_close(&feed->scan);
    waits.input_fd = -1;
    if (feed->reader != NULL)
        close(feed->fd);
    list_destroy(feed->reader);
    if (feed->exporter != 0) {
        kill(feed->exporter, SIGTERM);
        await_exporter(feed);
    }
}

static bool is_whole(struct feed *feed)
{
    if (feed->exporter != 0 && !exporter_succeeded(feed))
        return false;
    /* A failed export prints an empty line as readily as a good one. */
    const uint64_t n_blanks = feed->reader != NULL ? list_counts(feed->reader).blanks : 0;
    return feed->n_items > n_blanks || feed->options.allow_empty ||
           COMPLAIN("%s gave no items, which usually means a failed export; if there really are "
                    "none, say --allow-empty",
                    feed->options.list.name);
}

/* A key that exists throughout the scan comes at least once. */
static bool read_keys(struct feed *feed, struct bytes items[FILTER_BATCH], size_t *n_items)
{
    while (feed->keys != NULL && feed->n_taken == feed->keys->elements) {
        feed->n_taken = 0;
        if (!redis_source_next(&feed->scan, &feed->keys))
            return false;
    }
    *n_items = 0;
    if (feed->keys == NULL)
        return true;
    const char *const strip = feed->options.strip != NULL ? feed->options.strip : "";
    const size_t prefix_size = strlen(strip);
    *n_items = min_u64(feed->keys->elements - feed->n_taken, FILTER_BATCH);
    for (size_t i = 0; i < *n_items; i++) {
        const redisReply *const key = feed->keys->element[feed->n_taken++];
        if (strncmp(key->str, strip, prefix_size) != 0)
            return COMPLAIN("the key %s does not begin with %s, which --strip is to remove; "
                            "narrow --match",
                            printable((struct bytes){key->str, key->len}).text,
                            printable(bytes_of(strip)).text);
        items[i] = (struct bytes){key->str + prefix_size, key->len - prefix_size};
    }
    return true;
}

static bool read_items(struct feed *feed, struct bytes items[FILTER_BATCH], size_t *n_items)
{
    if (feed->reader == NULL)
        return read_keys(feed, items, n_items);
    struct error error;
    return may_go_on(list_next(feed->reader, items, n_items, &error), &error);
}

bool feed_next(struct feed *feed, struct bytes items[FILTER_BATCH], size_t *n_items)
{
    if (!read_items(feed, items, n_items))
        return false;
    feed->n_items += *n_items;
    if (feed->label != NULL)
        progress_show(feed->label, feed->size > 0 ? list_counts(feed->reader).bytes : 0, feed->size,
                      feed->n_items, "item");
    feed->has_ended = *n_items == 0;
    return !feed->has_ended || is_whole(feed);
}

struct feed_summary feed_summary(const struct feed *feed)
{
    struct feed_summary summary;
    if (feed->reader == NULL) {
        snprintf(summary.text, sizeof summary.text, "Read %s",
                 amount_of(feed->n_items, "key").text);
        return summary;
    }
    const struct list_counts counts = list_counts(feed->reader);
    const uint64_t n_extra = counts.spellings + counts.blanks;
    snprintf(summary.text, sizeof summary.text, "Read %s, skipped %s%s%s",
             amount_of(counts.lines, "line").text, amount_of(counts.skipped, NULL).text,
             n_extra > 0 ? ", kept " : "",
             n_extra > 0 ? amount_of(n_extra, "extra spelling").text : "");
    return summary;
}
