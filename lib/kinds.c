/* The one list of filter kinds. */
#include "lib/filter.h"

const struct filter_ops *filter_ops_of(unsigned kind)
{
    static const struct filter_ops *const kinds[] = {
        NULL,
    };
    return kind < COUNT_OF(kinds) ? kinds[kind] : NULL;
}
