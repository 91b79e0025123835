/* The former names of server/util/error.h, for the files that still use them. */
#ifndef SERVER_UTIL_PROBLEM_H
#define SERVER_UTIL_PROBLEM_H

#include "server/util/error.h"

#define problem error
#define problem_set(error, ...) error_set(error, STATUS_DECLINED, __VA_ARGS__)

#endif
