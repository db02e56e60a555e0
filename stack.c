// SPDX-License-Identifier: MIT
/*
 * What stands on what. A layer is a whole disk; it stands on another if it uses that disk, a
 * partition of it, or a file on it. Device-mapper, md, the kernel's loop and our own all stack.
 */
#include <linux/dm-ioctl.h>
#include <linux/loop.h>
#include <linux/major.h>
#include <linux/raid/md_u.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include "identity.h"
#include "mounts.h"
#include "node.h"
#include "parse.h"
#include "stack.h"
#include "state.h"
#include "sysfs.h"
#include "util.h"

#define BUSY_WAIT (5 * SEC) /* for udev, or an unmount, to let go of a layer */

static bool is_kind(const char *name, const char *kind)
{
	return !strncmp(name, kind, strlen(kind));
}

/* Zeroes if the disk called name is not a kernel loop. */
static struct loop_info64 get_kernel_loop_info(const char *name)
{
	struct loop_info64 info = { 0 };
	int fd;

	if (!path_exists("/sys/block/%s/loop", name))
		return info;
	fd = node_open("block", name, O_RDONLY);
	ioctl(fd, LOOP_GET_STATUS64, &info);
	close(fd);
	return info;
}

/* The block device that a kernel loop serves, or the file system of its file. 0 for none. */
static dev_t under_kernel_loop(const char *name)
{
	struct loop_info64 info = get_kernel_loop_info(name);

	return info.lo_rdevice ? info.lo_rdevice : info.lo_device;
}

/* The name of a kernel loop that serves a regular file, or NULL. */
const char *stack_find_kernel_loop(const struct stat *file)
{
	DIR *dir = dir_open("/sys/block");
	const char *name, *found = NULL;

	while ((name = dir_next(dir))) {
		struct loop_info64 info = get_kernel_loop_info(name);

		if (!found && info.lo_device == file->st_dev && info.lo_inode == file->st_ino)
			found = xformat("%s", name);
	}
	return found;
}

static void find_file_of_ublk(struct layer *layer)
{
	struct settings set;
	int64_t id;

	if (parse_device(layer->name, &id) || state_load(&set, geteuid(), (int)id))
		return;
	layer->token = set.token;
	layer->file_dev = identity_device(set.identity);
	layer->file = records_get(&set.records, "file") ?: records_get(&set.records, "from");
}

static void find_file_of_kernel_loop(struct layer *layer)
{
	char path[PATH_MAX];

	layer->file_dev = under_kernel_loop(layer->name);
	if (read_text(path, sizeof(path), "/sys/block/%s/loop/backing_file", layer->name) > 0)
		layer->file = xformat("%s", path);
}

static void add_layer(struct stack *stack, const char *name)
{
	struct layer *layer = &APPEND(stack->layers, stack->count);
	DIR *slaves = dir_open("/sys/block/%s/slaves", name);
	char(*parts)[DISK_NAME_SIZE];
	int count = sysfs_parts(name, &parts);
	const char *slave;

	*layer = (struct layer){ .label = stack_label(name) };
	snprintf(layer->name, sizeof(layer->name), "%s", name);
	if (is_kind(name, "ublkb"))
		find_file_of_ublk(layer);
	else
		find_file_of_kernel_loop(layer);
	for (int i = 0; i < count; i++)
		APPEND(layer->numbers, layer->nr_numbers) = sysfs_number_of("block", parts[i]);
	free(parts);

	while ((slave = dir_next(slaves)))
		APPEND(layer->lowers, layer->nr_lowers) = sysfs_number_of("block", slave);
}

/* Every disk of the machine. Only short-lived processes do this, so nothing frees the result. */
void stack_scan(struct stack *stack)
{
	DIR *dir = dir_open("/sys/block");
	const char *name;

	*stack = (struct stack){ NULL, 0 };
	while ((name = dir_next(dir)))
		add_layer(stack, name);
	stack_learn_mounts(stack);
}

