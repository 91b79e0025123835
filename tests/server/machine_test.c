#include "server/config/machine.h"
#include "tests/support/process.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

SUITE(machine);

#define CGROUPS "sys/fs/cgroup/"

static const struct machine host = {.n_cores = 16, .memory_bytes = 64 * GIB};

static void fake(const char *name, const char *contents)
{
    const char *const dir = scratch_text("%.*s", (int)(strrchr(name, '/') - name), name);
    cr_assert_eq(process_wait(process_start(STRINGS("mkdir", "-p", scratch_path(dir)), NULL, NULL)),
                 0);
    scratch_write(name, bytes_of(contents));
}

static void expect_machine(unsigned n_cores, uint64_t memory_bytes)
{
    const struct machine machine = machine_confine(host, scratch_dir());
    cr_assert_eq(machine.n_cores, n_cores, "%u cores", machine.n_cores);
    cr_assert_eq(machine.memory_bytes, memory_bytes, "%zu bytes", (size_t)machine.memory_bytes);
}

Test(machine, v2_takes_the_tightest_limit_on_the_way_up)
{
    fake("proc/self/cgroup", "0::/pods/pod:1/tamis\n");
    fake(CGROUPS "pods/pod:1/tamis/cpu.max", "250000 100000\n");
    fake(CGROUPS "pods/pod:1/tamis/memory.max", "max\n");
    fake(CGROUPS "pods/pod:1/cpu.max", "max 100000\n");
    fake(CGROUPS "pods/pod:1/memory.max", "2147483648\n");
    fake(CGROUPS "pods/memory.max", "1073741824\n");
    fake(CGROUPS "pods/other/memory.max", "4096\n");
    expect_machine(3, GIB);
}

Test(machine, v2_in_a_namespace_of_its_own)
{
    fake("proc/self/cgroup", "0::/\n");
    fake(CGROUPS "cpu.max", "10000 100000\n");
    fake(CGROUPS "memory.max", "268435456\n");
    expect_machine(1, 256 * MIB);
}

Test(machine, v1_where_only_the_containers_cgroup_is_mounted)
{
    fake("proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n0::/docker/abc\n");
    fake(CGROUPS "cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
    fake(CGROUPS "cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    fake(CGROUPS "memory/memory.limit_in_bytes", "536870912\n");
    expect_machine(2, 512 * MIB);
}

Test(machine, no_limit_and_nonsense_leave_the_hardware)
{
    expect_machine(host.n_cores, host.memory_bytes);
    fake("proc/self/cgroup", "nonsense\n\n5:memory:/a\n4:cpu:/a\n3:\n0::/a\n");
    fake(CGROUPS "cpu/a/cpu.cfs_quota_us", "-1\n");
    fake(CGROUPS "cpu/a/cpu.cfs_period_us", "100000\n");
    fake(CGROUPS "memory/a/memory.limit_in_bytes", "9223372036854771712\n");
    fake(CGROUPS "a/cpu.max", "50000 0\n");
    fake(CGROUPS "a/memory.max", "");
    fake(CGROUPS "cpu.max", "6400000 100000\n");
    expect_machine(host.n_cores, host.memory_bytes);
}
