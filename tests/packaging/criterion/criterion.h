/* As much of Criterion as the tests of lib/ and proto/ use, for where it cannot run. Suites' time
 * limits are ignored, and an expectation ends its test as an assertion does. */
#ifndef TESTS_PACKAGING_CRITERION_CRITERION_H
#define TESTS_PACKAGING_CRITERION_CRITERION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct test {
    const char *name; /* suite/test */
    void (*run)(void);
    struct test *next;
};

void runner_register(struct test *test);
_Noreturn void runner_fail(const char *file, int line, const char *condition);

#define TestSuite(...) struct test
#define Test(...) TEST(__VA_ARGS__, )
#define TEST(suite, name, ...)                                                                     \
    static void suite##_##name##_run(void);                                                        \
    __attribute__((constructor)) static void suite##_##name##_register(void)                       \
    {                                                                                              \
        static struct test test = {#suite "/" #name, suite##_##name##_run};                        \
        runner_register(&test);                                                                    \
    }                                                                                              \
    static void suite##_##name##_run(void)

#define HOLDS(condition, ...)                                                                      \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, " " __VA_ARGS__), runner_fail(__FILE__, __LINE__, #condition)))
#define COMPARE(relation, a, b, ...) HOLDS((a)relation(b), __VA_ARGS__)
#define COMPARE_TEXT(relation, a, b, ...) HOLDS(strcmp(a, b) relation 0, __VA_ARGS__)
#define SAME_BYTES(a, b, size, ...) HOLDS(memcmp(a, b, size) == 0, __VA_ARGS__)
#define NEAR(a, b, margin, ...) HOLDS((a) - (b) <= (margin) && (b) - (a) <= (margin), __VA_ARGS__)

#define cr_assert(...) HOLDS(__VA_ARGS__)
#define cr_assert_fail(...) HOLDS(false, __VA_ARGS__)
#define cr_assert_not(...) COMPARE(==, false, __VA_ARGS__)
#define cr_assert_null(...) COMPARE(==, NULL, __VA_ARGS__)
#define cr_assert_not_null(...) COMPARE(!=, NULL, __VA_ARGS__)
#define cr_assert_eq(...) COMPARE(==, __VA_ARGS__)
#define cr_assert_neq(...) COMPARE(!=, __VA_ARGS__)
#define cr_assert_lt(...) COMPARE(<, __VA_ARGS__)
#define cr_assert_leq(...) COMPARE(<=, __VA_ARGS__)
#define cr_assert_gt(...) COMPARE(>, __VA_ARGS__)
#define cr_assert_geq(...) COMPARE(>=, __VA_ARGS__)
#define cr_assert_str_eq(...) COMPARE_TEXT(==, __VA_ARGS__)
#define cr_assert_arr_eq(...) SAME_BYTES(__VA_ARGS__)
#define cr_assert_float_eq(...) NEAR(__VA_ARGS__)
#define cr_expect cr_assert
#define cr_expect_eq cr_assert_eq
#define cr_log_info(...) (void)sizeof(printf(__VA_ARGS__))

#endif
