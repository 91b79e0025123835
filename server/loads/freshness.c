#include "server/loads/freshness.h"

#include <ctype.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "server/util/clock.h"

bool freshness_init(struct freshness *freshness, uint64_t max_lag_ms)
{
    *freshness = (struct freshness){.max_lag_ns = max_lag_ms * 1000000,
                                    .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    progress_init(&freshness->settled);
    return freshness->wake_fd >= 0;
}

void freshness_fini(struct freshness *freshness)
{
    progress_fini(&freshness->settled);
    if (freshness->wake_fd >= 0)
        close(freshness->wake_fd);
}

/* `settled` is read first because it is written last: a check that finds its wait over also finds
 * the fence that ended it. */
enum verdict freshness_judge(const struct freshness *freshness, uint64_t arrived_ns)
{
    const bool has_waited = freshness->settled.position > arrived_ns;
    const uint64_t as_of_ns = freshness->as_of_ns;
    if (as_of_ns != 0 && as_of_ns + freshness->max_lag_ns > arrived_ns)
        return VERDICT_FRESH;
    return freshness->is_prompt && !has_waited ? VERDICT_WAIT : VERDICT_STALE;
}

void freshness_ask(struct freshness *freshness)
{
    if (freshness->n_asked++ == 0)
        eventfd_write(freshness->wake_fd, 1);
}

static size_t count_among(struct bytes item, const char *characters)
{
    size_t count = 0;
    for (size_t i = 0; i < item.size; i++)
        count += item.data[i] != '\0' && strchr(characters, item.data[i]) != NULL;
    return count;
}

static size_t count_digits(struct bytes item)
{
    size_t count = 0;
    for (size_t i = 0; i < item.size; i++)
        count += item.data[i] >= '0' && item.data[i] <= '9';
    return count;
}

/* PostgreSQL also reads " +7", "7.0", "7e0", "0x7" and "1_000" as numbers. */
static bool is_other_integer(struct bytes item)
{
    const size_t n_digits = count_digits(item);
    if (n_digits == 0)
        return false;
    const size_t n_signs = item.data[0] == '-';
    if (n_signs + n_digits == item.size)
        return item.data[n_signs] == '0' && item.size > 1;
    return count_among(item, "0123456789abcdefABCDEFxXoO+-._ \t\n\v\f\r") == item.size;
}

/* PostgreSQL also reads upper case, braces, and hyphens that are missing or elsewhere. */
static bool is_other_uuid(struct bytes item)
{
    size_t n_digits = 0;
    bool is_usual = item.size == 36;
    for (size_t i = 0; i < item.size; i++) {
        const unsigned char c = (unsigned char)item.data[i];
        if (!isxdigit(c) && c != '-' && c != '{' && c != '}')
            return false;
        n_digits += isxdigit(c) != 0;
        is_usual &= i == 8 || i == 13 || i == 18 || i == 23 ? c == '-' : !isupper(c);
    }
    return n_digits == 32 && !is_usual;
}

bool freshness_is_other_spelling(const struct freshness *freshness, struct bytes item)
{
    switch (atomic_load(&freshness->form)) {
    case FORM_INTEGER:
        return is_other_integer(item);
    case FORM_UUID:
        return is_other_uuid(item);
    case FORM_BYTES:
        return item.size >= 2 && item.data[0] == '\\' && item.data[1] == 'x';
    default:
        return false;
    }
}

bool freshness_is_following(const struct freshness *freshness)
{
    return freshness->is_following;
}

uint64_t freshness_lag_ms(const struct freshness *freshness)
{
    const uint64_t as_of_ns = freshness->as_of_ns;
    return as_of_ns == 0 ? UINT64_MAX : (clock_steady_ns() - as_of_ns) / 1000000;
}

/* A check that was not the first to ask, and so woke nobody, arrived before the clock is read here.
 */
uint64_t freshness_begin_fence(struct freshness *freshness, uint64_t *n_served)
{
    *n_served = atomic_exchange(&freshness->n_asked, 0);
    return clock_steady_ns();
}

void freshness_confirm(struct freshness *freshness, uint64_t began_ns)
{
    freshness->as_of_ns = began_ns;
    freshness->is_following = true;
    freshness->is_prompt = freshness->max_lag_ns == 0;
    progress_advance(&freshness->settled, began_ns);
}

/* A check that still found is_prompt set arrived before the clock is read here, so it is woken. */
void freshness_stop_waits(struct freshness *freshness)
{
    freshness->is_prompt = false;
    progress_advance(&freshness->settled, clock_steady_ns() + 1);
}

void freshness_revoke(struct freshness *freshness)
{
    freshness->is_following = false;
    freshness->as_of_ns = 0;
    freshness_stop_waits(freshness);
}
