/* SPDX-License-Identifier: MIT */
#ifndef DISK_H
#define DISK_H

#include "device.h"

#define DISK_MAX_NODES 257

struct disk {
	int fds[DISK_MAX_NODES]; /* the whole disk, then its partitions */
	char (*names)[DISK_NAME_SIZE];
	unsigned count;
	bool claimed; /* by someone else */
};

const char *disk_mount(const char *name, const char *above);
const char *disk_claimant(const char *name);
bool disk_is_swap(const char *name, bool in_doubt);
int disk_open(struct disk *disk, const struct dev *dev);
bool disk_is_claimed(const struct dev *dev);
int disk_claim(struct disk *disk, const struct dev *dev);
void disk_close(struct disk *disk);
bool disk_is_dirty(const struct disk *disk);
int disk_write_back(const struct disk *disk);
void disk_forget_errors(const struct disk *disk);
void disk_drop_cache(const struct disk *disk);
int disk_empty_cache(const struct disk *disk, const struct dev *dev);
int disk_scan_partitions(const struct dev *dev);
int disk_changed(const struct dev *dev);

#endif
