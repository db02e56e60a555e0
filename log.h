/* SPDX-License-Identifier: MIT */
#ifndef LOG_H
#define LOG_H

#include "base.h"

struct log_capture {
	char *text; /* must start empty */
	size_t size;
};

void log_to_syslog(void);
void log_set_capture(struct log_capture *capture);
struct log_capture *log_get_capture(void);
int fail(const char *fmt, ...) PRINTF_LIKE(1);
int misuse(const char *fmt, ...) PRINTF_LIKE(1);
void notice(const char *fmt, ...) PRINTF_LIKE(1);
int log_defer(void);
void log_limited(const char *fmt, ...) PRINTF_LIKE(1);
int log_flush(bool is_last);

#endif
