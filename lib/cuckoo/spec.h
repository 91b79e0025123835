/* The `parameters` of a Cuckoo filter's spec. */
#ifndef LIB_CUCKOO_SPEC_H
#define LIB_CUCKOO_SPEC_H

enum {
    CUCKOO_BUCKET_SIZE,
    CUCKOO_MAX_ITERATIONS, /* Relocations before an insert overflows. */
};

enum { CUCKOO_DEFAULT_BUCKET_SIZE = 4, CUCKOO_DEFAULT_MAX_ITERATIONS = 500 };

#endif
