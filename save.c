// SPDX-License-Identifier: MIT
/*
 * Saving a mem disk. The server copies it in short steps, to a file that has no name until it is
 * whole. It holds its queues meanwhile, for only as long as we keep asking.
 */
#include <libgen.h>
#include <linux/magic.h>
#include <sys/file.h>

#include "bounded.h"
#include "ctrl.h"
#include "dev.h"
#include "identity.h"
#include "mounts.h"
#include "parse.h"
#include "rpc.h"
#include "save.h"
#include "stack.h"
#include "status.h"
#include "trace.h"

struct save {
	int id;
	pid_t caller;
	const char *file, *folder;
	char *temporary; /* a name beside the file, once we have used it */
	bool force;
	bool is_private; /* its contents come from a file that not everyone may read */
};

/*
 * A disk would go on writing to the file that we replace, or could not recover. Only a mem disk
 * that cannot be recovered anyway has no more use for its image's name.
 */
static int check_not_used_by_ublk(const char *file, int fd)
{
	int *ids, count = ctrl_ids(&ids), status = count < 0;

	for (int i = 0; i < count && !status; i++) {
		struct dev other;

		if (dev_lookup(&other, ids[i]) || !identity_matches(other.set.identity, fd))
			continue;
		if (!other.tgt || other.tgt->keeps_data)
			status = fail("%s: is the backing of %s; delete that disk first", file,
				      other.path);
		else if (other.set.recovery)
			status = fail("%s: is the image that %s needs in order to recover", file,
				      other.path);
	}
	free(ids);
	return status;
}

