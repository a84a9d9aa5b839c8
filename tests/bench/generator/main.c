/* The load generator: an AMQP client that shares no protocol code with delayd. */
#include <signal.h>
#include <stdio.h>

#include "core/alloc.h"
#include "runtime/clock.h"
#include "sides.h"
#include "tally.h"

struct run {
    struct tally tally;
    sigset_t signals;
    int64_t deadline_ms;
    bool timed_out;
};

/* Sleeps briefly, and acts on a signal or the time limit. */
static void watch(struct run *run)
{
    int number = sigtimedwait(&run->signals, NULL, &(struct timespec){.tv_nsec = 20000000});
    run->timed_out = clock_monotonic_ms() > run->deadline_ms;
    if (number == SIGUSR1)
        run->tally.stop_publishing = true;
    if (number == SIGTERM || number == SIGINT || run->timed_out)
        run->tally.stop = true;
}

static void print_report(struct run *run, bool with_arrivals)
{
    json_t *report = tally_report(&run->tally, with_arrivals);
    json_object_set_new(report, "timed_out", json_boolean(run->timed_out));
    json_dumpf(report, stdout, JSON_COMPACT | JSON_REAL_PRECISION(16));
    json_decref(report);
    puts("");
    fflush(stdout);
}

static pthread_t start(void *(*side)(void *), struct tally *tally)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, side, tally)) {
        fputs("load: cannot start a thread\n", stderr);
        exit(1);
    }
    return thread;
}

static void publish(struct run *run)
{
    pthread_t publisher = start(publisher_run, &run->tally);
    while (pthread_tryjoin_np(publisher, NULL))
        watch(run);
    print_report(run, false);
}

int main(int argc, char **argv)
{
    struct options options;
    options_parse(&options, argc, argv);
    struct run run = {.deadline_ms = clock_monotonic_ms() + options.timeout_ms};
    tally_init(&run.tally, &options);
    sigemptyset(&run.signals);
    sigaddset(&run.signals, SIGUSR1);
    sigaddset(&run.signals, SIGTERM);
    sigaddset(&run.signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &run.signals, NULL);

    if (options.queues.count) {
        pthread_t consumer = start(consumer_run, &run.tally);
        publish(&run);
        while (!run.tally.stop && !tally_is_settled(&run.tally, clock_wall_us()))
            watch(&run);
        run.tally.stop = true;
        pthread_join(consumer, NULL);
    } else {
        publish(&run);
    }
    print_report(&run, options.queues.count > 0);
    free(run.tally.fates);
    free(run.tally.model_body);
    return run.timed_out;
}
