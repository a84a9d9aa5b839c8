/* The two threads. Each takes the struct tally, reconnects by itself and ends on its `stop`. */
#ifndef LOAD_SIDES_H
#define LOAD_SIDES_H

/* Also ends when each number has been sent, once, and answered or cut off. */
void *publisher_run(void *shared);

void *consumer_run(void *shared);

#endif
