/* What this process may use of the machine. */
#ifndef SERVER_CONFIG_MACHINE_H
#define SERVER_CONFIG_MACHINE_H

#include <stdint.h>

struct machine {
    unsigned n_cores;
    uint64_t memory_bytes;
};

/* The hardware, within the process's affinity and the limits of its cgroups. */
struct machine machine_measure(void);

/* Lowers `machine` to the limits of the process's cgroups, v1 or v2, and of their ancestors. A part
 * of a core counts as one. `root` goes in front of /proc and /sys: "" for the real ones. */
struct machine machine_confine(struct machine machine, const char *root);

#endif
