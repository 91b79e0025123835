#include <criterion/criterion.h>

#include "server/util/clock.h"
#include "server/util/progress.h"
#include "server/util/scheduler.h"
#include "tests/support/suite.h"

static _Atomic uint64_t n_started, n_running;
static struct progress started;  /* Follows n_started. */
static struct progress released; /* The nth run ends once this has reached n. */

static void set_up(void)
{
    progress_init(&started);
    progress_init(&released);
    cr_assert(scheduler_start());
}

SUITE(scheduler, .init = set_up);

/* Returns the run's number, from 1. */
static uint64_t block_until_released(void)
{
    n_running++;
    const uint64_t number = ++n_started;
    progress_advance(&started, number);
    progress_await(&released, number);
    n_running--;
    return number;
}

static uint64_t run_blocking_task(void *delay_ms)
{
    block_until_released();
    return *(const uint64_t *)delay_ms;
}

struct numbered_job {
    struct job job;
    uint64_t number;
};

static void run_blocking_job(struct job *job)
{
    CONTAINER_OF(job, struct numbered_job, job)->number = block_until_released();
}

static void submit_all(struct job_queue *queue, struct numbered_job *jobs, size_t n_jobs)
{
    for (size_t i = 0; i < n_jobs; i++) {
        jobs[i] = (struct numbered_job){{.run = run_blocking_job}};
        cr_assert(job_submit(queue, &jobs[i].job));
    }
}

static uint64_t count_run(void *runs)
{
    struct progress *const progress = runs;
    progress_advance(progress, progress->position + 1);
    return 1;
}

/* Waits until the timer has run another task a few times. */
static void let_time_pass(void)
{
    struct progress runs;
    struct task task;
    progress_init(&runs);
    task_start(&task, count_run, &runs, 0);
    progress_await(&runs, 5);
    task_stop(&task);
}

Test(scheduler, a_task_runs_again_no_sooner_than_it_asked)
{
    struct task task;
    progress_advance(&released, UINT64_MAX);
    const uint64_t began_ms = clock_steady_ms();
    task_start(&task, run_blocking_task, &(uint64_t){20}, 10);
    progress_await(&started, 3);
    cr_assert_geq(clock_steady_ms() - began_ms, 50);
    task_stop(&task);
}

Test(scheduler, wakes_during_a_run_give_one_more_run_after_it)
{
    struct task task;
    task_start(&task, run_blocking_task, &(uint64_t){TASK_WHEN_WOKEN}, TASK_WHEN_WOKEN);
    task_wake(&task);
    progress_await(&started, 1);
    task_wake(&task);
    task_wake(&task);
    let_time_pass();
    cr_assert_eq(n_started, 1);

    progress_advance(&released, UINT64_MAX);
    progress_await(&started, 2);
    let_time_pass();
    task_stop(&task);
    cr_assert_eq(n_started, 2);
}

Test(scheduler, a_stopped_task_has_ended_and_cannot_be_woken)
{
    struct task task = {0};
    task_stop(&task);
    progress_advance(&released, UINT64_MAX);
    task_start(&task, run_blocking_task, &(uint64_t){0}, 0);
    progress_await(&started, 100);
    task_stop(&task);
    const uint64_t n_runs = n_started;
    cr_assert_eq(n_running, 0);
    task_wake(&task);
    let_time_pass();
    cr_assert_eq(n_started, n_runs);
}

Test(scheduler, a_full_queue_holds_up_its_own_jobs_and_no_task)
{
    struct job_queue queue = {.max_running = 8};
    struct numbered_job jobs[20];
    submit_all(&queue, jobs, COUNT_OF(jobs));
    progress_await(&started, queue.max_running);
    let_time_pass();
    cr_assert_eq(n_started, queue.max_running);

    progress_advance(&released, UINT64_MAX);
    job_queue_drain(&queue);
    cr_assert(n_started == COUNT_OF(jobs) && n_running == 0);
}

Test(scheduler, waiting_jobs_run_in_order)
{
    struct job_queue queue = {.max_running = 1};
    struct numbered_job jobs[10];
    submit_all(&queue, jobs, COUNT_OF(jobs));
    progress_advance(&released, UINT64_MAX);
    job_queue_drain(&queue);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        cr_assert_eq(jobs[i].number, i + 1);
}
