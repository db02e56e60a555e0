// SPDX-License-Identifier: MIT
/*
 * Stopping every queue thread for a moment, with no request under way. New requests wait.
 * Each thread's ring polls one eventfd, so a pause costs nothing until it is asked for.
 */
#include <pthread.h>
#include <sys/eventfd.h>

#include "pause.h"
#include "util.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static unsigned running; /* threads that are neither parked nor done */
static unsigned parked_count, ended_pause_count;
static bool wanted;
static int event = -1, *wake_fds, nr_wake_fds;

/*
 * Adds a thread, with the eventfd that it sleeps on when idle. Its ring would signal that too, but
 * some kernels lose a signal that another eventfd has caused. Returns 0 or a negative errno.
 */
int pause_init(int wake_fd)
{
	pthread_condattr_t attr;

	if (event < 0) {
		pthread_condattr_init(&attr);
		pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
		pthread_cond_init(&changed, &attr);
		event = eventfd(0, EFD_CLOEXEC);
	}
	APPEND(wake_fds, nr_wake_fds) = wake_fd;
	return event < 0 ? -errno : 0;
}

/* It becomes readable anew whenever pause_wanted() changes. */
int pause_fd(void)
{
	return event;
}

/* Has each thread offer its held requests to the filters again. Any thread may call it. */
void pause_wake_threads(void)
{
	eventfd_write(event, 1);
	for (int i = 0; i < nr_wake_fds; i++)
		eventfd_write(wake_fds[i], 1);
}

bool pause_wanted(void)
{
	return LOAD_ACQUIRE(wanted);
}

/* A thread calls this before it touches a request. It waits out a pause. */
void pause_enter(void)
{
	pthread_mutex_lock(&lock);
	while (wanted)
		pthread_cond_wait(&changed, &lock);
	running++;
	pthread_mutex_unlock(&lock);
}

/*
 * Waits out a pause, for a thread with no request under way. The next pause then waits for the
 * thread anew, so requests that came during this one see what it has changed, however brief.
 */
void pause_park(void)
{
	pthread_mutex_lock(&lock);
	if (wanted) {
		running--;
		parked_count++;
		pthread_cond_broadcast(&changed);
		for (unsigned before = ended_pause_count; ended_pause_count == before;)
			pthread_cond_wait(&changed, &lock);
	}
	pthread_mutex_unlock(&lock);
}

/* For a thread that is done. */
void pause_leave(void)
{
	pthread_mutex_lock(&lock);
	running--;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

void pause_end(void)
{
	pthread_mutex_lock(&lock);
	STORE_RELEASE(wanted, false);
	running += parked_count;
	parked_count = 0;
	ended_pause_count++;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
	pause_wake_threads();
}

/* Returns once all threads have stopped. If some request is stuck, they go on: -ETIMEDOUT. */
int pause_begin(int64_t timeout)
{
	struct timespec end;
	int err = 0;

	clock_gettime(CLOCK_MONOTONIC, &end);
	end.tv_sec += timeout / SEC + 1;
	pthread_mutex_lock(&lock);
	STORE_RELEASE(wanted, true);
	pause_wake_threads();
	while (running && !err)
		err = pthread_cond_timedwait(&changed, &lock, &end);
	pthread_mutex_unlock(&lock);
	if (err)
		pause_end();
	return -err;
}
