#include "server/config/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base.h"
#include "lib/bytes.h"

/* Reads up to two numbers from the start of a cgroup's file. Each way of saying "no limit" (no
 * file, "max", -1) gives 0 or a number too large to matter. */
static uint64_t read_limit(const char *dir, const char *name, uint64_t *second)
{
    char path[PATH_MAX];
    char text[64] = "";
    FILE *const file =
        snprintf(path, sizeof path, "%s/%s", dir, name) < PATH_MAX ? fopen(path, "re") : NULL;
    if (file == NULL)
        return 0;
    const bool has_text = fgets(text, sizeof text, file) != NULL;
    fclose(file);
    char *rest = text;
    const uint64_t first = has_text ? strtoull(text, &rest, 10) : 0;
    if (second != NULL)
        *second = strtoull(rest, NULL, 10);
    return first;
}

static void limit_cores(struct machine *machine, uint64_t quota_us, uint64_t period_us)
{
    if (quota_us > 0 && period_us > 0)
        machine->n_cores = (unsigned)min_u64(machine->n_cores, divide_up(quota_us, period_us));
}

static void limit_memory(struct machine *machine, uint64_t bytes)
{
    if (bytes > 0)
        machine->memory_bytes = min_u64(machine->memory_bytes, bytes);
}

/* The two versions name their files differently, so there is no need to know which this is. */
static void apply_cgroup(struct machine *machine, const char *dir)
{
    uint64_t period_us = 0;
    const uint64_t quota_us = read_limit(dir, "cpu.max", &period_us);
    limit_cores(machine, quota_us, period_us);
    limit_cores(machine, read_limit(dir, "cpu.cfs_quota_us", NULL),
                read_limit(dir, "cpu.cfs_period_us", NULL));
    limit_memory(machine, read_limit(dir, "memory.max", NULL));
    limit_memory(machine, read_limit(dir, "memory.limit_in_bytes", NULL));
}

/* `line` is "id:controllers:/path". A v1 hierarchy is mounted under the name of its controllers,
 * and v2, which lists none, at the top. A container may be told its path on the host while its own
 * cgroup is what is mounted: then the levels below do not exist, and the top one has the limits. */
static void apply_hierarchy(struct machine *machine, const char *root, char *line)
{
    line[strcspn(line, "\n")] = '\0';
    strsep(&line, ":");
    const char *const controllers = strsep(&line, ":");
    if (line == NULL)
        return;
    char dir[PATH_MAX];
    const int size = snprintf(dir, sizeof dir, "%s/sys/fs/cgroup/%s%s/", root, controllers, line);
    if (size >= PATH_MAX)
        return;
    char *const top_end = dir + (size_t)size - 1 - strlen(line);
    for (char *end; (end = strrchr(top_end, '/')) != NULL;) {
        *end = '\0';
        apply_cgroup(machine, dir);
    }
}

struct machine machine_confine(struct machine machine, const char *root)
{
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *const file = fopen(line, "re");
    if (file == NULL)
        return machine;
    while (fgets(line, sizeof line, file) != NULL)
        apply_hierarchy(&machine, root, line);
    fclose(file);
    return machine;
}

struct machine machine_measure(void)
{
    cpu_set_t cores;
    const int n_cores = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return machine_confine((struct machine){(unsigned)n_cores, memory}, "");
}
