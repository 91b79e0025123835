#include "server/util/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "server/util/clock.h"
#include "server/util/log_queue.h"

enum { MAX_MESSAGE_SIZE = 1024 };

const char *const log_level_names[] = {"debug", "verbose", "notice", "warning", "error", NULL};
const char *const log_format_names[] = {"text", "json", NULL};

/* Process-wide, as stderr is. */
static _Atomic enum log_level lowest_level = LOG_NOTICE;
static _Atomic enum log_format line_format = LOG_TEXT;

void log_configure(enum log_level level, enum log_format format)
{
    lowest_level = level;
    line_format = format;
}

/* Writes at most four characters, and returns how many. */
static size_t escape(char *out, char c)
{
    const unsigned char byte = (unsigned char)c;
    if (byte >= ' ' && byte <= '~') {
        out[0] = c;
        return 1;
    }
    out[0] = '\\';
    out[1] = 'x';
    out[2] = "0123456789abcdef"[byte >> 4];
    out[3] = "0123456789abcdef"[byte & 15];
    return 4;
}

struct printable printable(struct bytes bytes)
{
    struct printable out = {"\""};
    size_t size = 1;
    size_t i = 0;
    for (; i < bytes.size && size < sizeof out.text - sizeof "\\xff\"..."; i++) {
        if (bytes.data[i] == '"' || bytes.data[i] == '\\')
            out.text[size++] = '\\';
        size += escape(out.text + size, bytes.data[i]);
    }
    snprintf(out.text + size, sizeof out.text - size, i < bytes.size ? "\"..." : "\"");
    return out;
}

/* `message` is shorter than MAX_MESSAGE_SIZE. */
static void write_line(enum log_level level, const char *message)
{
    const bool json = line_format == LOG_JSON;
    char escaped[5 * MAX_MESSAGE_SIZE];
    size_t size = 0;
    for (const char *at = message; *at != '\0'; at++) {
        char piece[4];
        const size_t piece_size = escape(piece, *at);
        if (json && (piece[0] == '"' || piece[0] == '\\'))
            escaped[size++] = '\\';
        memcpy(escaped + size, piece, piece_size);
        size += piece_size;
    }
    escaped[size] = '\0';

    const uint64_t now_ms = clock_wall_ms();
    const time_t seconds = (time_t)(now_ms / 1000);
    struct tm utc;
    char time[32];
    strftime(time, sizeof time, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    char line[sizeof escaped + 128];
    snprintf(line, sizeof line,
             json ? "{\"time\":\"%s.%03uZ\",\"level\":\"%s\",\"message\":\"%s\"}\n"
                  : "%s.%03uZ %s: %s\n",
             time, (unsigned)(now_ms % 1000), log_level_names[level], escaped);
    log_queue_write(bytes_of(line));
}

void log_message(enum log_level level, const char *format, ...)
{
    if (level < lowest_level)
        return;
    char message[MAX_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    write_line(level, message);
}

/* This is logged at every loglevel, since the dropped lines may have been errors. */
static void report_dropped(uint64_t n_lines)
{
    char message[MAX_MESSAGE_SIZE];
    snprintf(message, sizeof message,
             "dropped %" PRIu64 " log lines, because stderr was not read fast enough", n_lines);
    write_line(LOG_WARNING, message);
}

bool log_start(void)
{
    return log_queue_start(report_dropped);
}
