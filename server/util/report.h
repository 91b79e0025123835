/* How a part of the server tells of its state. Each figure is declared once, with its help, and
 * appears both as a line of INFO and, with "tamis_" in front, as a Prometheus metric. */
#ifndef SERVER_UTIL_REPORT_H
#define SERVER_UTIL_REPORT_H

#include <stdint.h>

enum figure_kind { FIGURE_GAUGE, FIGURE_COUNTER };

struct report {
    void (*section)(struct report *report, const char *title);
    void (*figure)(struct report *report, enum figure_kind kind, const char *name, const char *help,
                   double value);
    void (*text)(struct report *report, const char *name, const char *value); /* INFO only. */
};

static inline void report_gauge(struct report *report, const char *name, const char *help,
                                uint64_t value)
{
    report->figure(report, FIGURE_GAUGE, name, help, (double)value);
}

static inline void report_counter(struct report *report, const char *name, const char *help,
                                  uint64_t value)
{
    report->figure(report, FIGURE_COUNTER, name, help, (double)value);
}

#endif
