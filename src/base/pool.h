/* Work on all cores. One pool serves the process; its threads start on first use, and again after a fork.
 * A thread that waits for a task which has not started runs it itself, so tasks may start and wait for tasks
 * of their own. With one thread, that is the only way tasks run. Never let a task wait for another task
 * except through this header. */
#ifndef NL_BASE_POOL_H
#define NL_BASE_POOL_H

#include <pthread.h>

#include "base/ctx.h"

/* A thread beside the pool, for work that waits. It takes no signals. The caller joins it. */
nilas_status nl_thread_start(pthread_t *out, void *(*run)(void *arg), void *arg, nilas_error *err);

typedef nilas_status (*nl_task_fn)(void *arg, nilas_error *err);

/* Calls fn(arg, i, err) for each i below `count`, in rising order of start, and returns when all calls
 * have. A failure or a cancellation stops further calls; the error is that of the lowest index. */
nilas_status nl_parallel_for(nl_ctx *ctx, size_t count,
                             nilas_status (*fn)(void *arg, size_t index, nilas_error *err), void *arg,
                             nilas_error *err);

/* Tasks that run in the background and are collected in the order they were pushed: the shape of
 * read-ahead and write-behind. One thread at a time uses a pipeline, and bounds its length. */
typedef struct nl_pipeline nl_pipeline;

/* NULL when memory ran out. */
nl_pipeline *nl_pipeline_new(nl_ctx *ctx);
/* For a user that computes between its calls, and seldom blocks: it counts as one of ctx->threads, and runs
 * later tasks while it would wait. Call it before the first push. */
void nl_pipeline_join_in(nl_pipeline *pipeline);
/* On failure `arg` was not taken. */
nilas_status nl_pipeline_push(nl_pipeline *pipeline, nl_task_fn fn, void *arg, nilas_error *err);
/* The same for a task that takes less time than waking a thread, and is here only to keep its place in line.
 */
nilas_status nl_pipeline_push_brief(nl_pipeline *pipeline, nl_task_fn fn, void *arg, nilas_error *err);
/* Tasks pushed and not yet popped. */
size_t nl_pipeline_len(const nl_pipeline *pipeline);
/* Waits for the oldest task and returns its status. Sets *out_arg even when the task failed; to NULL
 * when the pipeline is empty. */
nilas_status nl_pipeline_pop(nl_pipeline *pipeline, void **out_arg, nilas_error *err);
/* Drops tasks that have not started, waits for the others, and passes the `arg` of each to `free_arg`,
 * which may be NULL. */
void nl_pipeline_free(nl_pipeline *pipeline, void (*free_arg)(void *arg));

#endif
