/* Finds out what a script would do after its first command, without running that command: the
 * script is run once for each reply that the command could give. */
#ifndef SERVER_SCRIPTS_TRIALS_H
#define SERVER_SCRIPTS_TRIALS_H

#include "server/scripts/interpreter.h"

/* For a command that replies OK, a boolean, an error, or a number from 0 to `max_number`. Returns
 * SCRIPT_SUCCEEDED if the selected script never runs a second command, and SCRIPT_INTERRUPTED if it
 * may. A script that catches the error may, since not every text of an error can be tried. All the
 * runs together keep to the limits of `limits`. */
enum script_end script_try_replies(struct interpreter *interpreter,
                                   const struct script_arguments *arguments,
                                   const struct script_host *limits, int64_t max_number,
                                   struct budget *budget);

#endif
