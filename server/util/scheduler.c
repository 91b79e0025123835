#include "server/util/scheduler.h"

#include "server/util/clock.h"
#include "server/util/thread.h"

enum { WORKER_LINGER_MS = 5000, STAGGER_MS = 1 };

struct worker {
    struct link link;
    pthread_cond_t has_job;
    struct job *job;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* Guards all below, queues and tasks. */
static pthread_cond_t work_ended = PTHREAD_COND_INITIALIZER;
static pthread_cond_t timer_changed = PTHREAD_COND_INITIALIZER;
static struct link idle_workers = {&idle_workers, &idle_workers};
static struct link waiting_tasks = {&waiting_tasks, &waiting_tasks}; /* A dozen, so unsorted. */
static uint64_t timer_wakes_ms;

static struct task *earliest_task(void)
{
    struct task *earliest = NULL;
    for (struct link *link = waiting_tasks.next; link != &waiting_tasks; link = link->next) {
        struct task *const task = CONTAINER_OF(link, struct task, link);
        if (earliest == NULL || task->due_ms < earliest->due_ms)
            earliest = task;
    }
    return earliest;
}

static void schedule(struct task *task, uint64_t delay_ms)
{
    const uint64_t now_ms = clock_steady_ms();
    if (delay_ms == TASK_IDLE)
        delay_ms = IDLE_INTERVAL_MS - now_ms % IDLE_INTERVAL_MS;
    task->due_ms = delay_ms == TASK_WHEN_WOKEN ? UINT64_MAX : now_ms + delay_ms;
    list_append(&waiting_tasks, &task->link);
    if (task->due_ms < timer_wakes_ms)
        pthread_cond_signal(&timer_changed);
}

static struct job *take_task(struct task *task)
{
    list_remove(&task->link);
    task->is_running = true;
    return &task->job;
}

/* The two functions that run work release the mutex meanwhile, and return what to run next. */

static struct job *run_task(struct task *task)
{
    task->is_woken = false;
    pthread_mutex_unlock(&mutex);
    const uint64_t delay_ms = task->run(task->argument);
    pthread_mutex_lock(&mutex);
    if (task->is_started && task->is_woken)
        return &task->job;
    task->is_running = false;
    if (task->is_started)
        schedule(task, delay_ms);
    else
        pthread_cond_broadcast(&work_ended);
    struct task *const next = earliest_task();
    return next != NULL && next->due_ms <= clock_steady_ms() ? take_task(next) : NULL;
}

static struct job *run_job(struct job *job)
{
    struct job_queue *const queue = job->queue;
    if (queue == NULL)
        return run_task(CONTAINER_OF(job, struct task, job));
    pthread_mutex_unlock(&mutex);
    job->run(job);
    pthread_mutex_lock(&mutex);
    struct job *const next = queue->first;
    if (next != NULL)
        queue->first = next->next;
    else if (--queue->n_running == 0)
        pthread_cond_broadcast(&work_ended);
    return next;
}

static void *run_worker(void *first_job)
{
    struct worker worker = {.has_job = PTHREAD_COND_INITIALIZER, .job = first_job};
    pthread_detach(pthread_self());
    pthread_mutex_lock(&mutex);
    while (worker.job != NULL) {
        worker.job = run_job(worker.job);
        if (worker.job != NULL)
            continue;
        list_append(&idle_workers, &worker.link);
        while (worker.job == NULL && thread_wait_ms(&worker.has_job, &mutex, WORKER_LINGER_MS))
            continue;
        list_remove(&worker.link);
    }
    pthread_mutex_unlock(&mutex);
    pthread_cond_destroy(&worker.has_job);
    return NULL;
}

/* The worker that became idle last is chosen, so that any surplus stays idle and ends. */
static bool hand_to_worker(struct job *job)
{
    if (list_is_empty(&idle_workers))
        return thread_start(&(pthread_t){0}, "tamis-worker", run_worker, job);
    struct worker *const worker = CONTAINER_OF(idle_workers.previous, struct worker, link);
    list_remove(&worker->link);
    worker->job = job;
    pthread_cond_signal(&worker->has_job);
    return true;
}

/* Tasks that are due together are handed out STAGGER_MS apart, so one worker usually runs them all.
 * If no thread can be started, the timer runs them itself. */
static void *run_timer(void *unused)
{
    pthread_mutex_lock(&mutex);
    for (;;) {
        struct task *const task = earliest_task();
        const uint64_t now_ms = clock_steady_ms();
        timer_wakes_ms = task != NULL ? task->due_ms : UINT64_MAX;
        if (task != NULL && task->due_ms <= now_ms) {
            timer_wakes_ms = now_ms + STAGGER_MS;
            for (struct job *job = hand_to_worker(take_task(task)) ? NULL : &task->job;
                 job != NULL;)
                job = run_job(job);
        }
        thread_wait_ms(&timer_changed, &mutex, min_u64(timer_wakes_ms - now_ms, UINT32_MAX));
    }
    return unused;
}

bool scheduler_start(void)
{
    return thread_start(&(pthread_t){0}, "tamis-timer", run_timer, NULL);
}

bool job_submit(struct job_queue *queue, struct job *job)
{
    job->queue = queue;
    job->next = NULL;
    pthread_mutex_lock(&mutex);
    if (queue->n_running < queue->max_running && hand_to_worker(job)) {
        queue->n_running++;
    } else if (queue->n_running > 0) {
        *(queue->first == NULL ? &queue->first : &queue->last->next) = job;
        queue->last = job;
    }
    const bool is_accepted = queue->n_running > 0;
    pthread_mutex_unlock(&mutex);
    return is_accepted;
}

void job_queue_drain(struct job_queue *queue)
{
    pthread_mutex_lock(&mutex);
    while (queue->n_running > 0)
        pthread_cond_wait(&work_ended, &mutex);
    pthread_mutex_unlock(&mutex);
}

void task_start(struct task *task, task_function *run, void *argument, uint64_t delay_ms)
{
    pthread_mutex_lock(&mutex);
    *task = (struct task){.run = run, .argument = argument, .is_started = true};
    schedule(task, delay_ms);
    pthread_mutex_unlock(&mutex);
}

void task_wake(struct task *task)
{
    pthread_mutex_lock(&mutex);
    task->is_woken = true;
    if (task->is_started && !task->is_running && !hand_to_worker(take_task(task))) {
        task->is_running = false;
        schedule(task, 0);
    }
    pthread_mutex_unlock(&mutex);
}

void task_stop(struct task *task)
{
    pthread_mutex_lock(&mutex);
    if (task->is_started)
        list_remove(&task->link);
    task->is_started = false;
    while (task->is_running)
        pthread_cond_wait(&work_ended, &mutex);
    pthread_mutex_unlock(&mutex);
}
