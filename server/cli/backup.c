#include <stdlib.h>
#include <sys/stat.h>

#include "lib/codec.h"
#include "server/cli/chunks.h"
#include "server/cli/connect.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/output.h"
#include "server/cli/subcommand.h"
#include "server/loads/backup.h"

/* The backup's bytes, fetched a chunk at a time. */
struct download {
    struct source source;
    struct chunk_reader reader;
    struct bytes unread; /* Of the present chunk. */
};

/* Complains if it fails, with STATUS_IO as the output does. */
static enum status fetch_chunk(struct download *download)
{
    struct chunk_reader *const reader = &download->reader;
    struct error error;
    if (!went_well(chunks_next(reader, &error), &error))
        return STATUS_IO;
    download->unread = reader->data;
    progress_show("backing up", reader->received, reader->size, reader->received, "bytes");
    return STATUS_OK;
}

static enum status read_download(struct source *source, void *data, size_t size)
{
    struct download *const download = CONTAINER_OF(source, struct download, source);
    struct bytes *const unread = &download->unread;
    for (size_t done = 0; done < size;) {
        const enum status status = unread->size > 0 ? STATUS_OK : fetch_chunk(download);
        if (status != STATUS_OK || unread->size == 0)
            return status != STATUS_OK ? status : STATUS_TRUNCATED;
        const size_t n = min_u64(size - done, unread->size);
        memcpy((char *)data + done, unread->data, n);
        *unread = (struct bytes){unread->data + n, unread->size - n};
        done += n;
    }
    return STATUS_OK;
}

/* Verifies the bytes on their way to the output, in the memory of one chunk. */
static bool fetch(struct download *download, struct output *output, struct backup_heading *heading)
{
    enum status status = fetch_chunk(download); /* The header, which gives the size. */
    download->source.remaining = download->reader.size;
    if (status == STATUS_OK)
        status = fetch_chunk(download);
    struct memory_source start = memory_source_of(download->unread);
    if (status == STATUS_OK)
        status = backup_read_heading(&start.source, heading);
    if (status == STATUS_OK)
        status = checksummed_verify(&download->source, &output->sink);
    if (status != STATUS_OK && !status_is_io(status))
        complain("cannot use what the server sent: %s", status_text(status));
    return status == STATUS_OK;
}

/* Asking for the end makes the server remove its copy, which would otherwise have to lapse. */
static void end_download(struct chunk_reader *reader)
{
    if (reader->iterator == 0)
        return;
    reader->iterator += divide_up(reader->size, CHUNK_SIZE) - chunk_number(reader->iterator);
    const bool ended = chunks_next(reader, &(struct error){0});
    (void)ended;
}

static int back_up(int argc, char **argv)
{
    const char *url_flag = NULL;
    const char *path = NULL;
    const struct flag flags[] = {
        {"output", .text = &path, .letter = 'o'}, {"url", .text = &url_flag}, {NULL}};
    struct url url;
    if (!flags_parse(argc, argv, flags, (const char *const[]){NULL}, &(struct operands){0}) ||
        !(path != NULL || MISUSE("say where the backup goes, with -o FILE")) ||
        !locate_server(url_flag, &url))
        return EXIT_USAGE;

    struct download download = {
        {read_download}, {.from.client = connect_to(&url, CHUNK_TIMEOUT_MS), .is_backup = true}};
    if (download.reader.from.client == NULL)
        return EXIT_FAILURE;
    umask(S_IRWXG | S_IRWXO); /* A new backup is as private as the server's own files. */
    struct output output;
    struct backup_heading heading = {0};
    const bool done =
        output_open(&output, path) && fetch(&download, &output, &heading) && output_commit(&output);
    if (done)
        tell("Backed up %s to %s (%s).", amount_of(heading.n_filters, "filter").text, output.name,
             amount_of_bytes(output.size).text);
    output_close(&output);
    end_download(&download.reader);
    chunks_end(&download.reader);
    client_destroy(download.reader.from.client);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand backup_subcommand = {
    "backup", "Save all of a server's filters in one file",
    "Usage: tamis backup -o FILE [--url URL]\n"
    "\n"
    "Saves every filter, with its expiry and its kept hashes, while the server goes on\n"
    "working. The backup holds every write that was acknowledged before it began, by\n"
    "any node of a fleet. The file appears whole or not at all: after a failure, an\n"
    "earlier file of that name is as it was. `tamis restore` brings a backup back.\n"
    "\n"
    "  -o, --output FILE Where the backup goes; - is standard output\n" URL_FLAG_HELP "\n"
    "Examples:\n"
    "  tamis backup -o /backup/tamis.backup\n"
    "  docker exec CONTAINER tamis backup -o - > tamis.backup\n",
    back_up};
