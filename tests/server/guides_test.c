/* The ```console blocks of the manual are sessions that must go as written: see cli_console.h. */
#include "tests/server/cli_console.h"
#include "tests/support/suite.h"

SUITE(guides);

/* Each has a fresh server and an empty directory, which its blocks share. */
static const char *const docs[] = {
    "README.md",          "docs/choosing.md", "docs/cli.md",
    "docs/durability.md", "docs/precheck.md", "docs/scripts.md",
};

static struct buffer console_blocks(const char *path)
{
    static const char opening[] = "\n```console\n";
    struct buffer doc = file_contents(path);
    struct buffer blocks = {0};
    for (const char *at = doc.data; (at = strstr(at, opening)) != NULL;) {
        at += strlen(opening);
        const char *const end = strstr(at, "\n```");
        cr_assert_not_null(end, "%s: a block is never closed", path);
        buffer_printf(&blocks, "%.*s\n", (int)(end - at), at);
        at = end;
    }
    cr_assert_gt(blocks.size, 0, "%s has no console block", path);
    buffer_fini(&doc);
    return blocks;
}

/* The page's `filter KEY loaded` line, or "". tests/postgres/ runs the line that follows a table.
 */
static const char *declaration_in(const char *path)
{
    static const char opening[] = "```conf\nfilter ";
    struct buffer doc = file_contents(path);
    const char *found = "";
    for (const char *at = doc.data; (at = strstr(at, opening)) != NULL;) {
        at += strlen(opening);
        const char *const line = scratch_text("%.*s", (int)strcspn(at, "\n"), at);
        found = strstr(line, " follow ") == NULL ? line : found;
    }
    buffer_fini(&doc);
    return found;
}

Test(guides, every_example_goes_as_written)
{
    for (size_t i = 0; i < COUNT_OF(docs); i++) {
        struct test_server server = server_start(STRINGS("--filter", declaration_in(docs[i])));
        struct buffer transcript = console_blocks(docs[i]);
        console_play(&server, docs[i], transcript.data);
        buffer_fini(&transcript);
        server_stop(&server);
    }
}
