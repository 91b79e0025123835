#include "tests/support/redisbloom_samples.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#include "tests/support/scratch.h"

/* Reads the numbers that follow a label, and returns how many there were. */
static size_t read_line(char *text, const char *label, uint64_t *numbers, size_t room)
{
    char *next = strstr(text, label);
    cr_assert_not_null(next);
    size_t n = 0;
    for (next += strlen(label); *next == ' ' && n < room; n++)
        numbers[n] = strtoull(next, &next, 10);
    return n;
}

struct redisbloom_sample redisbloom_sample(size_t index)
{
    static const char *const names[N_REDISBLOOM_SAMPLES] = {"bf-reserved", "bf-grown", "bf-fixed",
                                                            "cf-reserved", "cf-grown"};
    struct redisbloom_sample sample = {.name = names[index]};
    sample.file = file_contents(scratch_text("tests/data/redisbloom_dump/%s", sample.name));
    uint16_t header_size = 0;
    memcpy(&header_size, &sample.file.data[1], sizeof header_size);
    sample.family = (enum filter_family)sample.file.data[0];
    sample.chunks[0].iterator = 1;
    sample.chunks[0].data = (struct bytes){&sample.file.data[3], header_size};
    sample.data =
        (struct bytes){&sample.file.data[3 + header_size], sample.file.size - 3 - header_size};

    struct buffer text = file_contents(scratch_text("tests/data/redisbloom/%s.txt", sample.name));
    uint64_t numbers[SAMPLE_STRANGERS] = {0};
    read_line(text.data, "members", numbers, 2);
    sample.first_member = numbers[0];
    sample.end_member = numbers[1];
    sample.n_chunks = read_line(text.data, "iterators", numbers, SAMPLE_MAX_CHUNKS);
    for (size_t i = 1; i < sample.n_chunks; i++) {
        sample.chunks[i].iterator = numbers[i];
        sample.chunks[i].data =
            (struct bytes){&sample.data.data[numbers[i - 1] - 1], numbers[i] - numbers[i - 1]};
    }
    for (size_t n = read_line(text.data, "false_positives", numbers, SAMPLE_STRANGERS); n > 0; n--)
        sample.false_positive[numbers[n - 1]] = true;
    buffer_fini(&text);
    return sample;
}
