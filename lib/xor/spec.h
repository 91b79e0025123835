/* The `parameters` of an Xor filter's spec. */
#ifndef LIB_XOR_SPEC_H
#define LIB_XOR_SPEC_H

enum { XOR_LAYOUT };

/* Stored in files: never renumber these. LAYOUT_END is one more than the last. */
enum xor_layout { LAYOUT_AUTO = 0, LAYOUT_XOR = 1, LAYOUT_FUSE = 2, LAYOUT_RIBBON = 3, LAYOUT_END };

extern const char *const xor_layout_names[LAYOUT_END];

#endif
