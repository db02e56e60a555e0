// SPDX-License-Identifier: MIT
/*
 * A disk from its users' side: claims, mounts and the page cache. A server must never do any of
 * this in its own process. If it were killed meanwhile, it would wait for itself forever.
 */
#include <sys/mount.h>
#include <sys/wait.h>

#include "bounded.h"
#include "disk.h"
#include "fds.h"
#include "log.h"
#include "mounts.h"
#include "node.h"
#include "proc.h"
#include "stack.h"
#include "sysfs.h"
#include "util.h"

/* Another server that is starting holds a copy of every mount for a moment. */
#define CLAIM_WAIT (500 * MSEC)

static bool is_mount_of(const struct mount *mount, const char *name)
{
	struct device_list devices;
	char disk[DISK_NAME_SIZE];

	mounts_get_devices(mount, &devices);
	for (int i = 0; i < devices.count; i++)
		if ((sysfs_disk_of(devices.numbers[i], disk) && !strcmp(disk, name)) ||
		    (sysfs_name_of(devices.numbers[i], disk) && !strcmp(disk, name)))
			return true;
	return false;
}

/* Where the disk called name, or a partition of it, is mounted: anywhere, or above a path. */
const char *disk_mount(const char *name, const char *above)
{
	static char point[PATH_MAX];
	FILE *table = mounts_open();
	struct mount mount;

	while (mounts_next(table, &mount)) {
		if ((above && !path_contains(mount.point, above)) || !is_mount_of(&mount, name))
			continue;
		snprintf(point, sizeof(point), "%s", mount.point);
		fclose(table);
		return point;
	}
	return NULL;
}

/* Says who has claimed the block device called name, in words that follow "is". */
const char *disk_claimant(const char *name)
{
	const char *who = disk_mount(name, NULL), *upper;

	if (who)
		return xformat("mounted on %s", who);
	if (disk_is_swap(name, false))
		return "in use as swap";
	upper = stack_upper(name);
	who = proc_holders(name, NULL);
	if (who && upper)
		return xformat("claimed, and open in %s, under %s", who, stack_label(upper));
	if (upper)
		return xformat("part of %s", stack_label(upper));
	return who ? xformat("claimed, and open in %s", who) :
		     "mounted in another namespace, or in use as swap or by another device";
}

/*
 * Whether the disk called name, a partition of it or a file on it is in use as swap. With
 * in_doubt, a swap file that no path leads to any more counts too.
 */
bool disk_is_swap(const char *name, bool in_doubt)
{
	struct swap *swaps;
	int count = mounts_swaps(&swaps);
	char disk[DISK_NAME_SIZE];
	bool found = false;

	for (int i = 0; i < count; i++)
		found |= swaps[i].device ?
				 sysfs_disk_of(swaps[i].device, disk) && !strcmp(disk, name) :
				 in_doubt;
	free(swaps);
	return found;
}

/*
 * Opens the disk and its partitions, and claims them against new mounts if nobody else has.
 * -ENODEV or -ENXIO if the disk is gone.
 */
int disk_open(struct disk *disk, const struct dev *dev)
{
	const char *name = dev_name(dev);
	int64_t end = now() + CLAIM_WAIT;
	int fd, count;

	do
		fd = node_open("block", name, O_RDONLY | O_EXCL);
	while (fd == -EBUSY && !disk_mount(name, NULL) && retry_until(end));

	*disk = (struct disk){ .claimed = fd < 0 && (fd == -EBUSY || disk_mount(name, NULL)) };
	if (fd < 0)
		fd = node_open("block", name, O_RDONLY);
	if (fd < 0)
		return sysfs_number_of("block", name) || !sysfs_is_readable() ? fd : -ENODEV;
	disk->fds[disk->count++] = fd;
	disk->claimed = disk->claimed || stack_has_kernel_loop(name);

	count = sysfs_parts(name, &disk->names);
	for (int i = 1; i < count && disk->count < DISK_MAX_NODES; i++) {
		fd = node_open("block", disk->names[i], O_RDONLY);
		if (fd < 0)
			continue;
		memmove(disk->names[disk->count], disk->names[i], DISK_NAME_SIZE);
		disk->fds[disk->count++] = fd;
	}
	return 0;
}

/*
 * Whether someone has claimed the disk, even while its requests hang. The kernel refuses a claim
 * at once, but may take forever to grant one; so a child asks.
 */
