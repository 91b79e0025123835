/* Builds a table from a hash list. A first pass counts the distinct hashes, which fixes the
 * table's shape. A second solves it a shard at a time, so that scratch memory stays bounded. */
#include "lib/xor/distinct.h"
#include "lib/xor/eliminator.h"
#include "lib/xor/peeler.h"
#include "lib/xor/xor_filter.h"

/* Most attempts succeed, so after a few failures the fault is more likely the size than luck. */
enum { ATTEMPTS_PER_SIZE = 3, DEFAULT_MAX_ATTEMPTS = 48 };

struct build {
    const struct filter_spec *spec;
    struct xor_build_options options;
    struct budget *budget;
    uint32_t most_attempts;

    struct distinct distinct;
    unsigned bin_bits;
    uint64_t ranks[(1 << HASH_LIST_BIN_BITS) + 1]; /* The distinct hashes before each bin. */

    struct table *table;
    struct peeler peeler;
    struct eliminator eliminator;
    uint64_t *hashes; /* One shard's. */
    uint64_t max_hashes;
};

static enum status count_bins(struct build *build)
{
    for (uint32_t bin = 0; bin < (uint32_t)1 << build->bin_bits; bin++) {
        uint64_t count = 0;
        const enum status status = distinct_count(&build->distinct, bin, &count);
        if (status != STATUS_OK)
            return status;
        build->ranks[bin + 1] = build->ranks[bin] + count;
    }
    return STATUS_OK;
}

static uint32_t first_bin(const struct build *build, uint32_t shard)
{
    _Static_assert((int)TABLE_MAX_SHARD_BITS <= (int)HASH_LIST_BIN_BITS, "a shard is whole bins");
    return shard << (build->bin_bits - build->table->shard_bits);
}

static uint64_t shard_items(const struct build *build, uint32_t shard)
{
    return build->ranks[first_bin(build, shard + 1)] - build->ranks[first_bin(build, shard)];
}

/* Sizes one shard, and its solver to match. */
static enum status size_shard(struct build *build, uint32_t shard, unsigned extra_room)
{
    const uint64_t n_items = shard_items(build, shard);
    if (n_items > TABLE_MAX_SHARD_SLOTS / 2)
        return STATUS_RANGE;
    if (build->table->layout == LAYOUT_RIBBON) {
        build->table->shards[shard].ribbon = ribbon_for(n_items, build->spec->error_rate);
        return eliminator_reserve(&build->eliminator, n_items) ? STATUS_OK : STATUS_NOMEM;
    }
    const struct geometry geometry = geometry_for(n_items, build->table->layout, extra_room);
    if (geometry_n_slots(geometry) > TABLE_MAX_SHARD_SLOTS)
        return STATUS_RANGE;
    build->table->shards[shard].geometry = geometry;
    return peeler_reserve(&build->peeler, geometry_n_slots(geometry)) ? STATUS_OK : STATUS_NOMEM;
}

static enum status allocate(struct build *build, uint64_t n_items)
{
    const unsigned shard_bits = table_shard_bits_for(n_items);
    const double error_rate = build->spec->error_rate;
    const enum xor_layout layout = table_choose_layout(n_items, layout_of(build->spec), error_rate);
    build->table =
        table_create(n_items, layout, fingerprint_width_for(error_rate), shard_bits, build->budget);
    if (build->table == NULL)
        return STATUS_NOMEM;
    for (uint32_t shard = 0; shard < (uint32_t)1 << shard_bits; shard++) {
        const enum status status = size_shard(build, shard, 0);
        if (status != STATUS_OK)
            return status;
        build->max_hashes = max_u64(build->max_hashes, shard_items(build, shard));
    }
    build->hashes = budget_alloc(build->budget, build->max_hashes * sizeof(uint64_t));
    return build->hashes != NULL && table_allocate(build->table, 0) ? STATUS_OK : STATUS_NOMEM;
}

