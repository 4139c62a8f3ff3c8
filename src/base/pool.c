/* The thread pool. A pipeline is a queue of tasks, and each task goes through these states:
 *
 *   unstarted --(a worker takes it, or its owner pops it)--> running --(it returns)--> done --> popped
 *
 * nl_pipeline_free() drops the unstarted ones, and waits for those that are running.
 *
 * Invariants:
 * 1. One lock guards the pool, and every pipeline's queue and counts. No task runs with it held.
 * 2. A pipeline's tasks start in order, and are popped in order. So its queue is: tasks that are running or
 *    done, from `oldest`; then those that have not started, from `unstarted` to `newest`.
 * 3. A pipeline is on the ready list, once, exactly while it has an unstarted task. A fork empties the
 *    list in the child.
 * 4. A thread that waits for a task which has not started runs it itself, and otherwise waits only for tasks
 *    that are running. So nesting cannot deadlock, and everything still works when no thread can be made.
 * 5. A worker starts a task only while fewer than ctx->threads of that pipeline are running, and never if
 *    that is 1. An owner that has joined in counts as running one at all times.
 *
 * Workers serve the newest pipeline first, which finishes nested work before more is begun. They never exit.
 */
#include "base/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/assert.h"

typedef struct task {
    struct task *next;
    nl_task_fn fn;
    void *arg;
    bool done;
    nilas_status status;
    nilas_error error;
} task;

struct nl_pipeline {
    nl_ctx *ctx;
    nl_spelling spelling; /* Of the thread that made it. */
    task *oldest;
    task *newest;
    task *unstarted; /* It, and all after it. The pipeline is on the ready list while this is set. */
    size_t len;
    int running;
    bool joined;
    bool owner_runs; /* One of those that are running. */
    pthread_cond_t task_done;
    nl_pipeline *next_ready;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t work;
    nl_pipeline *ready;
    int workers;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0};

static inline bool is_ready(const nl_pipeline *pipeline)
{
    const nl_pipeline *listed = pool.ready;
    while (listed && listed != pipeline) listed = listed->next_ready;
    return listed != NULL;
}

static void stop_starting(nl_pipeline *pipeline)
{
    pipeline->unstarted = NULL;
    nl_pipeline **link = &pool.ready;
    while (*link && *link != pipeline) link = &(*link)->next_ready;
    if (*link) *link = pipeline->next_ready;
}

/* Called with the lock held, which it lets go of meanwhile. */
static void run_next(nl_pipeline *pipeline)
{
    task *job = pipeline->unstarted;
    NL_ASSERT(job && !job->done);
    pipeline->unstarted = job->next;
    if (!job->next) stop_starting(pipeline);
    pipeline->running++;
    pthread_mutex_unlock(&pool.lock);
    nl_spelling own = nl_spelling_swap(pipeline->spelling);
    job->status = nl_ctx_check(pipeline->ctx, &job->error);
    if (job->status == NILAS_OK) job->status = job->fn(job->arg, &job->error);
    nl_spelling_swap(own);
    pthread_mutex_lock(&pool.lock);
    NL_ASSERT(pipeline->running > 0 && (size_t)pipeline->running <= pipeline->len);
    job->done = true;
    pipeline->running--;
    pthread_cond_signal(&pipeline->task_done);
}

static bool has_room(const nl_pipeline *pipeline)
{
    int busy = pipeline->running + (pipeline->joined && !pipeline->owner_runs);
    return pipeline->ctx->threads > 1 && busy < pipeline->ctx->threads;
}

static void *work(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        nl_pipeline *pipeline = pool.ready;
        while (pipeline && !has_room(pipeline)) pipeline = pipeline->next_ready;
        if (pipeline)
            run_next(pipeline);
        else
            pthread_cond_wait(&pool.work, &pool.lock);
    }
    return unused;
}

static void forget_parent(void)
{
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.work, NULL);
    pool.ready = NULL;
    pool.workers = 0;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

/* All signals are blocked in it, and so go to the program's own threads. */
nilas_status nl_thread_start(pthread_t *out, void *(*run)(void *arg), void *arg, nilas_error *err)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(out, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code) nl_error_set_errno(err, code, "cannot start a thread");
    return code ? nl_errno_status(code) : NILAS_OK;
}

static void add_worker(void)
{
    pthread_t thread;
    if (nl_thread_start(&thread, work, NULL, NULL) != NILAS_OK) return;
    pthread_detach(thread);
    pool.workers++;
}

nl_pipeline *nl_pipeline_new(nl_ctx *ctx)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    nl_pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline) return NULL;
    pipeline->ctx = ctx;
    pipeline->spelling = nl_spelling_now();
    pthread_cond_init(&pipeline->task_done, NULL);
    return pipeline;
}

void nl_pipeline_join_in(nl_pipeline *pipeline)
{
    pipeline->joined = true;
}