/* Finds the block devices under the layers' files, as far as the mounts that we now see show them. */
void stack_learn_mounts(struct stack *stack)
{
	for_each_layer(layer, stack) {
		struct device_list devices = { .count = 0 };

		if (layer->file_dev)
			mounts_get_file_devices(layer->file, layer->file_dev, &devices);
		for (int i = 0; i < devices.count; i++)
			APPEND(layer->lowers, layer->nr_lowers) = devices.numbers[i];
		if (devices.count)
			layer->file_dev = 0;
	}
}

static bool has_number(const struct layer *layer, dev_t number)
{
	for (int i = 0; number && i < layer->nr_numbers; i++)
		if (layer->numbers[i] == number)
			return true;
	return false;
}

/* Whether a mount is of the layer or of one of its partitions. */
bool stack_has_mount(const struct layer *layer, const struct mount *mount)
{
	struct device_list devices;

	mounts_get_devices(mount, &devices);
	for (int i = 0; i < devices.count; i++)
		if (has_number(layer, devices.numbers[i]))
			return true;
	return false;
}

/* The layer that a block device belongs to, or NULL. */
struct layer *stack_find(const struct stack *stack, dev_t number)
{
	for_each_layer(layer, stack)
		if (has_number(layer, number))
			return layer;
	return NULL;
}

struct layer *stack_named(const struct stack *stack, const char *name)
{
	for_each_layer(layer, stack)
		if (!strcmp(layer->name, name))
			return layer;
	return NULL;
}

static bool stands_on(const struct layer *upper, const struct layer *lower)
{
	for (int i = 0; i < upper->nr_lowers; i++)
		if (has_number(lower, upper->lowers[i]))
			return true;
	return false;
}

/* Calls fn once for base and each layer above it that it has not seen yet, from the top down. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the stack is high */
void stack_walk(struct stack *stack, struct layer *base, void (*fn)(struct layer *, void *),
		void *arg)
{
	if (!base || base->seen)
		return;
	base->seen = true;
	for_each_layer(layer, stack)
		if (stands_on(layer, base))
			stack_walk(stack, layer, fn, arg);
	if (fn)
		fn(base, arg);
}

/* A layer's name, with the one that its user gave it if there is one. */
const char *stack_label(const char *name)
{
	char given[DM_NAME_LEN];

	if (read_text(given, sizeof(given), "/sys/block/%s/dm/name", name) > 0)
		return xformat("%s (%s)", name, given);
	return xformat("%s", name);
}

/* The name of some layer that stands on the disk called name, or NULL. */
const char *stack_upper(const char *name)
{
	const struct layer *base;
	struct stack stack;

	stack_scan(&stack);
	base = stack_named(&stack, name);
	for_each_layer(layer, &stack)
		if (base && layer != base && stands_on(layer, base))
			return layer->name;
	return NULL; /* NOLINT(clang-analyzer-unix.Malloc): see stack_scan() */
}

/* Of all layers, only a kernel loop takes a block device without claiming it. This is quick. */
bool stack_has_kernel_loop(const char *name)
{
	char loop[24], text[DISK_NAME_SIZE];
	int *numbers, count = list_numbered("/sys/block", "loop", "", &numbers);
	bool found = false;

	for (int i = 0; i < count && !found; i++) {
		sprintf(loop, "loop%d", numbers[i]);
		read_text(text, sizeof(text), "/sys/block/%s/loop/backing_file", loop);
		found = strstr(text, "ublkb") && sysfs_disk_of(under_kernel_loop(loop), text) &&
			!strcmp(text, name);
	}
	free(numbers);
	return found;
}

struct sync {
	const struct layer *unflushed;
	int err;
};

/* Syncs each mount of a layer that this namespace has. Returns whether one was of btrfs. */
static bool sync_mounts(const struct layer *layer, struct sync *result)
{
	FILE *table = mounts_open();
	bool has_btrfs = false;
	struct mount mount;

	while (mounts_next(table, &mount)) {
		int fd = stack_has_mount(layer, &mount) ? mounts_open_root(&mount) : -1;

		if (fd < 0)
			continue;
		if (syncfs(fd) && !result->err)
			result->err = -errno;
		has_btrfs |= !strcmp(mount.type, "btrfs");
		close(fd);
	}
	return has_btrfs;
}

