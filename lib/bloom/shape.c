/* Replaying a filter's growth must give the same sizes on every machine, and C libraries round
 * exp and log differently. So this file uses only operations that IEEE 754 defines exactly. */
#include "lib/bloom/shape.h"

#include <math.h>

#define TEXTBOOK_ALLOWANCE 1.05
#define MAX_ERROR_RATE 0.25

enum {
    SHARDED_CAPACITY = 16384, /* A smaller table fills too soon for its lock to matter. */
    WRITER_SHARD_BITS = 3,
    MAX_SHARD_BITS = 31,
    COUNTER_SHARD_LINES = MIB / CACHE_LINE, /* A shard of counters is copied under its lock. */
};

static double power(double base, unsigned exponent)
{
    double result = 1;
    while (exponent-- > 0)
        result *= base;
    return result;
}

/* e^-x for x >= 0, as the 256th power of a short series. */
static double decay(double x)
{
    const double y = x / 256;
    double result = 1 / (1 + y * (1 + y * (1.0 / 2 + y * (1.0 / 6 + y * (1.0 / 24 + y / 120)))));
    for (unsigned i = 0; i < 8; i++)
        result *= result;
    return result;
}

/* ln x for x > 0, by the series for 2 artanh((m - 1) / (m + 1)) on its mantissa. */
static double logarithm(double x)
{
    int exponent = 0;
    const double mantissa = frexp(x, &exponent);
    const double ratio = (mantissa - 1) / (mantissa + 1);
    double sum = 0;
    for (int n = 31; n > 0; n -= 2)
        sum = sum * ratio * ratio + 2.0 / n;
    return exponent * M_LN2 + sum * ratio;
}

/* The chance that one probe picks at least one of `n_cells` given cells of its line. */
static double hit_chance(const struct shape *shape, unsigned n_cells)
{
    return 1 - power(1 - n_cells / (double)(1U << shape->cell_bits), shape->n_picks);
}

/* The exact chance that a non-member's probe finds all its cells occupied. A line receives a
 * Poisson number of probes, with mean L, so i given cells are all empty with chance e^(-L
 * hit_chance(i)). Inclusion and exclusion over the probe's distinct cells gives a sum of those
 * terms. */
struct line_model {
    double weights[SHAPE_MAX_PICKS + 1];
    double hit_chances[SHAPE_MAX_PICKS + 1];
};

static struct line_model line_model_of(const struct shape *shape)
{
    const double n_cells = 1U << shape->cell_bits;
    double distinct[SHAPE_MAX_PICKS + 1] = {1}; /* The chance of picking that many cells. */
    for (unsigned pick = 1; pick <= shape->n_picks; pick++) {
        for (unsigned d = pick; d > 0; d--)
            distinct[d] = (distinct[d] * d + distinct[d - 1] * (n_cells - d + 1)) / n_cells;
        distinct[0] = 0;
    }

    struct line_model model = {0};
    for (unsigned d = 0; d <= shape->n_picks; d++) {
        model.hit_chances[d] = hit_chance(shape, d);
        double signed_binomial = 1;
        for (unsigned i = 0; i <= d; i++) {
            model.weights[i] += distinct[d] * signed_binomial;
            signed_binomial = -signed_binomial * (d - i) / (i + 1);
        }
    }
    return model;
}

static double error_rate_at(const struct shape *shape, const struct line_model *model,
                            double items_per_line)
{
    const double probes_per_line = items_per_line * shape->n_probes;
    double sum = 0;
    for (unsigned i = 0; i <= shape->n_picks; i++)
        sum += model->weights[i] * decay(probes_per_line * model->hit_chances[i]);
    return power(fmin(fmax(sum, 0), 1), shape->n_probes);
}

/* Sets the number of picks that errs least at that load, and returns its error rate. */
static double choose_picks(struct shape *shape, double items_per_line)
{
    double best_rate = INFINITY;
    struct shape trial = *shape;
    for (trial.n_picks = SHAPE_MAX_PICKS; trial.n_picks > 0; trial.n_picks--) {
        const struct line_model model = line_model_of(&trial);
        const double rate = error_rate_at(&trial, &model, items_per_line);
        if (rate > best_rate)
            break;
        best_rate = rate;
        *shape = trial;
    }
    return best_rate;
}

/* Sets the probes and picks, and returns how many items a line can then take. */
static double choose_probes(struct shape *shape, double error_rate)
{
    const double textbook = (1U << shape->cell_bits) * M_LN2 * M_LN2 / -logarithm(error_rate);
    double fits = textbook / TEXTBOOK_ALLOWANCE;
    for (shape->n_probes = 1; choose_picks(shape, fits) > error_rate;) {
        if (shape->n_probes < SHAPE_MAX_PROBES)
            shape->n_probes++;
        else
            fits /= TEXTBOOK_ALLOWANCE;
    }

    const struct line_model model = line_model_of(shape);
    double too_many = textbook;
    while (too_many - fits > fits / 4096) {
        const double middle = (fits + too_many) / 2;
        if (error_rate_at(shape, &model, middle) <= error_rate)
            fits = middle;
        else
            too_many = middle;
    }
    return fits;
}