static nilas_status push(nl_pipeline *pipeline, nl_task_fn fn, void *arg, bool is_brief, nilas_error *err)
{
    task *job = calloc(1, sizeof *job);
    NL_TRY_ALLOC(job);
    job->fn = fn;
    job->arg = arg;
    int threads = pipeline->ctx->threads;
    pthread_mutex_lock(&pool.lock);
    NL_ASSERT(!pipeline->oldest == !pipeline->newest && !pipeline->oldest == !pipeline->len);
    NL_ASSERT(pipeline->unstarted || !is_ready(pipeline));
    *(pipeline->newest ? &pipeline->newest->next : &pipeline->oldest) = job;
    pipeline->newest = job;
    pipeline->len++;
    if (!pipeline->unstarted) {
        pipeline->unstarted = job;
        pipeline->next_ready = pool.ready;
        pool.ready = pipeline;
    }
    if (threads > 1 && pool.workers < threads) add_worker();
    bool wake = pipeline->joined ? has_room(pipeline) : threads > 1;
    pthread_mutex_unlock(&pool.lock);
    if (wake && !is_brief) pthread_cond_signal(&pool.work);
    return NILAS_OK;
}

nilas_status nl_pipeline_push(nl_pipeline *pipeline, nl_task_fn fn, void *arg, nilas_error *err)
{
    return push(pipeline, fn, arg, false, err);
}

nilas_status nl_pipeline_push_brief(nl_pipeline *pipeline, nl_task_fn fn, void *arg, nilas_error *err)
{
    return push(pipeline, fn, arg, true, err);
}

size_t nl_pipeline_len(const nl_pipeline *pipeline)
{
    return pipeline->len;
}

nilas_status nl_pipeline_pop(nl_pipeline *pipeline, void **out_arg, nilas_error *err)
{
    task *job = pipeline->oldest;
    *out_arg = job ? job->arg : NULL;
    if (!job) return NILAS_OK;
    pthread_mutex_lock(&pool.lock);
    while (pipeline->unstarted == job || (pipeline->joined && pipeline->unstarted && !job->done)) {
        pipeline->owner_runs = true;
        run_next(pipeline);
        pipeline->owner_runs = false;
        /* A worker may have gone to sleep because this thread filled the pipeline's share. */
        if (pipeline->unstarted && has_room(pipeline)) pthread_cond_signal(&pool.work);
    }
    while (!job->done) pthread_cond_wait(&pipeline->task_done, &pool.lock);
    pipeline->oldest = job->next;
    if (!job->next) pipeline->newest = NULL;
    pipeline->len--;
    pthread_mutex_unlock(&pool.lock);
    nilas_status status = job->status;
    if (status != NILAS_OK) nl_error_set(err, status, "%s", job->error.message);
    free(job);
    return status;
}

void nl_pipeline_free(nl_pipeline *pipeline, void (*free_arg)(void *arg))
{
    if (!pipeline) return;
    pthread_mutex_lock(&pool.lock);
    stop_starting(pipeline);
    while (pipeline->running) pthread_cond_wait(&pipeline->task_done, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
    for (task *job = pipeline->oldest, *next; job; job = next) {
        next = job->next;
        if (free_arg) free_arg(job->arg);
        free(job);
    }
    pthread_cond_destroy(&pipeline->task_done);
    free(pipeline);
}

typedef struct loop {
    nl_ctx *ctx;
    nilas_status (*fn)(void *arg, size_t index, nilas_error *err);
    void *arg;
    size_t count;
    atomic_size_t next;
    pthread_mutex_t failure_lock;
    size_t failed_index;
    nilas_status status;
    nilas_error *err;
} loop;

static nilas_status run_loop(void *arg, nilas_error *scratch)
{
    loop *shared = arg;
    for (size_t index; (index = atomic_fetch_add(&shared->next, 1)) < shared->count;) {
        nilas_status status = nl_ctx_check(shared->ctx, scratch);
        if (status == NILAS_OK) status = shared->fn(shared->arg, index, scratch);
        if (status == NILAS_OK) continue;
        atomic_store(&shared->next, shared->count);
        pthread_mutex_lock(&shared->failure_lock);
        if (index < shared->failed_index) {
            shared->failed_index = index;
            shared->status = status;
            nl_error_set(shared->err, status, "%s", scratch->message);
        }
        pthread_mutex_unlock(&shared->failure_lock);
    }
    return NILAS_OK;
}

nilas_status nl_parallel_for(nl_ctx *ctx, size_t count,
                             nilas_status (*fn)(void *arg, size_t index, nilas_error *err), void *arg,
                             nilas_error *err)
{
    loop shared = {ctx, fn, arg, count, 0, PTHREAD_MUTEX_INITIALIZER, SIZE_MAX, NILAS_OK, err};
    size_t threads = NL_MIN(count, (size_t)ctx->threads);
    /* Helpers that cannot be had only cost time: this thread runs whatever is left. */
    nl_pipeline *helpers = threads > 1 ? nl_pipeline_new(ctx) : NULL;
    for (size_t i = 1; helpers && i < threads; i++)
        if (nl_pipeline_push(helpers, run_loop, &shared, NULL) != NILAS_OK) break;
    nilas_error scratch;
    scratch.message[0] = 0;
    run_loop(&shared, &scratch);
    nl_pipeline_free(helpers, NULL);
    return shared.status;
}