bool disk_is_claimed(const struct dev *dev)
{
	int64_t end = now() + CLAIM_WAIT;
	int status = 0;
	pid_t pid = fork();

	if (pid < 0) /* the answer that changes nothing */
		return true;
	if (!pid) {
		int fd;

		fds_close_others(-1);
		do
			fd = node_open("block", dev_name(dev), O_RDONLY | O_EXCL);
		while (fd == -EBUSY && retry_until(end - CLAIM_WAIT / 2));
		_exit(fd == -EBUSY);
	}
	while (!waitpid(pid, &status, WNOHANG) && retry_until(end + CLAIM_WAIT))
		;
	return status || stack_has_kernel_loop(dev_name(dev));
}

/* As disk_open(), for a disk that nobody else may have claimed. Returns an exit status. */
int disk_claim(struct disk *disk, const struct dev *dev)
{
	int err = disk_open(disk, dev);

	if (err)
		return fail("%s: cannot open: %s", dev->path, strerror(-err));
	if (!disk->claimed)
		return 0;
	disk_close(disk);
	return fail("%s: is %s; release it first", dev->path, disk_claimant(dev_name(dev)));
}

void disk_close(struct disk *disk)
{
	while (disk->count)
		close(disk->fds[--disk->count]);
	free(disk->names);
	disk->names = NULL;
}

/* Whether the page cache may hold writes that have not reached the server. Never waits. */
bool disk_is_dirty(const struct disk *disk)
{
	for (unsigned i = 0; i < disk->count; i++) {
		uint64_t everything[2] = { 0, 0 };
		struct kcachestat stat;

		if (syscall(SYS_cachestat, disk->fds[i], everything, &stat, 0) || stat.dirty ||
		    stat.writeback)
			return true;
	}
	return disk->claimed;
}

/*
 * Sends dirty pages to the server, without a flush. Fails if any write has failed that nobody
 * was told of, or any since disk_open(), and can still say so once the disk is gone.
 */
int disk_write_back(const struct disk *disk)
{
	int err = 0;

	for (unsigned i = 0; i < disk->count; i++) {
		if (sync_file_range(disk->fds[i], 0, 0,
				    SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
					    SYNC_FILE_RANGE_WAIT_AFTER))
			err = -errno;
	}
	return err;
}

/* Waits for the writes under way, and makes disk_write_back() blind to those that have failed. */
void disk_forget_errors(const struct disk *disk)
{
	for (unsigned i = 0; i < disk->count; i++)
		sync_file_range(disk->fds[i], 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE);
}

/* Empties the page cache. A dirty page is written first, or fails to be. */
void disk_drop_cache(const struct disk *disk)
{
	for (unsigned i = 0; i < disk->count; i++) {
		fsync(disk->fds[i]);
		posix_fadvise(disk->fds[i], 0, 0, POSIX_FADV_DONTNEED);
	}
}

static bool has_cached_pages(const struct disk *disk)
{
	struct kcachestat stat;

	for (unsigned i = 0; i < disk->count; i++)
		if (!syscall(SYS_cachestat, disk->fds[i], (uint64_t[]){ 0, 0 }, &stat, 0) &&
		    stat.cached)
			return true;
	return false;
}

/*
 * As disk_drop_cache(), for a disk whose contents are about to change or have changed. A page that
 * is mapped, or in a pipe, cannot be dropped and would show the old ones. Returns an exit status.
 */
int disk_empty_cache(const struct disk *disk, const struct dev *dev)
{
	int64_t end;
	const char *users;

	step("dropping the page cache of %s", dev->path);
	disk_drop_cache(disk);
	for (end = now() + CLAIM_WAIT; has_cached_pages(disk); disk_drop_cache(disk)) {
		if (retry_until(end))
			continue;
		users = proc_find_mappers(dev_name(dev)) ?: proc_holders(dev_name(dev), NULL);
		return fail("%s: its cached pages are mapped or in use by %s; release them first",
			    dev->path,
			    users ? users : "a pipe, or a process in another PID namespace");
	}
	return 0;
}

int disk_scan_partitions(const struct dev *dev)
{
	int fd = node_open("block", dev_name(dev), O_RDONLY), err;
	int64_t end = now() + CLAIM_WAIT;

	if (fd < 0)
		return fd;
	do
		err = ioctl(fd, BLKRRPART) ? -errno : 0;
	while (err == -EBUSY && retry_until(end));
	close(fd);
	return err;
}

/* After all of a disk's bytes may have changed, its partition table too. Returns an exit status. */
int disk_changed(const struct dev *dev)
{
	disk_scan_partitions(dev);
	write_text("change", "/sys/block/%s/uevent", dev_name(dev)); /* for udev to look again */
	return node_make_disk(dev_name(dev));
}
