#include "server/config/machine.h"

#include <sched.h>
#include <unistd.h>

struct machine machine_measure(void)
{
    cpu_set_t cores;
    const int n_cores = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return (struct machine){(unsigned)n_cores,
                            (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE)};
}
