/* A Cuckoo filter's part of the filter file. See docs/formats/cuckoo.md. */
#ifndef LIB_CUCKOO_FILE_H
#define LIB_CUCKOO_FILE_H

#include <stdint.h>

#include "lib/codec.h"
#include "lib/filter.h"

void cuckoo_encode(struct filter *filter, uint64_t mark, struct encoder *encoder);
struct filter *cuckoo_decode(struct decoder *decoder, uint64_t seed, struct budget *budget);

#endif
