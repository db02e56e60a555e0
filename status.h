/* SPDX-License-Identifier: MIT */
#ifndef STATUS_H
#define STATUS_H

#include "device.h"

#define MAX_RULES	 64
#define STATUS_FILE_SIZE 4096 /* without the log of healed ranges, which follows */

/*
 * The start of the file ID.status. Its server maps it, so an update needs no memory and no system
 * call, and outlives a kill. It is a stored format: add fields only at the end. Errors are negative
 * errnos.
 */
struct status {
	int64_t token;

	/* Writes and flushes that failed although no fault rule or power cut asked for that. */
	int32_t write_error; /* the first, or 0 */
	uint32_t is_reset_since_error;

	int32_t flush_error;	 /* of a write-back, for the next flush to return */
	uint32_t is_crash_lossy; /* set while a loop that cannot be recovered is served */

	/* With -r or -e: to compare with the block layer's count, which has the driver's failures too. */
	uint64_t served_write_sectors;
	uint64_t unserved_write_sectors; /* the difference, when it was last taken */
	uint64_t unserved_before_reset;

	/* For the disk of a run: 0, or 1 more than the id of a disk added under it that lost writes. */
	uint64_t nested_loss_id;

	uint32_t has_injected_fault; /* which may explain an error that a file system reports */
	uint32_t is_image_stale;

	uint64_t healed_range_count;
	struct rule_counters {
		int64_t rule_id, match_count, hit_count;
	} rules[MAX_RULES];
};

_Static_assert(sizeof(struct status) <= STATUS_FILE_SIZE, "struct status overlaps the log");

/* In a server. Until status_attach(), it points to zeroes and the descriptor is -1. */
extern struct status *server_status;
extern int server_status_fd;

int status_attach(const struct dev *dev);
struct status *status_map(const struct dev *dev);
void status_unmap(struct status *status);
void status_record_loss(struct status *status, int err);
void status_tell_run(const struct dev *dev);
bool status_counts_writes(const struct dev *dev);
void status_count_unserved_writes(struct status *status, const struct dev *dev);
char *status_describe_loss(const struct status *status, const struct dev *dev);

#endif
