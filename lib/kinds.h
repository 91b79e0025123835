/* The one list of filter kinds. To add a kind, define its struct filter_ops with FILTER_OPS in a
 * folder of its own, and add a row here. The numbers are stored in files: never change them. */
#ifndef LIB_KINDS_H
#define LIB_KINDS_H

#define FILTER_KINDS(ROW)                                                                          \
    ROW(KIND_BLOOM, 1, bloom_ops)                                                                  \
    ROW(KIND_CUCKOO, 2, cuckoo_ops)                                                                \
    ROW(KIND_XOR, 3, xor_ops)                                                                      \
    ROW(KIND_WINDOW, 4, window_ops)                                                                \
    ROW(KIND_COUNTING, 5, counting_ops)                                                            \
    ROW(KIND_REDIS_BLOOM, 6, redis_bloom_ops)                                                      \
    ROW(KIND_REDIS_CUCKOO, 7, redis_cuckoo_ops)

#define KIND_CONSTANT(constant, number, ops) constant = (number),
enum filter_kind { FILTER_KINDS(KIND_CONSTANT) };

#define KIND_DECLARATION(constant, number, ops) extern const struct filter_ops ops;
FILTER_KINDS(KIND_DECLARATION)

#endif
