/* Shell sessions written down as a user would see them, and played back against a test's server.
 *
 * A line that begins "$ " is a command; it goes on after a backslash, and in lines that begin "> ".
 * The lines up to the next command are its stdout and stderr, in which ... stands for anything.
 * Port 6390 stands for the server's port, which `tamis` and `redis-cli` also take by default, and
 * 6379 for that of a real Redis. */
#ifndef TESTS_SERVER_CLI_CONSOLE_H
#define TESTS_SERVER_CLI_CONSOLE_H

#include "tests/support/server.h"

/* Runs all the commands in one bash, in a new, empty directory, and
 * fails the test at the first whose output differs. A Redis is started if a command mentions it.
 * The shell has `eventually COMMAND...`, which repeats a command until it succeeds. */
void console_play(const struct test_server *server, const char *title, const char *transcript);

#endif
