/* The Cuckoo filter: takes deletes, counts repeats, and grows without passing its error bound. */
#ifndef LIB_CUCKOO_CUCKOO_H
#define LIB_CUCKOO_CUCKOO_H

#include "lib/filter.h"

extern const struct filter_ops cuckoo_ops;

#endif
