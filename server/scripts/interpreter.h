/* A sandboxed Lua state, with the scripts that it has compiled. One thread at a time uses it. */
#ifndef SERVER_SCRIPTS_INTERPRETER_H
#define SERVER_SCRIPTS_INTERPRETER_H

#include "server/scripts/host.h"
#include "server/scripts/script.h"

struct interpreter;

/* What it holds beyond SCRIPT_BASE_MEMORY is charged to `budget`. NULL if out of memory. */
struct interpreter *interpreter_create(struct budget *budget);
void interpreter_destroy(struct interpreter *interpreter); /* Accepts NULL. */

/* Whether it has stayed within SCRIPT_BASE_MEMORY, and so is worth keeping. */
bool interpreter_is_small(const struct interpreter *interpreter);

/* Forgets the compiled scripts unless `generation` is the one that it was last given. */
void interpreter_keep_generation(struct interpreter *interpreter, uint64_t generation);

/* Selects a script to run, if it has been compiled here. */
MUST_CHECK bool interpreter_select(struct interpreter *interpreter, const struct script_id *id);

/* Compiles a script, and selects it. It replies only for SCRIPT_FAILED. */
enum script_end interpreter_compile(struct interpreter *interpreter, const struct script_id *id,
                                    struct bytes text, struct script_host *host,
                                    struct reply *reply);

struct script_traits interpreter_traits(const struct interpreter *interpreter);

/* Runs the selected script, and appends its result or its error. Until another selection, each run
 * draws the same random numbers and finds tables of strings in the same order. */
enum script_end interpreter_run(struct interpreter *interpreter,
                                const struct script_arguments *arguments, struct script_host *host,
                                struct reply *reply);

#endif
