#include "lib/family.h"

#include "lib/base.h"

static struct details bloom_details(const union family_info *info)
{
    return (struct details){{
        {"bits", info->bloom.bits},
        {"hashes", info->bloom.hashes},
        {"estimated_items", info->bloom.estimated_items, .is_server_only = true},
        {"window_seconds", info->bloom.window_ms / 1000},
        {"counting", info->bloom.is_counting, .is_flag = true, .is_server_only = true},
    }};
}

static struct details cuckoo_details(const union family_info *info)
{
    return (struct details){{
        {"fingerprint_bits", info->cuckoo.fingerprint_bits},
        {"relocations", info->cuckoo.relocations, .is_server_only = true},
        {"relocation_limit_hits", info->cuckoo.relocation_limit_hits, .is_server_only = true},
        {"failed_inserts", info->cuckoo.failed_inserts, .is_server_only = true},
        {"overflow_items", info->cuckoo.overflow_items},
    }};
}

static struct details xor_details(const union family_info *info)
{
    return (struct details){{
        {"fingerprint_bits", info->xor_table.fingerprint_bits},
        {"layout", .text = info->xor_table.layout},
    }};
}

const struct family filter_families[] = {
    [FAMILY_ANY] = {"any", "any", "FILTER"},
    [FAMILY_BLOOM] = {"bloom", "MBbloom--", "BF", bloom_details},
    [FAMILY_CUCKOO] = {"cuckoo", "MBbloomCF", "CF", cuckoo_details},
    [FAMILY_XOR] = {"xor", "xor", "FILTER", xor_details, .is_loaded_whole = true},
};

_Static_assert(COUNT_OF(filter_families) == FAMILY_END, "every family has a row");
