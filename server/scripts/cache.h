/* The scripts that clients have sent, and the idle interpreters that have compiled some of them.
 * It holds no interpreter until a script is run. Any thread may call any of this, and the cache's
 * mutex is held around no other lock. */
#ifndef SERVER_SCRIPTS_CACHE_H
#define SERVER_SCRIPTS_CACHE_H

#include "server/scripts/interpreter.h"

/* Scripts from SCRIPT LOAD stay until they are flushed. Those from EVAL are all dropped when they
 * fill their part, so that a program that puts its values into the text crowds nobody out. */
enum script_origin { SCRIPT_LOADED, SCRIPT_EVALUATED, N_SCRIPT_ORIGINS };

#define SCRIPT_CACHE_PART_SIZE (16 * MIB)
#define SCRIPT_CACHE_OVERHEAD KIB /* Each script counts for this much more than its text. */

struct script_cache;

/* Interpreters are charged to `budget`. NULL if out of memory. */
struct script_cache *script_cache_create(struct budget *budget);
void script_cache_destroy(struct script_cache *cache); /* Accepts NULL. */

/* Fails if there is no room. */
MUST_CHECK bool script_cache_add(struct script_cache *cache, enum script_origin origin,
                                 const struct script_id *id, struct bytes text);

/* Whether the script is there. If so, its text is appended to `text` unless that is NULL. */
bool script_cache_find(struct script_cache *cache, const struct script_id *id, struct buffer *text);
void script_cache_flush(struct script_cache *cache);

/* Gives the caller an interpreter, or NULL if out of memory, and takes one back. */
struct interpreter *script_cache_take(struct script_cache *cache);
void script_cache_return(struct script_cache *cache, struct interpreter *interpreter);

#endif
