// SPDX-License-Identifier: MIT
/* What is mounted or in use as swap, and mount namespaces. */
#include <libgen.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include "mounts.h"
#include "proc.h"
#include "sysfs.h"
#include "util.h"

FILE *mounts_open(void)
{
	return proc_fopen("self/mountinfo");
}

/* Cuts the next word out of a line of /proc, and undoes its octal escapes. */
static char *next_word(char **line)
{
	char *word = *line, *in = word, *out = word;

	for (; *in && !strchr(" \t\n", *in); in++) {
		if (*in == '\\' && in[1] && in[2] && in[3]) {
			*out++ = (char)((in[1] & 3) << 6 | (in[2] & 7) << 3 | (in[3] & 7));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*line = in + !!*in;
	*out = '\0';
	return word;
}

/* The texts in mount last until the next call. At the end, this closes the table. */
bool mounts_next(FILE *table, struct mount *mount)
{
	static char *line;
	static size_t size;
	unsigned major, minor;
	char *at, *tail = NULL;
	int start = 0;

	if (!table)
		return false;
	if (getline(&line, &size, table) < 0 || !(tail = strstr(line, " - ")) ||
	    sscanf(line, "%u %*u %u:%u %*s %n", &mount->id, &major, &minor, &start) != 3) {
		fclose(table);
		return false;
	}
	at = line + start;
	tail += strlen(" - ");
	mount->dev = makedev(major, minor);
	mount->point = next_word(&at);
	mount->type = next_word(&tail);
	mount->source = next_word(&tail);
	mount->options = tail;
	return true;
}

/* The swap areas. One that we cannot reach by its path has device 0. The caller frees the list. */
int mounts_swaps(struct swap **swaps)
{
	FILE *table = proc_fopen("swaps");
	char *line = NULL;
	size_t size = 0;
	int count = 0;

	*swaps = NULL;
	while (table && getline(&line, &size, table) > 0) {
		const char *path = next_word(&(char *){ line });
		struct device_list devices = { .count = 0 };
		struct swap *swap;
		struct stat st;

		if (*path != '/')
			continue;
		if (!stat(path, &st))
			mounts_get_file_devices(path, S_ISBLK(st.st_mode) ? st.st_rdev : st.st_dev,
						&devices);
		swap = &APPEND(*swaps, count);
		snprintf(swap->path, sizeof(swap->path), "%s", path);
		swap->device = devices.numbers[0];
	}
	if (table)
		fclose(table);
	free(line);
	return count;
}

/* For a canonical path. */
bool mounts_is_swap(const char *path)
{
	struct swap *swaps;
	int count = mounts_swaps(&swaps);
	bool found = false;

	for (int i = 0; i < count; i++)
		found |= !strcmp(swaps[i].path, path);
	free(swaps);
	return found;
}

/* Finds all members of the mounted btrfs that the block device called name is in, if there is one. */
bool mounts_get_btrfs_devices(const char *name, struct device_list *devices)
{
	DIR *file_systems = dir_open("/sys/fs/btrfs"), *members = NULL;
	const char *entry;

	while ((entry = dir_next(file_systems)))
		if (!members && path_exists("/sys/fs/btrfs/%s/devices/%s", entry, name))
			members = dir_open("/sys/fs/btrfs/%s/devices", entry);
	devices->count = 0;
	while ((entry = dir_next(members)))
		if (devices->count < MAX_MOUNT_DEVICES)
			devices->numbers[devices->count++] = sysfs_number_of("block", entry);
	return devices->count;
}

/* The block devices directly under a mount. btrfs has numbers of its own, and names one member. */
void mounts_get_devices(const struct mount *mount, struct device_list *devices)
{
	const char *last_slash = strrchr(mount->source, '/');
	char name[DISK_NAME_SIZE];
	struct stat st;

	devices->count = !!major(mount->dev);
	devices->numbers[0] = mount->dev;
	if (devices->count || strcmp(mount->type, "btrfs") || !last_slash)
		return;
	if (stat(mount->source, &st) || !sysfs_name_of(st.st_rdev, name))
		snprintf(name, sizeof(name), "%s", last_slash + 1);
	mounts_get_btrfs_devices(name, devices);
}

/* The file itself or, if it has been deleted, the nearest directory above it. */
static void stat_nearest_ancestor(const char *path, struct statx *st)
{
	char *copy = xformat("%s", path), *ancestor = copy;

	while (stat_more(AT_FDCWD, ancestor, STATX_MNT_ID, st) == -ENOENT && ancestor[1])
		ancestor = dirname(ancestor);
	free(copy);
}

/* The canonical path of an overlay's upper directory, or NULL. The caller frees it. */
static char *get_upper_directory(const struct mount *mount)
{
	const char *option = strstr(mount->options, ",upperdir=/");
	char *text, *path;

	if (!option)
		return NULL;
	option += strlen(",upperdir=");
	text = xformat("%.*s", (int)strcspn(option, ","), option);
	path = realpath(next_word(&(char *){ text }), NULL);
	free(text);
	return path;
}

/* NOLINTNEXTLINE(misc-no-recursion): once, since no overlay can be another's upper layer */
static void find_file_devices(const char *path, dev_t file_dev, bool follows_overlay,
			      struct device_list *devices)
{
	FILE *table = major(file_dev) || !path ? NULL : mounts_open();
	struct statx st = { .stx_mask = 0 };
	char *upper_directory = NULL;
	struct mount mount;
	struct stat upper;

	devices->count = !!major(file_dev);
	devices->numbers[0] = devices->count ? file_dev : 0;
	while (mounts_next(table, &mount)) {
		bool is_overlay = follows_overlay && !strcmp(mount.type, "overlay");

		/* No other path is looked up, since it could lead to a dead network file system. */
		if ((!is_overlay && strcmp(mount.type, "btrfs")) ||
		    !path_contains(mount.point, path))
			continue;
		if (!st.stx_mask)
			stat_nearest_ancestor(path, &st);
		if (st.stx_mnt_id != mount.id ||
		    makedev(st.stx_dev_major, st.stx_dev_minor) != file_dev)
			continue;
		if (is_overlay)
			upper_directory = get_upper_directory(&mount);
		else
			mounts_get_devices(&mount, devices);
	}
	if (upper_directory && !stat(upper_directory, &upper))
		find_file_devices(upper_directory, upper.st_dev, false, devices);
	free(upper_directory);
}

/*
 * The block devices that take the writes to a file, whose st_dev is file_dev. Each subvolume of
 * btrfs has its own st_dev, and so has an overlay. Those are found by the mount of the canonical
 * path, which may be NULL, provided that it leads to that st_dev in this namespace.
 */
void mounts_get_file_devices(const char *path, dev_t file_dev, struct device_list *devices)
{
	find_file_devices(path, file_dev, true, devices);
}

/* Opens the directory that is mounted. Returns -1 if another mount covers it. */
int mounts_open_root(const struct mount *mount)
{
	int fd = open(mount->point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statx st;

	if (!stat_more(fd, "", STATX_MNT_ID, &st) && st.stx_mnt_id == mount->id)
		return fd;
	close(fd);
	return -1;
}

/*
 * Detaches the mounts of our namespace, but those that keep() wants. Each file system goes once
 * nothing uses it, so their order does not matter. One that is hidden takes another pass.
 */
void mounts_drop(bool (*keep)(const char *point, const char *arg), const char *arg)
{
	bool dropped, missed;

	do {
		FILE *table = mounts_open();
		struct mount mount;

		dropped = missed = false;
		while (mounts_next(table, &mount)) {
			if (keep && keep(mount.point, arg))
				continue;
			if (umount2(mount.point, MNT_DETACH | UMOUNT_NOFOLLOW))
				missed = true;
			else
				dropped = true;
		}
	} while (dropped && missed);
}

/*
 * Enters a namespace at its true root, outside any chroot, and sets how its mounts propagate.
 * With MS_SLAVE or MS_PRIVATE, nothing that happens there reaches another; 0 changes nothing.
 */
int mounts_enter(int ns, unsigned long propagation)
{
	proc_pin();
	/* The kernel's workers for a ring share our root, which setns() refuses. */
	if (unshare(CLONE_FS) || setns(ns, CLONE_NEWNS) ||
	    (propagation && mount(NULL, "/", NULL, MS_REC | propagation, NULL)))
		return -errno;
	return 0;
}

/*
 * Takes a copy of our namespace, with the same root and folder. If keep is given, the copy has
 * only the mounts that it wants, and its arg is the path of our root. -EPERM if we may not.
 */
int mounts_unshare(unsigned long propagation, bool (*keep)(const char *point, const char *arg))
{
	char root_path[PATH_MAX];
	int ns, root, cwd, err;

	if (unshare(CLONE_NEWNS))
		return -errno;
	ns = open_path(O_RDONLY, "/proc/self/ns/mnt");
	root = open("/", O_PATH | O_CLOEXEC);
	cwd = open(".", O_PATH | O_CLOEXEC);
	err = ns < 0 || root < 0 || cwd < 0 ? -errno : mounts_enter(ns, propagation);
	if (!err && (fchdir(root) || !getcwd(root_path, sizeof(root_path))))
		err = -errno;
	if (!err && keep)
		mounts_drop(keep, root_path);
	if (!err && (chroot(".") || fchdir(cwd)))
		err = -errno;
	proc_unpin();
	close(ns);
	close(root);
	close(cwd);
	return err;
}