static enum status gather_shard(struct build *build, uint32_t shard)
{
    uint64_t *next = build->hashes;
    struct sink *const kept = build->options.kept;
    for (uint32_t bin = first_bin(build, shard); bin < first_bin(build, shard + 1); bin++) {
        const uint64_t count = build->ranks[bin + 1] - build->ranks[bin];
        const enum status status = distinct_copy(&build->distinct, bin, count, next);
        if (status != STATUS_OK)
            return status;
        next += count;
    }
    const size_t size = (size_t)(next - build->hashes) * sizeof *next;
    for (size_t done = 0; kept != NULL && done < size; done += MIB) {
        if (cancel_is_set(build->options.cancel))
            return STATUS_CANCELLED;
        const enum status status =
            kept->write(kept, (const char *)build->hashes + done, min_u64(size - done, MIB));
        if (status != STATUS_OK)
            return status;
    }
    return STATUS_OK;
}

static enum status attempt_shard(struct build *build, uint32_t shard, uint32_t attempt)
{
    struct table *const table = build->table;
    struct table_shard *const target = &table->shards[shard];
    const uint64_t salt = geometry_salt(build->spec->seed, attempt);
    if (table->layout == LAYOUT_RIBBON) {
        target->ribbon.salt = salt;
        return eliminator_solve(&build->eliminator, build->hashes, shard_items(build, shard),
                                target->ribbon, build->spec->error_rate,
                                table->data + target->offset);
    }
    if (attempt > 0 && attempt % ATTEMPTS_PER_SIZE == 0) {
        const enum status status = size_shard(build, shard, attempt / ATTEMPTS_PER_SIZE);
        if (status != STATUS_OK)
            return status;
        if (!table_allocate(table, shard))
            return STATUS_NOMEM;
    }
    target->geometry.salt = salt;
    return peeler_solve(&build->peeler, build->hashes, shard_items(build, shard), target->geometry,
                        table->width, table->data + target->offset);
}

static enum status solve_shard(struct build *build, uint32_t shard)
{
    const uint32_t max_attempts =
        build->options.max_attempts > 0 ? build->options.max_attempts : DEFAULT_MAX_ATTEMPTS;
    enum status status = STATUS_UNSOLVABLE;
    for (uint32_t attempt = 0; attempt < max_attempts && status == STATUS_UNSOLVABLE; attempt++) {
        status = attempt_shard(build, shard, attempt);
        build->most_attempts = (uint32_t)max_u64(build->most_attempts, attempt + 1);
    }
    return status;
}

/* Leaves build->table NULL for the empty set. */
static enum status build_table(struct build *build)
{
    enum status status = count_bins(build);
    struct filter_spec filled = *build->spec;
    filled.capacity = build->ranks[1 << build->bin_bits];
    if (status != STATUS_OK || filled.capacity == 0)
        return status;
    if (filter_spec_problem(&filled) != NULL)
        return STATUS_RANGE;

    status = allocate(build, filled.capacity);
    for (uint32_t shard = 0; status == STATUS_OK && shard >> build->table->shard_bits == 0;
         shard++) {
        status = gather_shard(build, shard);
        if (status == STATUS_OK)
            status = solve_shard(build, shard);
    }
    return status != STATUS_OK || table_measure(build->table) ? status : STATUS_UNSOLVABLE;
}

enum status xor_build(const struct filter_spec *spec, const struct hash_list *list,
                      const struct xor_build_options *options, struct budget *budget,
                      struct filter **out)
{
    struct build build = {.spec = spec, .budget = budget, .bin_bits = hash_list_bin_bits(list)};
    if (options != NULL)
        build.options = *options;
    build.distinct =
        (struct distinct){.hash_list = list, .budget = budget, .cancel = build.options.cancel};
    build.peeler = (struct peeler){.budget = budget, .cancel = build.options.cancel};
    build.eliminator = (struct eliminator){.budget = budget, .cancel = build.options.cancel};

    const bool valid = spec->kind == KIND_XOR && filter_spec_problem(spec) == NULL;
    enum status status = valid ? build_table(&build) : STATUS_RANGE;
    distinct_fini(&build.distinct);
    peeler_fini(&build.peeler);
    eliminator_fini(&build.eliminator);
    budget_free(budget, build.hashes, build.max_hashes * sizeof(uint64_t));
    if (status == STATUS_OK)
        status = xor_filter_finish(xor_filter_allocate(spec, 1, build.table, 1, budget), 0, out);
    table_release(build.table);
    if (build.options.attempts != NULL)
        *build.options.attempts = build.most_attempts;
    return status;
}