/* The destination may exist only with --force, and only if no disk depends on it. */
static int check_replaceable(const struct save *save)
{
	const char *file = save->file, *loop;
	struct stat st;
	int fd, status;

	if (lstat(file, &st))
		return 0;
	if (!S_ISREG(st.st_mode))
		return fail("%s: exists, and is not a regular file", file);
	if (!save->force)
		return fail("%s: exists; use --force to replace it", file);
	if (mounts_is_swap(file))
		return fail("%s: is in use as swap", file);
	loop = stack_find_kernel_loop(&st);
	if (loop)
		return fail("%s: is the backing of /dev/%s; detach that first", file, loop);
	fd = open(file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		fd = open(file, O_PATH | O_CLOEXEC);
	status = check_not_used_by_ublk(file, fd);
	if (!status && trace_has_magic(fd) && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		status = fail("%s: is being recorded or replayed", file);
	close(fd);
	return status;
}

/* Writing to a file that is on the disk itself would wait for our own hold. */
static int check_directory(const struct save *save, const struct dev *dev)
{
	const char *directory = realpath(save->folder, NULL);
	struct device_list devices;
	struct stack stack;
	struct stat st;

	if (stat(save->folder, &st))
		return fail("%s: cannot write there: %s", save->folder, strerror(errno));
	stack_scan(&stack);
	stack_walk(&stack, stack_named(&stack, dev_name(dev)), NULL, NULL);
	mounts_get_file_devices(directory, st.st_dev, &devices);
	for (int i = 0; i < devices.count; i++) {
		const struct layer *layer = stack_find(&stack, devices.numbers[i]);

		if (layer && layer->seen)
			return fail("%s: lies on %s itself", save->file, dev->path);
	}
	return 0;
}

/*
 * Nothing shows what is under FUSE, or under every overlay. So during the hold, we sync a byte
 * there before the server writes any. If that waits for the disk, the hold times out.
 */
static int probe_destination(const struct save *save, const struct rpc *rpc, int fd)
{
	unsigned type = get_file_system_type(fd);

	if (type != FUSE_SUPER_MAGIC && type != OVERLAYFS_SUPER_MAGIC)
		return 0;
	if (pwrite(fd, "", 1, 0) < 0 || fdatasync(fd))
		return fail("%s: cannot write: %s", save->file, strerror(errno));
	if (!rpc_is_connected(rpc))
		return fail("%s: lies on %s itself, or on a stalled file system", save->file,
			    rpc->dev->path);
	return 0;
}

static const char *temporary_name(struct save *save)
{
	return save->temporary =
		       xformat("%s/.ublk-save.%" PRIx64, save->folder, hash64(now() ^ getpid()));
}

static int copy(const struct save *save, const struct dev *dev, int fd, int64_t size)
{
	struct rpc rpc;
	int status = rpc_hold(&rpc, dev) || probe_destination(save, &rpc, fd);

	if (!status && (ftruncate(fd, 0) || ftruncate(fd, size)))
		status = fail("%s: cannot write: %s", save->file, strerror(errno));

	for (int64_t pos = 0; !status && pos < size;) {
		char number[24];

		sprintf(number, "%" PRId64, pos);
		status = rpc_ask(&rpc, (const char *[]){ "save", number, save->file, NULL }, fd);
		if (!status && (parse_number(rpc.output, &pos) || getppid() != save->caller))
			status = EXIT_FAILURE;
		bounded_progress(pos, size);
	}
	rpc_close(&rpc);
	return status;
}

/* Returns 0 or a negative errno. */
static int publish(struct save *save, int fd)
{
	struct stat old;
	int err = 0;

	if (!stat(save->file, &old))
		fchmod(fd, old.st_mode &
				   (save->is_private || fchown(fd, old.st_uid, old.st_gid) ? 0700 :
											     0777));
	step("syncing %s", save->file);
	if (fsync(fd))
		return -errno;
	if (!save->temporary)
		err = linkat(fd, "", AT_FDCWD, save->force ? temporary_name(save) : save->file,
			     AT_EMPTY_PATH) ?
			      -errno :
			      0;
	else if (!save->force && !access(save->file, F_OK))
		err = -EEXIST;
	if (!err && save->temporary && rename(save->temporary, save->file))
		err = -errno;
	return err ? err : sync_directory_entry(fd, AT_FDCWD, save->folder);
}

/* Fails for a disk that cannot be saved. */
static int query_server(struct save *save, const struct dev *dev)
{
	struct rpc rpc;
	int status = rpc_open(&rpc, dev) || rpc_ask(&rpc, (const char *[]){ "save", NULL }, -1);

	save->is_private |= !status && !strcmp(rpc.output, "private");
	rpc_close(&rpc);
	return status;
}

/* The file is a true copy of the disk, but not of what was written to the disk. */
static int report_loss(const struct save *save, const struct dev *dev)
{
	struct status *status = status_map(dev);

	bool has_error = status->write_error && !status->is_reset_since_error;

	status_count_unserved_writes(status, dev);
	if (!has_error && status->unserved_write_sectors == status->unserved_before_reset)
		return 0;
	return fail("%s: is saved, but lacks the writes that %s has failed: %s", save->file,
		    dev->path, has_error ? strerror(-status->write_error) : "it had no server");
}

static int write_image(void *arg)
{
	struct save *save = arg;
	struct ublk_params params;
	int fd, status, err = 0;
	struct dev dev;
	int64_t size;
	mode_t mode;

	if (dev_require(&dev, save->id) || query_server(save, &dev) ||
	    dev_geometry(&dev, &params) || check_replaceable(save) || check_directory(save, &dev))
		return EXIT_FAILURE;
	size = (int64_t)(params.basic.dev_sectors << SECTOR_SHIFT);
	if (check_file_limit(save->file, size))
		return EXIT_FAILURE;
	/* To save what a rule or a power cut has left is no failure. */
	step("flushing %s", dev.path);
	if (stack_sync(dev_name(&dev), false))
		notice("%s: has failed to write back cached pages, so %s lacks those", dev.path,
		       save->file);

	mode = save->is_private ? 0600 : 0666;
	fd = open(save->folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	if (fd < 0 && errno == EOPNOTSUPP)
		fd = open(temporary_name(save), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		err = -errno;
	/* The copy may take long enough for a disk to be added on the destination. */
	status = err ? 0 : copy(save, &dev, fd, size) || check_replaceable(save);
	if (!status && !err)
		err = publish(save, fd);
	if (save->temporary)
		unlink(save->temporary);
	if (err)
		return fail("%s: cannot write: %s", save->file, strerror(-err));
	return status ? status : report_loss(save, &dev);
}

/* With is_private, only its owner may read the file. Returns an exit status. */
int save_disk(int id, const char *file, bool force, bool is_private)
{
	char *real = force ? realpath(file, NULL) : NULL; /* a link stays a link */
	char *copy = xformat("%s", real ? real : file);
	struct save save = { id,   getpid(), real ? real : file, dirname(copy),
			     NULL, force,    is_private };
	int status = bounded(write_image, &save);

	free(real);
	free(copy);
	return status;
}
