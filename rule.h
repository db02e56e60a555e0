/* SPDX-License-Identifier: MIT */
#ifndef RULE_H
#define RULE_H

#include "opt.h"
#include "ranges.h"
#include "status.h"

#define MAX_RANGES 2048	   /* in one rule */
#define CERTAIN	   1000000 /* a chance, in parts per million */

enum fault {
	FAULT_ERROR,
	FAULT_BAD,
	FAULT_CORRUPT,
	FAULT_DROP,
	FAULT_DELAY,
	FAULT_HANG,
	FAULT_CUT,
	NR_FAULTS
};

enum { ON_READ = 1, ON_WRITE = 2, ON_FLUSH = 4, ON_DISCARD = 8, ON_ALL = 15 };

/* A fault, and when it strikes. A number that is 0 sets no condition. */
struct rule {
	int64_t id, kind, on;
	int64_t after, times, chance, seed;
	int64_t since, lasts, every; /* on the monotonic clock */
	bool no_space;		     /* an error is ENOSPC */
	int64_t min_delay, max_delay;
	int64_t keep, tear; /* of a cut */
	const char *range;  /* or NULL */

	struct records records;		/* which own that text */
	struct ranges ranges;		/* the same, less what writes have healed */
	int64_t hits;			/* as last copied from the counters */
	struct rule_counters *counters; /* in a server */
};

extern const char *const fault_names[NR_FAULTS + 1];

unsigned rule_parse_ops(const char *text);
int rule_parse_delay(struct rule *rule, const char *text);
int rule_check(struct rule *rule, bool has_range);
int rule_parse(struct rule *rule, const char *text, size_t len);
void rule_free(struct rule *rule);
void rule_write(const struct rule *rule, FILE *out);
void rule_print(const struct rule *rule);
void rule_print_json(const struct rule *rule);

#endif
