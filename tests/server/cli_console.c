#include "tests/server/cli_console.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/support/redis.h"

enum { MAX_STEPS = 200 };
#define STEP_END "\036"

struct step {
    struct bytes command, output;
};

static const char *next_line(const char *at)
{
    at += strcspn(at, "\n");
    return at + (*at == '\n');
}

static bool begins(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static size_t split(const char *at, struct step steps[MAX_STEPS])
{
    size_t n_steps = 0;
    for (; *at != '\0' && n_steps < MAX_STEPS; n_steps++) {
        cr_assert(begins(at, "$ "), "expected a command: %.80s", at);
        const char *const command = at;
        do
            at = next_line(at);
        while (*at != '\0' && (at[-2] == '\\' || begins(at, "> ")));
        const char *const output = at;
        while (*at != '\0' && !begins(at, "$ "))
            at = next_line(at);
        steps[n_steps] =
            (struct step){{command, (size_t)(output - command)}, {output, (size_t)(at - output)}};
    }
    cr_assert(n_steps > 0 && *at == '\0', "no commands, or too many");
    return n_steps;
}

/* Appends the text with our ports for the well-known ones, except inside longer numbers. */
static void append_with_ports(struct buffer *out, struct bytes text, uint16_t port,
                              uint16_t redis_port)
{
    for (size_t i = 0; i < text.size;) {
        const struct bytes word = {
            text.data + i, min_u64(max_u64(strspn(text.data + i, "0123456789"), 1), text.size - i)};
        if (bytes_is(word, "6390") || bytes_is(word, "6379"))
            buffer_printf(out, "%u", bytes_is(word, "6390") ? port : redis_port);
        else
            buffer_printf(out, "%.*s", (int)word.size, word.data);
        i += word.size;
    }
}

/* redis-cli shows replies as on a terminal unless the command redirects them. */
static void write_prelude(struct buffer *script, const struct test_server *server)
{
    char *const program = realpath(built("tamis"), NULL);
    cr_assert_not_null(program);
    buffer_printf(
        script,
        "exec 2>&1; cd '%s' && mkdir -p bin && ln -sf '%s' bin && cd \"$(mktemp -dp .)\" || exit\n"
        "export PATH='%s/bin':$PATH LC_ALL=C.UTF-8 TAMIS_PORT=%u TMPDIR=$PWD\n"
        "export SCREEN=/proc/$$/fd/1\n",
        scratch_dir(), program, scratch_dir(), server->port);
    buffer_printf(script,
                  "redis-cli() {\n"
                  "    local style=--raw; [ /dev/stdout -ef $SCREEN ] && style=--no-raw\n"
                  "    command redis-cli $style -p %u \"$@\"\n"
                  "}\n"
                  "eventually() {\n"
                  "    local end=$((SECONDS + 30))\n"
                  "    until \"$@\" &>/dev/null; do\n"
                  "        ((SECONDS < end)) || { echo \"never: $*\"; return 1; }; sleep 0.01\n"
                  "    done\n"
                  "}\n"
                  "end_step() { local status=$?; printf '" STEP_END "'; return $status; }\n"
                  "export -f redis-cli eventually\n",
                  server->port);
    free(program);
}

static void write_step(struct buffer *script, struct bytes command, uint16_t port,
                       uint16_t redis_port)
{
    for (const char *line = command.data; line < command.data + command.size;) {
        if (begins(line, "$ ") || begins(line, "> "))
            line += 2;
        const char *const end = next_line(line);
        append_with_ports(script, (struct bytes){line, (size_t)(end - line)}, port, redis_port);
        line = end;
    }
    buffer_printf(script, "\nend_step\n");
}

void console_play(const struct test_server *server, const char *title, const char *transcript)
{
    struct step steps[MAX_STEPS];
    const size_t n_steps = split(transcript, steps);
    struct redis redis = strstr(transcript, "6379") != NULL ? redis_start(NULL) : (struct redis){0};

    struct buffer text = {0};
    write_prelude(&text, server);
    for (size_t i = 0; i < n_steps; i++)
        write_step(&text, steps[i].command, server->port, redis.port);
    const char *const script = scratch_write("session.sh", buffer_bytes(&text));
    struct process_result result = process_run(STRINGS("bash", script), NULL, NO_INPUT);
    if (redis.pid != 0)
        redis_stop(&redis);

    char *rest = result.out.data;
    for (size_t i = 0; i < n_steps; i++) {
        const char *const output = rest != NULL ? strsep(&rest, STEP_END) : "";
        text.size = 0;
        buffer_printf(&text, "%s", "");
        append_with_ports(&text, steps[i].output, server->port, redis.port);
        cr_assert(rest != NULL && text_matches(output, text.data),
                  "%s:\n%.*s--- wanted\n%s--- got\n%.2000s", title, (int)steps[i].command.size,
                  steps[i].command.data, text.data, output);
    }
    buffer_fini(&text);
    process_result_fini(&result);
}
