#include "server/cli/messages.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "server/util/clock.h"

enum { MAX_MESSAGE_SIZE = 4096, BAR_WIDTH = 24, REDRAW_MS = 100 };

/* Process-wide, as stderr is. */
static struct {
    char program[32];
    bool is_terminal;
    bool bar_is_drawn;
    uint64_t drawn_ms;
} console = {.program = "tamis"};

void messages_begin(const char *subcommand)
{
    snprintf(console.program, sizeof console.program, "tamis %s", subcommand);
    console.is_terminal = isatty(STDERR_FILENO);
    console.drawn_ms = clock_steady_ms(); /* Quick work shows no bar at all. */
}

__attribute__((format(printf, 2, 0))) static void write_line(const char *speaker,
                                                             const char *format, va_list arguments)
{
    char message[MAX_MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    char escaped[4 * MAX_MESSAGE_SIZE];
    char *end = escaped;
    for (const unsigned char *at = (const unsigned char *)message; *at != '\0'; at++) {
        if (*at < ' ' || *at == 0x7f)
            end += snprintf(end, sizeof "\\xff", "\\x%02x", *at);
        else
            *end++ = (char)*at;
    }
    *end = '\0';
    progress_erase();
    fprintf(stderr, "%s%s%s\n", speaker, speaker[0] != '\0' ? ": " : "", escaped);
}

void tell(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("", format, arguments);
    va_end(arguments);
}

static char complaint[256];

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(console.program, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
}

const char *last_complaint(void)
{
    return complaint;
}

void refer_to_help(void)
{
    tell("See `%s --help`.", console.program);
}

void progress_show(const char *label, uint64_t done, uint64_t total, uint64_t count,
                   const char *unit)
{
    if (!console.is_terminal || clock_steady_ms() - console.drawn_ms < REDRAW_MS)
        return;
    char bar[BAR_WIDTH + sizeof "[] 100% "] = "";
    if (total > 0) {
        const double part = (double)min_u64(done, total) / (double)total;
        char filled[BAR_WIDTH];
        memset(filled, '#', sizeof filled);
        snprintf(bar, sizeof bar, "[%-*.*s] %3.0f%% ", BAR_WIDTH, (int)(part * BAR_WIDTH), filled,
                 part * 100);
    }
    char line[160];
    snprintf(line, sizeof line, "%s %s%s", label, bar, amount_of(count, unit).text);

    /* A line that wrapped could not be drawn over. */
    struct winsize window = {0};
    const bool has_width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    fprintf(stderr, "\r%.*s\033[K", has_width ? window.ws_col - 1 : (int)sizeof line, line);
    console.bar_is_drawn = true;
    console.drawn_ms = clock_steady_ms();
}

void progress_show_now(const char *label, uint64_t count, const char *unit)
{
    console.drawn_ms = 0;
    progress_show(label, 0, 0, count, unit);
}

void progress_erase(void)
{
    if (console.bar_is_drawn)
        fputs("\r\033[K", stderr);
    console.bar_is_drawn = false;
}

bool flush_results(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    clearerr(stdout);
    return COMPLAIN("cannot write to standard output: %s", strerror(errno));
}

struct amount amount_of(uint64_t count, const char *noun)
{
    char digits[21];
    const int n_digits = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct amount amount = {""};
    size_t size = 0;
    for (int i = 0; i < n_digits; i++) {
        if (i > 0 && (n_digits - i) % 3 == 0)
            amount.text[size++] = ',';
        amount.text[size++] = digits[i];
    }
    if (noun != NULL)
        snprintf(amount.text + size, sizeof amount.text - size, " %s%s", noun,
                 count == 1 ? "" : "s");
    return amount;
}

struct amount amount_of_bytes(uint64_t size)
{
    if (size < 1000)
        return amount_of(size, "byte");
    double scaled = (double)size / 1000;
    const char *prefix = "kMGTPE";
    for (; scaled >= 999.95; prefix++)
        scaled /= 1000;
    struct amount amount;
    snprintf(amount.text, sizeof amount.text, "%.1f %cB", scaled, *prefix);
    return amount;
}
