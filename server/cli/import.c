#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/filter_file.h"
#include "server/cli/chunks.h"
#include "server/cli/connect.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/subcommand.h"
#include "server/loads/chunk.h"
#include "server/util/files.h"
#include "server/util/log.h"

struct import {
    const char *path;
    int fd;
    struct chunk_header header;
    char *chunk; /* CHUNK_SIZE bytes. */
    struct error error;
};

/* Reads only as much as the dump's header needs: the server verifies the rest. */
static bool open_file(struct import *import)
{
    struct stat file;
    import->fd = open(import->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (import->fd < 0 || fstat(import->fd, &file) != 0)
        return COMPLAIN("%s: %s", import->path, strerror(errno));
    if (!S_ISREG(file.st_mode))
        return COMPLAIN("%s: not a regular file", import->path);

    char start[FILTER_FILE_HEADER_SIZE];
    const size_t size = min_u64((uint64_t)file.st_size, sizeof start);
    const struct filter_ops *ops = NULL;
    enum status status = file_read_at(import->fd, start, size, 0);
    if (status == STATUS_OK)
        status = filter_file_identify((struct bytes){start, size}, &ops);
    if (status != STATUS_OK)
        return COMPLAIN("%s: %s", import->path, status_text(status));
    import->header = (struct chunk_header){ops->family, (uint64_t)file.st_size};
    import->chunk = malloc(CHUNK_SIZE);
    return import->chunk != NULL || COMPLAIN("not enough memory");
}

static bool send_file(struct import *import, struct remote_key to)
{
    struct error *const error = &import->error;
    struct chunk_cutter cutter = {import->header, import->fd, 0, import->chunk};
    do {
        progress_show("importing", cutter.n_cut, import->header.file_size, cutter.n_cut, "bytes");
        const enum status status = chunks_cut(&cutter);
        if (status != STATUS_OK) {
            const char *const cause = status_text(status);
            /* An empty chunk is refused, which ends the load. Failing that, the load lapses. */
            const bool ended =
                !chunks_send(to, 0, bytes_of(""), error) && error->status == STATUS_DECLINED;
            return FAIL(error, "%s%s", cause, ended ? "" : "; DEL the key before trying again");
        }
        if (!chunks_send(to, cutter.iterator, cutter.data, error))
            return false;
    } while (!cutter.is_done);
    return true;
}

static bool create_key(struct import *import, struct client *client, struct bytes key)
{
    if (send_file(import, (struct remote_key){client, key}))
        return true;
    if (strcmp(client_refusal(client), "ERR item exists") == 0)
        error_set(&import->error, STATUS_DECLINED, "the key exists; --replace would replace it");
    return false;
}

static bool replace_key(struct import *import, struct client *client, struct bytes key)
{
    const struct staging_key staging = staging_key_for(key);
    if (!staging_discard(client, &staging, &import->error) ||
        !send_file(import, (struct remote_key){client, bytes_of(staging.text)}))
        return false;
    if (client_call(client, REDIS_REPLY_STATUS, NULL, &import->error, "RENAME %s %b", staging.text,
                    key.data, key.size))
        return true;
    if (!staging_discard(client, &staging, &(struct error){0}))
        complain("the key %s may be left over", staging.text);
    return false;
}

static int import_filter(int argc, char **argv)
{
    const char *url_flag = NULL;
    bool replace = false;
    const struct flag flags[] = {{"url", .text = &url_flag}, {"replace", .on = &replace}, {NULL}};
    struct operands operands;
    struct url url;
    if (!flags_parse(argc, argv, flags, (const char *const[]){"KEY", "FILE", NULL}, &operands) ||
        !locate_server(url_flag, &url))
        return EXIT_USAGE;

    const struct bytes key = bytes_of(operands.values[0]);
    struct import import = {.path = operands.values[1]};
    struct client *const client = open_file(&import) ? connect_to(&url, CHUNK_TIMEOUT_MS) : NULL;
    const bool done = client != NULL && (replace ? replace_key : create_key)(&import, client, key);
    if (done)
        tell("Imported %s as %s (%s).", import.path, printable(key).text,
             amount_of_bytes(import.header.file_size).text);
    else if (client != NULL)
        complain("cannot import %s as %s: %s", import.path, printable(key).text, import.error.text);
    client_destroy(client);
    free(import.chunk);
    if (import.fd >= 0)
        close(import.fd);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand import_subcommand = {
    "import", "Send a filter file to the server",
    "Usage: tamis import KEY FILE.tamis [--replace] [--url URL]\n"
    "\n"
    "Sends a file from `tamis export` or `tamis build`, of any size. The filter appears\n"
    "whole, once the server has verified it, or not at all. It has no expiry.\n"
    "\n"
    "  --replace         Swap it for whatever the key holds, which answers until "
    "then\n" URL_FLAG_HELP "\n"
    "Examples:\n"
    "  tamis import users users.tamis\n"
    "  tamis import blocklist tonight.tamis --replace\n",
    import_filter};
