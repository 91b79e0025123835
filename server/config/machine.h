/* What this process may use of the machine. */
#ifndef SERVER_CONFIG_MACHINE_H
#define SERVER_CONFIG_MACHINE_H

#include <stdint.h>

struct machine {
    unsigned n_cores;
    uint64_t memory_bytes;
};

struct machine machine_measure(void);

#endif
