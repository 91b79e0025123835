#include "tests/support/wire.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/util/files.h"

struct wire wire_open(const struct test_server *server)
{
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct sockaddr_in address = {AF_INET, htons(server->port), {htonl(INADDR_LOOPBACK)}};
    if (connect(fd, (const struct sockaddr *)&address, sizeof address) != 0)
        cr_assert_fail("cannot connect to port %u", server->port);
    return (struct wire){.fd = fd, .replies = fdopen(fd, "r")};
}

void wire_close(struct wire *wire)
{
    fclose(wire->replies);
    buffer_fini(&wire->shown);
}

bool wire_send(struct wire *wire, struct bytes data)
{
    return file_write_all(wire->fd, data.data, data.size) == STATUS_OK;
}

static void show_bulk(struct wire *wire, long size)
{
    buffer_append(&wire->shown, "\"", 1);
    for (long i = 0; i < size; i++) {
        const int c = fgetc(wire->replies);
        if (c >= ' ' && c <= '~')
            buffer_append(&wire->shown, &(char){(char)c}, 1);
        else
            buffer_printf(&wire->shown, "\\x%02x", c);
    }
    buffer_append(&wire->shown, "\"", 1);
    const int carriage_return = fgetc(wire->replies);
    if (carriage_return != '\r' || fgetc(wire->replies) != '\n')
        cr_assert_fail("a bulk string is not as long as it says");
}

/* NOLINTNEXTLINE(misc-no-recursion): replies nest, as deep as the server makes them. */
static void show_reply(struct wire *wire)
{
    struct buffer *const out = &wire->shown;
    char line[1024];
    if (fgets(line, sizeof line, wire->replies) == NULL) {
        buffer_printf(out, "closed");
        return;
    }
    const size_t size = strcspn(line, "\r\n");
    if (size == 0 || strcmp(line + size, "\r\n") != 0 || strchr("+-:,#_$=*~%>", line[0]) == NULL)
        cr_assert_fail("not RESP: %s", line);
    line[size] = '\0';

    const long count = strtol(line + 1, NULL, 10);
    if (line[0] == '_' || strcmp(line, "$-1") == 0) {
        buffer_printf(out, "nil");
    } else if (line[0] == '$' || line[0] == '=') {
        show_bulk(wire, count);
    } else if (line[0] == '#') {
        buffer_printf(out, line[1] == 't' ? "true" : "false");
    } else if (strchr("*~%>", line[0]) == NULL) {
        buffer_append(out, line + (line[0] == ':' || line[0] == ','),
                      size - (line[0] == ':' || line[0] == ','));
    } else {
        const bool is_map = line[0] == '%';
        buffer_append(out, ">", line[0] == '>');
        buffer_append(out, is_map ? "{" : "[", 1);
        for (long i = 0; i < count * (1 + is_map); i++) {
            buffer_append(out, is_map && i % 2 == 1 ? ": " : ", ", i > 0 ? 2 : 0);
            show_reply(wire);
        }
        buffer_append(out, is_map ? "}" : "]", 1);
    }
}

const char *wire_read(struct wire *wire)
{
    wire->shown.size = 0;
    show_reply(wire);
    buffer_append(&wire->shown, "", 1);
    return wire->shown.data;
}

const char *wire_ask(struct wire *wire, const char *text)
{
    struct buffer line = {0};
    buffer_printf(&line, "%s\r\n", text);
    wire_send(wire, buffer_bytes(&line));
    buffer_fini(&line);
    return wire_read(wire);
}

const char *wire_pipeline(struct wire *wire, const char *lines)
{
    const char *const text = scratch_text("%s\nECHO end-of-pipeline\n", lines);
    wire_send(wire, bytes_of(text));
    const char *all = "";
    while (strcmp(wire_read(wire), "\"end-of-pipeline\"") != 0) {
        all = scratch_text("%s%s%s", all, all[0] != '\0' ? "; " : "", wire->shown.data);
        if (strcmp(wire->shown.data, "closed") == 0)
            break;
    }
    return all;
}