static void sync_layer(struct layer *layer, void *arg)
{
	char(*parts)[DISK_NAME_SIZE];
	int count = sysfs_parts(layer->name, &parts), btrfs_count = 0;
	struct sync *result = arg;
	struct device_list members;

	/* BLKFLSBUF syncs a file system in any namespace, but on Linux 6.12 it does not reach btrfs. */
	for (int i = 0; i < count; i++)
		btrfs_count += mounts_get_btrfs_devices(parts[i], &members);
	if (btrfs_count > sync_mounts(layer, result))
		sync();
	while (count--) {
		int fd = node_open("block", parts[count], O_RDONLY), read_only = 0;

		if (fd < 0)
			continue;
		ioctl(fd, BLKFLSBUF);
		ioctl(fd, BLKROGET, &read_only);
		if (!read_only && (layer == result->unflushed ? start_writeback(fd) : fsync(fd)) &&
		    !result->err)
			result->err = -errno;
		close(fd);
	}
	free(parts);
}

/* Writes back the disk called name, and first all that stands on it. It may also flush it. */
int stack_sync(const char *name, bool flush)
{
	struct stack stack;
	struct layer *base;
	struct sync sync;

	stack_scan(&stack);
	base = stack_named(&stack, name);
	sync = (struct sync){ flush ? NULL : base, 0 };
	stack_walk(&stack, base, sync_layer, &sync);
	return sync.err; /* NOLINT(clang-analyzer-unix.Malloc): see stack_scan() */
}

static int node_ioctl(const char *class, const char *name, int flags, int request, void *arg)
{
	int fd = node_open(class, name, flags), err;

	if (fd < 0)
		return fd;
	err = ioctl(fd, request, arg) ? -errno : 0;
	close(fd);
	return err;
}

/* Nothing on a suspended mapping can be written back, or unmounted. */
void stack_resume(const char *name)
{
	struct dm_ioctl dm = { .version = { DM_VERSION_MAJOR }, .data_size = sizeof(dm) };
	char suspended[4];

	read_text(suspended, sizeof(suspended), "/sys/block/%s/dm/suspended", name);
	if (*suspended == '1' &&
	    read_text(dm.name, sizeof(dm.name), "/sys/block/%s/dm/name", name) > 0)
		node_ioctl("misc", "device-mapper", O_RDWR, (int)DM_DEV_SUSPEND, &dm);
}

static int remove_mapping(const char *name)
{
	struct dm_ioctl dm = { .version = { DM_VERSION_MAJOR }, .data_size = sizeof(dm) };
	dev_t number = sysfs_number_of("block", name);
	char path[DM_NAME_LEN + 16];
	struct stat st;
	int err;

	if (read_text(dm.name, sizeof(dm.name), "/sys/block/%s/dm/name", name) <= 0)
		return -ENODEV;
	sprintf(path, "/dev/mapper/%s", dm.name);
	err = node_ioctl("misc", "device-mapper", O_RDWR, (int)DM_DEV_REMOVE, &dm);
	/* Without udev, dmsetup has made this itself. */
	if (!err && !lstat(path, &st) && S_ISBLK(st.st_mode) && st.st_rdev == number)
		unlink(path);
	return err;
}

/* A loop that is open elsewhere only notes the request, and acts on it at its last close. */
static int detach_loop(const char *name)
{
	int err = node_ioctl("block", name, O_RDONLY | O_EXCL, LOOP_CLR_FD, NULL);

	return !err && path_exists("/sys/block/%s/loop", name) ? -EBUSY : err;
}

/* Removes a layer of the kernel's. One that has gone by itself is no error. */
int stack_remove(const char *name)
{
	int64_t end = now() + BUSY_WAIT;
	int err = -EOPNOTSUPP;

	do {
		if (is_kind(name, "dm-"))
			err = remove_mapping(name);
		else if (is_kind(name, "md"))
			err = node_ioctl("block", name, O_RDONLY | O_EXCL, STOP_ARRAY, NULL);
		else if (is_kind(name, "loop"))
			err = detach_loop(name);
	} while (err == -EBUSY && retry_until(end));
	return err == -ENODEV || err == -ENXIO ? 0 : err;
}
