/* SPDX-License-Identifier: MIT */
#ifndef MOUNTS_H
#define MOUNTS_H

#include "base.h"

#define MAX_MOUNT_DEVICES 64

struct mount {
	unsigned id;
	dev_t dev;
	const char *point, *type, *source;
	const char *options; /* of its file system, with octal escapes */
};

/* The block devices of one file system. */
struct device_list {
	int count;
	dev_t numbers[MAX_MOUNT_DEVICES];
};

struct swap {
	char path[PATH_MAX];
	dev_t device; /* the swap itself, or its file's file system */
};

FILE *mounts_open(void);
bool mounts_next(FILE *table, struct mount *mount);
int mounts_swaps(struct swap **swaps);
bool mounts_is_swap(const char *path);
bool mounts_get_btrfs_devices(const char *name, struct device_list *devices);
void mounts_get_devices(const struct mount *mount, struct device_list *devices);
void mounts_get_file_devices(const char *path, dev_t file_dev, struct device_list *devices);
int mounts_open_root(const struct mount *mount);
void mounts_drop(bool (*keep)(const char *point, const char *arg), const char *arg);
int mounts_enter(int ns, unsigned long propagation);
int mounts_unshare(unsigned long propagation, bool (*keep)(const char *point, const char *arg));

#endif
