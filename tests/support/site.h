/* For a test that must pass both on a lone server and in a fleet. */
#ifndef TESTS_SUPPORT_SITE_H
#define TESTS_SUPPORT_SITE_H

#include "tests/support/fleet.h"

/* In a fleet `writer` and `reader` are two nodes, and otherwise the same server. */
struct site {
    bool is_fleet;
    const char *const *flags;
    struct redis engine;
    struct test_server servers[2];
    struct test_server *writer, *reader;
};

/* `flags` may be NULL, and lasts as long as the site. */
void site_start(struct site *site, bool is_fleet, const char *const flags[]);
void site_stop(struct site *site);

/* Kills a lone server, or stops every node, and starts it again. A fleet's engine goes on. */
void site_crash(struct site *site);

/* The same with new, empty data directories, and a new, empty engine. */
void site_lose_data(struct site *site);

/* Runs `tamis load` against the server with these arguments, and returns its exit status. */
int run_load(const struct test_server *server, const char *const arguments[]);

/* Defines the tests `name` and `name_in_a_fleet`. Their body follows, and is given `site`. */
#define SITE_TEST(suite, name, flags)                                                              \
    static void name(struct site *site);                                                           \
    static void run_##name(bool is_fleet)                                                          \
    {                                                                                              \
        struct site site;                                                                          \
        site_start(&site, is_fleet, flags);                                                        \
        name(&site);                                                                               \
        site_stop(&site);                                                                          \
    }                                                                                              \
    Test(suite, name)                                                                              \
    {                                                                                              \
        run_##name(false);                                                                         \
    }                                                                                              \
    Test(suite, name##_in_a_fleet)                                                                 \
    {                                                                                              \
        run_##name(true);                                                                          \
    }                                                                                              \
    static void name(struct site *site)

#endif
