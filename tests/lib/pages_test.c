#include <criterion/criterion.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/pages.h"
#include "tests/support/suite.h"

SUITE(pages);

#define SIZE (2 * HUGE_PAGE + 100)

static const _Atomic bool never;

struct recorder {
    struct page_promoter promoter;
    bool willing;
    void *block;
};

static bool record(struct page_promoter *promoter, void *block, size_t size)
{
    struct recorder *const recorder = CONTAINER_OF(promoter, struct recorder, promoter);
    cr_assert_eq(size, SIZE);
    recorder->block = block;
    return recorder->willing;
}

static char *map_with_promoter(bool willing)
{
    struct recorder recorder = {{record}, willing};
    pages_set_promoter(&recorder.promoter);
    char *const block = pages_map(SIZE);
    pages_set_promoter(NULL);
    cr_assert(block != NULL && block == recorder.block && (uintptr_t)block % HUGE_PAGE == 0);
    return block;
}

/* Of the page that starts there: 1 if it is in memory, 0 if not, and -1 if it is not mapped. */
static int residence(char *page)
{
    unsigned char state = 0;
    return mincore(page, 1, &state) == 0 ? state & 1 : -1;
}

Test(pages, promotion_brings_a_block_into_memory_and_keeps_its_bytes)
{
    char *const block = map_with_promoter(true);
    block[0] = 1;
    block[SIZE - 1] = 2;
    cr_assert_eq(residence(block + HUGE_PAGE / 2), 0, "the first touch took a huge page");
    pages_promote(block, SIZE, &never);
    cr_assert(residence(block + HUGE_PAGE / 2) == 1 && residence(block + HUGE_PAGE) == 1);
    cr_assert(block[0] == 1 && block[HUGE_PAGE] == 0 && block[SIZE - 1] == 2);
    pages_unmap(block, SIZE);
    cr_assert(residence(block - getpagesize()) == -1 && residence(block + 2 * HUGE_PAGE) == -1);
}

Test(pages, a_block_that_is_given_up_early_is_unmapped_by_its_promoter)
{
    char *const block = map_with_promoter(true);
    pages_unmap(block, SIZE);
    cr_assert_eq(residence(block), 0);
    pages_promote(block, SIZE, &never);
    cr_assert_eq(residence(block), -1);
}

Test(pages, a_block_that_no_promoter_takes_is_its_owners_alone)
{
    char *const block = map_with_promoter(false);
    pages_unmap(block, SIZE);
    cr_assert_eq(residence(block), -1);
}
