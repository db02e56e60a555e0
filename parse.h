/* SPDX-License-Identifier: MIT */
#ifndef PARSE_H
#define PARSE_H

#include "base.h"

#define TIME_UNITS "ns, us, ms, s, m, h or d"

int parse_number(const char *text, int64_t *value);
int parse_size(const char *text, bool round_down, int64_t *bytes);
int parse_offset(const char *text, int64_t *bytes);
int parse_percent(const char *text, int64_t *value);
int parse_ppm(const char *text, int64_t *value);
int parse_device(const char *text, int64_t *id);
int parse_time(const char *text, int64_t *ns);
int parse_time_range(const char *text, int64_t *min_ns, int64_t *max_ns);
int parse_cpus(const char *text, cpu_set_t *cpus);

#endif
