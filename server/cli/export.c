#include <stdlib.h>

#include "server/cli/chunks.h"
#include "server/cli/connect.h"
#include "server/cli/flags.h"
#include "server/cli/messages.h"
#include "server/cli/output.h"
#include "server/cli/subcommand.h"
#include "server/util/log.h"

/* What follows a dump's header is the filter file. */
static bool fetch(struct chunk_reader *reader, struct output *output)
{
    const struct printable key = printable(reader->from.key);
    do {
        struct error error;
        if (!chunks_next(reader, &error))
            return COMPLAIN("cannot export %s: %s", key.text, error.text);
        if (reader->n_chunks > 1 &&
            output->sink.write(&output->sink, reader->data.data, reader->data.size) != STATUS_OK)
            return false;
        progress_show("exporting", reader->received, reader->size, reader->received, "bytes");
    } while (reader->iterator != 0);
    return (reader->size > 0 && reader->received == reader->size) ||
           COMPLAIN("cannot export %s: the dump is not of the size that it announced", key.text);
}

static int export_filter(int argc, char **argv)
{
    const char *url_flag = NULL;
    const char *path = NULL;
    const struct flag flags[] = {
        {"url", .text = &url_flag},
        {"output", .text = &path, .letter = 'o'},
        {NULL},
    };
    struct operands operands;
    struct url url;
    if (!flags_parse(argc, argv, flags, (const char *const[]){"KEY", NULL}, &operands) ||
        !(path != NULL || MISUSE("say where the file goes, with -o OUT.tamis")) ||
        !locate_server(url_flag, &url))
        return EXIT_USAGE;

    struct client *const client = connect_to(&url, CHUNK_TIMEOUT_MS);
    if (client == NULL)
        return EXIT_FAILURE;
    struct chunk_reader reader = {.from = {client, bytes_of(operands.values[0])}};
    struct output output;
    const bool done =
        output_open(&output, path) && fetch(&reader, &output) && output_commit(&output);
    if (done)
        tell("Exported %s to %s (%s).", printable(reader.from.key).text, path,
             amount_of_bytes(reader.size).text);
    output_close(&output);
    chunks_end(&reader);
    client_destroy(client);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct subcommand export_subcommand = {
    "export", "Save a filter from the server as a file",
    "Usage: tamis export KEY -o OUT.tamis [--url URL]\n"
    "\n"
    "Writes a filter of any type and size to a filter file, with every write that this\n"
    "server acknowledged before the export began. The file appears whole or not at all.\n"
    "The key's expiry is not part of it.\n"
    "\n"
    "  -o, --output FILE Where the file goes; - is standard output\n" URL_FLAG_HELP "\n"
    "Examples:\n"
    "  tamis export users -o users.tamis\n"
    "  tamis export users -o - | gzip > users.tamis.gz\n",
    export_filter};
