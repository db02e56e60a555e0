// SPDX-License-Identifier: MIT
/*
 * Under ThreadSanitizer, one thread logs as a queue does while another captures and frees replies.
 * Then prints the lines and the count that 25 errors in a burst leave.
 */
#include <err.h>
#include <pthread.h>

#include "log.h"

#define ROUND_COUNT 2000

static void *log_requests(UNUSED void *arg)
{
	for (int i = 0; i < ROUND_COUNT; i++)
		notice("request");
	for (int i = 0; i < 25; i++)
		log_limited("error");
	return NULL;
}

int main(void)
{
	pthread_t thread;

	log_defer();
	pthread_create(&thread, NULL, log_requests, NULL);
	for (int i = 0; i < ROUND_COUNT; i++) {
		struct log_capture capture = { calloc(1, 16), 16 };

		log_set_capture(&capture);
		sched_yield();
		notice("reply");
		log_set_capture(NULL);
		if (strcmp(capture.text, "reply"))
			errx(1, "captured '%s', expected 'reply'", capture.text);
		free(capture.text);
		log_flush(false);
	}
	pthread_join(thread, NULL);
	log_flush(true);
	return 0;
}
