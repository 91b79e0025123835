/* Whether to compile the x86 vector loops. Each is chosen at run time, and has a portable version.
 *
 * A vector load or store is no atomic in C11, so ThreadSanitizer gets the portable versions. Each
 * loop says why any mixture of old and new bytes, which is what the hardware promises, is
 * acceptable. */
#ifndef LIB_VECTORS_H
#define LIB_VECTORS_H

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define X86_VECTORS
#endif
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#undef X86_VECTORS
#endif
#endif

#endif
