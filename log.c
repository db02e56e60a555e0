// SPDX-License-Identifier: MIT
/* Messages: one line each, to standard error or, from a detached server, to syslog. */
#include <pthread.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>

#include "log.h"
#include "text.h"

#define LINE_SIZE      (PATH_MAX + 512)
#define LIMIT_LINES    10
#define LIMIT_INTERVAL (5 * SEC)

static bool use_syslog;
static __thread struct log_capture *capture;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char deferred[LIMIT_LINES][320];
static unsigned nr_deferred, dropped;
static int64_t interval_end;
static int deferred_fd = -1;

void log_to_syslog(void)
{
	use_syslog = true;
}

/* From now on, the calling thread's first message is also copied there, unless that is NULL. */
void log_set_capture(struct log_capture *new_capture)
{
	capture = new_capture;
}

struct log_capture *log_get_capture(void)
{
	return capture;
}

/* Not syslog(3), which waits for the log daemon, which may be waiting for our disk. */
static void send_to_syslog(const char *line, size_t len)
{
	static const struct sockaddr_un addr = { AF_UNIX, "/dev/log" };
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return;
	sendto(fd, line, len, 0, (const struct sockaddr *)&addr, sizeof(addr));
	close(fd);
}

static void emit(int priority, const char *fmt, va_list ap)
{
	char text[LINE_SIZE], line[LINE_SIZE];
	size_t len;

	vsnprintf(text, sizeof(text), fmt, ap);
	if (capture && !*capture->text)
		snprintf(capture->text, capture->size, "%s", text);
	if (use_syslog)
		len = sprintf(line, "<%d>ublk[%d]: ", LOG_DAEMON | priority, getpid());
	else
		len = sprintf(line, "ublk: ");

	for (const char *c = text; *c && len < sizeof(line) - 6;) {
		size_t length = text_get_printable_length(c, strnlen(c, 4));

		memcpy(line + len, c, length);
		len += length ?: (size_t)sprintf(line + len, "\\x%02x", (unsigned char)*c);
		c += MAX(length, 1U);
	}
	line[len] = '\n';
	if (use_syslog)
		send_to_syslog(line, len);
	else
		fwrite(line, 1, len + 1, stderr);
}

#define EMIT(priority, fmt)              \
	do {                             \
		va_list ap;              \
		va_start(ap, fmt);       \
		emit(priority, fmt, ap); \
		va_end(ap);              \
	} while (0)

int fail(const char *fmt, ...)
{
	EMIT(LOG_ERR, fmt);
	return EXIT_FAILURE;
}

int misuse(const char *fmt, ...)
{
	EMIT(LOG_ERR, fmt);
	return EXIT_USAGE;
}

void notice(const char *fmt, ...)
{
	EMIT(LOG_NOTICE, fmt);
}

/* Returns a descriptor that becomes readable when log_flush() has something to do. */
int log_defer(void)
{
	memset(deferred, 0, sizeof(deferred));
	return deferred_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

/*
 * For errors that can come with every request. Any thread may call it. It leaves the line for
 * log_flush(), since sending one takes memory, and a queue thread must get by without.
 */
void log_limited(const char *fmt, ...)
{
	static unsigned lines;
	int64_t time = now();
	va_list ap;

	pthread_mutex_lock(&lock);
	if (time >= interval_end) {
		interval_end = time + LIMIT_INTERVAL;
		lines = 0;
	}
	if (lines < LIMIT_LINES && nr_deferred < LIMIT_LINES) {
		va_start(ap, fmt);
		vsnprintf(deferred[nr_deferred++], sizeof(*deferred), fmt, ap);
		va_end(ap);
		lines++;
		eventfd_write(deferred_fd, 1);
	} else if (!dropped++) {
		eventfd_write(deferred_fd, 1);
	}
	pthread_mutex_unlock(&lock);
}

/*
 * Sends the lines of log_limited(). The count of those that it dropped goes once in an interval, or
 * with is_last, at once. Returns the milliseconds until the next call is due, or -1 for none.
 */
int log_flush(bool is_last)
{
	static int64_t report_time; /* of the count, or 0 */
	char lines[LIMIT_LINES][sizeof(*deferred)];
	unsigned count, dropped_count = 0;
	int64_t time = now();

	eventfd_read(deferred_fd, &(eventfd_t){ 0 });
	pthread_mutex_lock(&lock);
	memcpy(lines, deferred, sizeof(lines));
	count = nr_deferred;
	nr_deferred = 0;
	if (dropped && !report_time)
		report_time = interval_end;
	if (is_last || time >= report_time) {
		dropped_count = dropped;
		dropped = 0;
		report_time = 0;
	}
	pthread_mutex_unlock(&lock);
	for (unsigned i = 0; i < count; i++)
		fail("%s", lines[i]);
	if (dropped_count)
		notice("%u more errors were not logged", dropped_count);
	return report_time ? (int)((report_time - time) / MSEC) + 1 : -1;
}
