#include "runtime/worker.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/alloc.h"

struct worker {
    pthread_t thread;
    int finished;
    void (*work)(void *task);
    void (*done)(void *task);
    void *task;
};

static unsigned running;

static void *run(void *context)
{
    struct worker *worker = context;
    worker->work(worker->task);
    eventfd_write(worker->finished, 1);
    return NULL;
}

static void on_finished(evutil_socket_t descriptor, short what, void *context)
{
    (void)what;
    struct worker *worker = context;
    pthread_join(worker->thread, NULL);
    close(descriptor);
    running--;
    worker->done(worker->task);
    free(worker);
}

void worker_start(struct event_base *base, void (*work)(void *task), void (*done)(void *task),
                  void *task)
{
    struct worker *worker = xmalloc(sizeof *worker);
    *worker = (struct worker){
        .finished = eventfd(0, EFD_CLOEXEC), .work = work, .done = done, .task = task};
    if (worker->finished < 0 ||
        event_base_once(base, worker->finished, EV_READ, on_finished, worker, NULL) != 0 ||
        pthread_create(&worker->thread, NULL, run, worker) != 0) {
        fputs("cannot start a thread: out of memory, threads or file descriptors\n", stderr);
        _Exit(EXIT_FAILURE);
    }
    running++;
}

bool worker_any_running(void)
{
    return running > 0;
}
