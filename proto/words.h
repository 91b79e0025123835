/* Splitting a line into words, as inline commands and configuration files are written.
 *
 * Blanks separate words. "Double quotes" understand \n, \r, \t, \b, \a and \xHH, and a backslash
 * before anything else stands for that character; 'single quotes' understand only \'. */
#ifndef PROTO_WORDS_H
#define PROTO_WORDS_H

#include "lib/bytes.h"

enum word_status { WORD_FOUND, WORD_NONE_LEFT, WORD_BAD_QUOTES };

/* Takes the next word off the front of *line. It is decoded into `text`, which needs room for
 * line->size bytes; with a NULL `text` only its size is found. */
enum word_status words_next(struct bytes *line, char *text, struct bytes *word);

#endif
