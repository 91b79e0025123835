/* The process's one pool of worker threads, and the timer that feeds it. There are two kinds of
 * work, and both may block: a job runs once, and a task runs again and again.
 *
 * Work that may start never waits for a worker, because one is started whenever none is idle. So a
 * task is never held up by clients' jobs. Workers end when they are left idle.
 *
 * Any thread may call any of this. The scheduler's mutex comes last in the lock order. */
#ifndef SERVER_UTIL_SCHEDULER_H
#define SERVER_UTIL_SCHEDULER_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "server/util/list.h"

/* Starts the timer thread. Jobs run without it. */
MUST_CHECK bool scheduler_start(void);

/* Embed it in the job's own struct. The scheduler does not touch it once `run` has been called. */
struct job {
    void (*run)(struct job *job);
    struct job_queue *queue; /* NULL in a task. */
    struct job *next;
};

/* Limits how many jobs of one sort run at once; the others wait in order. Set `max_running` and
 * leave the rest zero. */
struct job_queue {
    unsigned max_running;
    unsigned n_running;
    struct job *first, *last;
};

/* Fails only if no thread can be started, and the queue has no running job to follow. */
MUST_CHECK bool job_submit(struct job_queue *queue, struct job *job);

/* Waits until the queue has no job, running or waiting. */
void job_queue_drain(struct job_queue *queue);

/* Returns the milliseconds until its next run, TASK_IDLE or TASK_WHEN_WOKEN. */
typedef uint64_t task_function(void *argument);

/* The next run comes within IDLE_INTERVAL_MS, together with that of every other idle task, so that
 * an idle server hardly wakes. */
#define TASK_IDLE (UINT64_MAX - 1)
#define TASK_WHEN_WOKEN UINT64_MAX
enum { IDLE_INTERVAL_MS = 1000 };

/* Embed it in its owner. A zeroed task is a stopped one. A task never runs twice at once. */
struct task {
    struct job job;
    struct link link; /* In the timer's list, between runs. */
    task_function *run;
    void *argument;
    uint64_t due_ms; /* On the steady clock. */
    bool is_started, is_running, is_woken;
};

/* `delay_ms` is until the first run, and may be either of the special values. */
void task_start(struct task *task, task_function *run, void *argument, uint64_t delay_ms);

/* Runs a started task now or, if it is running, again as soon as that run ends. */
void task_wake(struct task *task);

/* Waits for a run in progress. No other follows. */
void task_stop(struct task *task);

#endif