/* Two standard deviations of room keep an unlucky small table within its rate. Adds that were
 * false positives do not count towards the capacity, though they are members: hence the divisor. */
static uint64_t lines_per_shard(double n_items, double error_rate, double items_per_line)
{
    return (uint64_t)ceil((n_items + 2 * sqrt(n_items)) / (1 - error_rate) / items_per_line);
}

struct shape shape_for(enum cell_kind cells, uint64_t capacity, double error_rate)
{
    error_rate = fmin(error_rate, MAX_ERROR_RATE);
    struct shape shape = {
        .cell_bits = (uint8_t)cells,
        .shard_bits = capacity >= SHARDED_CAPACITY ? WRITER_SHARD_BITS : 0,
    };
    const double items_per_line = choose_probes(&shape, error_rate);
    for (;; shape.shard_bits++) {
        const double n_items = (double)capacity / shape_shards(&shape);
        const uint64_t n_lines = lines_per_shard(n_items, error_rate, items_per_line);
        shape.n_lines = n_lines << shape.shard_bits;
        if (cells == CELLS_BITS || n_lines <= COUNTER_SHARD_LINES)
            return shape;
    }
}

double shape_error_rate(const struct shape *shape, double n_items)
{
    const struct line_model model = line_model_of(shape);
    return n_items > 0 ? error_rate_at(shape, &model, n_items / (double)shape->n_lines) : 0;
}

/* How often one item picks any given cell of the table. */
static double hits_per_item(const struct shape *shape)
{
    return hit_chance(shape, 1) * shape->n_probes / (double)shape->n_lines;
}

double shape_fill_ratio(const struct shape *shape, double n_items)
{
    return 1 - decay(n_items * hits_per_item(shape));
}

uint64_t shape_items_for(const struct shape *shape, uint64_t n_occupied)
{
    /* A table with no empty cell could hold any number. Half a cell keeps the answer finite. */
    const double n_cells = (double)shape_cells(shape);
    const double n_empty = fmax(n_cells - (double)n_occupied, 0.5);
    return (uint64_t)(0.5 - logarithm(n_empty / n_cells) / hits_per_item(shape));
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    return a->n_lines == b->n_lines && a->cell_bits == b->cell_bits &&
           a->shard_bits == b->shard_bits && a->n_probes == b->n_probes && a->n_picks == b->n_picks;
}

void shape_encode(const struct shape *shape, struct encoder *encoder)
{
    encode_u64(encoder, shape->n_lines);
    encode_u8(encoder, shape->shard_bits);
    encode_u8(encoder, shape->n_probes);
    encode_u8(encoder, shape->n_picks);
}

struct shape shape_decode(struct decoder *decoder, enum cell_kind cells, uint64_t capacity)
{
    struct shape shape = {.cell_bits = (uint8_t)cells};
    shape.n_lines = decode_u64(decoder);
    shape.shard_bits = decode_u8(decoder);
    shape.n_probes = decode_u8(decoder);
    shape.n_picks = decode_u8(decoder);
    decoder_require(decoder, shape.n_probes >= 1 && shape.n_probes <= SHAPE_MAX_PROBES);
    decoder_require(decoder, shape.n_picks >= 1 && shape.n_picks <= SHAPE_MAX_PICKS);
    if (decoder_require(decoder, shape.shard_bits <= MAX_SHARD_BITS) &&
        decoder_expect(decoder, shape.n_lines, CACHE_LINE)) {
        decoder_require(decoder, shape.n_lines % shape_shards(&shape) == 0);
        decoder_require(decoder, capacity >= 1 && capacity <= shape_cells(&shape));
        decoder_require(decoder, cells == CELLS_BITS ||
                                     shape.n_lines >> shape.shard_bits <= COUNTER_SHARD_LINES);
    }
    return shape;
}

void shape_prefetch(const struct shape *shape, const _Atomic uint64_t *words, unsigned n_probes,
                    const uint64_t *hashes, size_t n_items)
{
    const uint64_t n_lines = shape->n_lines;
    for (size_t i = 0; i < n_items; i++)
        prefetch_line(&words[first_probe_line(n_lines, hashes[i])]);
    for (size_t i = 0; n_probes > 1 && i < n_items; i++) {
        uint64_t key = hashes[i];
        for (unsigned probe = 1; probe < n_probes; probe++) {
            key = probe_next(key);
            prefetch_line(&words[probe_line(shape, hashes[i], key)]);
        }
    }
}
