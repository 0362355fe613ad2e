/* A parallel region ends when all its threads have arrived, so on a busy machine each region would wait for
 * threads that the system has not even started. Here the caller stays outside the region. It posts its tasks,
 * starts on them at once, and in the end waits only for those that a helper has taken.
 *
 * The helpers are one OpenMP team for each calling thread. Their region lasts until they have been idle for a
 * while, and is opened by a host thread, which stands in for the caller and sleeps.
 */
#define _POSIX_C_SOURCE 200809L
#include "runtime/team.h"

#ifdef _OPENMP
#include <omp.h>
#endif

#if !defined(_OPENMP) || defined(_WIN32)

void run_on_team(task_function function, void *job, ptrdiff_t n_tasks, int n_threads)
{
    ptrdiff_t task;
#ifdef _OPENMP
#pragma omp parallel for num_threads(n_threads) schedule(dynamic)
    for (task = 0; task < n_tasks; task++)
        function(job, task, omp_get_thread_num());
#else
    (void)n_threads;
    for (task = 0; task < n_tasks; task++)
        function(job, task, 0);
#endif
}

#else

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "simd/arch/pause.h"

enum {
    HELPER_SPIN_NS = 1000000, /* covers the Python between two calls; a helper gives way to any other thread */
    CALLER_SPIN_NS = 100000,  /* about twice what it costs to sleep and wake */
    IDLE_NS = 200000000,
};

typedef struct {
    task_function function;
    void *job;
    ptrdiff_t n_tasks;
    atomic_ptrdiff_t next;
} task_list;

/* Everything is written under the mutex. The atomic fields are also read without it, by those who spin. */
typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t posted, finished, disbanded;
    task_list *tasks; /* NULL between calls */
    atomic_uint n_posts;
    atomic_int n_working, is_over;
    int size, n_seats, n_asleep, n_owners; /* the caller and the host own it */
} team;

static pthread_key_t own_team;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static int has_key;

static long long now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1000000000LL * time.tv_sec + time.tv_nsec;
}

static void take_tasks(task_list *tasks, int thread)
{
    for (ptrdiff_t task; (task = atomic_fetch_add(&tasks->next, 1)) < tasks->n_tasks;)
        tasks->function(tasks->job, task, thread);
}

/* Under the mutex. */
static void disband(team *t)
{
    t->is_over = 1;
    pthread_cond_broadcast(&t->posted);
    pthread_cond_signal(&t->disbanded);
}

static void let_go(void *context)
{
    team *t = context;
    pthread_mutex_lock(&t->mutex);
    disband(t);
    const int is_last = --t->n_owners == 0;
    pthread_mutex_unlock(&t->mutex);
    if (is_last) {
        pthread_mutex_destroy(&t->mutex);
        pthread_cond_destroy(&t->posted);
        pthread_cond_destroy(&t->finished);
        pthread_cond_destroy(&t->disbanded);
        free(t);
    }
}

/* Returns with the mutex held, after a later post than `seen` or once the team is over. */
static void await_post(team *t, unsigned seen, int spins)
{
    const long long until = now_ns() + HELPER_SPIN_NS;
    while (spins && t->n_posts == seen && !t->is_over && now_ns() < until) {
        sched_yield();
        for (int i = 0; i < 64 && t->n_posts == seen; i++)
            PAUSE();
    }
    pthread_mutex_lock(&t->mutex);
    t->n_asleep++;
    while (t->n_posts == seen && !t->is_over)
        pthread_cond_wait(&t->posted, &t->mutex);
    t->n_asleep--;
}

static void help(team *t)
{
    unsigned seen = 0;
    for (int was_wanted = 0;;) {
        await_post(t, seen, was_wanted);
        if (t->is_over)
            break;
        seen = t->n_posts;
        was_wanted = t->n_seats > 0;
        const int thread = was_wanted ? t->n_seats-- : 0;
        task_list *tasks = t->tasks;
        if (was_wanted && tasks && tasks->next < tasks->n_tasks) {
            t->n_working++;
            pthread_mutex_unlock(&t->mutex);
            take_tasks(tasks, thread);
            pthread_mutex_lock(&t->mutex);
            if (--t->n_working == 0)
                pthread_cond_signal(&t->finished);
        }
        pthread_mutex_unlock(&t->mutex);
    }
    pthread_mutex_unlock(&t->mutex);
}

static void watch_for_idleness(team *t)
{
    pthread_mutex_lock(&t->mutex);
    while (!t->is_over) {
        const unsigned seen = t->n_posts;
        const int was_idle = !t->tasks && !t->n_working;
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + IDLE_NS) / 1000000000;
        until.tv_nsec = (until.tv_nsec + IDLE_NS) % 1000000000;
        if (pthread_cond_timedwait(&t->disbanded, &t->mutex, &until) && was_idle && t->n_posts == seen)
            disband(t);
    }
    pthread_mutex_unlock(&t->mutex);
}

static void *host(void *context)
{
    team *t = context;
#pragma omp parallel num_threads(t->size)
    if (omp_get_thread_num() == 0)
        watch_for_idleness(t);
    else
        help(t);
    let_go(t);
    return NULL;
}

static team *new_team(int size)
{
    pthread_t thread;
    team *t = malloc(sizeof(team));
    if (!t)
        return NULL;
    *t = (team){.mutex = PTHREAD_MUTEX_INITIALIZER, .posted = PTHREAD_COND_INITIALIZER,
                .finished = PTHREAD_COND_INITIALIZER, .disbanded = PTHREAD_COND_INITIALIZER,
                .size = size, .n_owners = 2};
    if (pthread_create(&thread, NULL, host, t) != 0) {
        free(t);
        return NULL;
    }
    pthread_detach(thread);
    return t;
}

/* The team's threads do not exist in a forked child, and one of them may have held its mutex. */
static void forget_team(void) { pthread_setspecific(own_team, NULL); }

static void make_key(void)
{
    has_key = pthread_key_create(&own_team, let_go) == 0 && pthread_atfork(NULL, NULL, forget_team) == 0;
}

/* NULL if the system has no room for one. */
static team *team_of_at_least(int size)
{
    pthread_once(&key_once, make_key);
    if (!has_key)
        return NULL;
    team *t = pthread_getspecific(own_team);
    if (t && t->size >= size && !t->is_over)
        return t;
    if (t)
        let_go(t);
    if (pthread_setspecific(own_team, t = new_team(size)) == 0 || !t)
        return t;
    let_go(t);
    return NULL;
}

void run_on_team(task_function function, void *job, ptrdiff_t n_tasks, int n_threads)
{
    task_list tasks = {function, job, n_tasks, 0};
    const int n_helpers = (n_tasks < n_threads ? (int)n_tasks : n_threads) - 1;
    team *t = team_of_at_least(n_helpers + 1);
    if (!t) {
        take_tasks(&tasks, 0);
        return;
    }
    pthread_mutex_lock(&t->mutex);
    t->tasks = &tasks, t->n_seats = n_helpers, t->n_posts++;
    const int n_to_wake = n_helpers - (t->size - 1 - t->n_asleep);
    pthread_mutex_unlock(&t->mutex);
    for (int i = 0; i < n_to_wake; i++)
        pthread_cond_signal(&t->posted);

    take_tasks(&tasks, 0);

    for (const long long until = now_ns() + CALLER_SPIN_NS; t->n_working && now_ns() < until;)
        PAUSE();
    pthread_mutex_lock(&t->mutex);
    t->tasks = NULL;
    while (t->n_working)
        pthread_cond_wait(&t->finished, &t->mutex);
    pthread_mutex_unlock(&t->mutex);
}

#endif
