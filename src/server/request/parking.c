#include "server/request/parking.h"

#include <time.h>

#include "base/clock.h"
#include "base/pool.h"
#include "catalog/history/route.h"

/* Other processes move refs too, and tell nobody. A look reads only shared memory. */
#define LOOK_EVERY_NS 5000000L
#define NS_PER_SECOND 1000000000L

nl_wait_marks nl_parking_marks(nl_parking *parking)
{
    return (nl_wait_marks){{[NL_WAIT_FOR_REFS] = nl_route_stamp(parking->catalog, false),
                            [NL_WAIT_FOR_JOBS] = parking->ended_jobs,
                            [NL_WAIT_FOR_KEYS] = parking->ended_fetches}};
}

static nl_parked *take_due(nl_parking *parking)
{
    nl_parked *due = NULL;
    bool awaits_refs = false;
    nl_wait_marks now = nl_parking_marks(parking);
    int64_t now_ms = nl_monotonic_ms();
    for (nl_parked **link = &parking->first, *one; (one = *link);) {
        if (parking->is_open && one->until_ms > now_ms && one->seen.of[one->kind] == now.of[one->kind]) {
            if (one->kind == NL_WAIT_FOR_REFS) awaits_refs = true;
            link = &one->next;
            continue;
        }
        *link = one->next;
        one->next = due;
        due = one;
    }
    if (awaits_refs) (void)nl_route_stamp(parking->catalog, true);
    return due;
}

static void rest(nl_parking *parking)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + LOOK_EVERY_NS) / NS_PER_SECOND;
    until.tv_nsec = (until.tv_nsec + LOOK_EVERY_NS) % NS_PER_SECOND;
    if (parking->first)
        pthread_cond_timedwait(&parking->stirred, &parking->lock, &until);
    else
        pthread_cond_wait(&parking->stirred, &parking->lock);
}

static void *watch(void *arg)
{
    nl_parking *parking = arg;
    pthread_mutex_lock(&parking->lock);
    while (parking->is_open || parking->first) {
        nl_parked *due = take_due(parking);
        if (!due) {
            rest(parking);
            continue;
        }
        pthread_mutex_unlock(&parking->lock);
        for (nl_parked *next; due; due = next) {
            next = due->next;
            due->wake(due);
        }
        pthread_mutex_lock(&parking->lock);
    }
    pthread_mutex_unlock(&parking->lock);
    return NULL;
}

nilas_status nl_parking_open(nl_parking *parking, nl_catalog *catalog, nilas_error *err)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&parking->stirred, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&parking->lock, NULL);
    parking->catalog = catalog;
    parking->is_open = true;
    nilas_status status = nl_thread_start(&parking->thread, watch, parking, err);
    if (status != NILAS_OK) parking->is_open = false;
    return status;
}

void nl_parking_close(nl_parking *parking)
{
    if (!parking->is_open) return;
    pthread_mutex_lock(&parking->lock);
    parking->is_open = false;
    pthread_cond_signal(&parking->stirred);
    pthread_mutex_unlock(&parking->lock);
    pthread_join(parking->thread, NULL);
}

bool nl_parking_add(nl_parking *parking, nl_parked *parked)
{
    pthread_mutex_lock(&parking->lock);
    bool added = parking->is_open;
    if (added) {
        if (parked->accept) parked->accept(parked);
        parked->next = parking->first;
        parking->first = parked;
        pthread_cond_signal(&parking->stirred);
    }
    pthread_mutex_unlock(&parking->lock);
    return added;
}

void nl_parking_wake(nl_parking *parking)
{
    pthread_mutex_lock(&parking->lock);
    parking->ended_jobs++;
    pthread_cond_signal(&parking->stirred);
    pthread_mutex_unlock(&parking->lock);
}
