// SPDX-License-Identifier: MIT
/*
 * The end of a device. The driver stops a disk whoever uses it and, if it is recoverable, throws
 * its dirty pages away. So we claim the disk, write it back, stop it, and check that nothing was
 * lost. Only then is the device deleted.
 */
#include <sys/mount.h>

#include "bounded.h"
#include "ctrl.h"
#include "dev.h"
#include "disk.h"
#include "node.h"
#include "proc.h"
#include "rpc.h"
#include "stack.h"
#include "state.h"
#include "status.h"
#include "stop.h"
#include "tables.h"

/* The nodes that a child has made read-only, for its parent to undo if the child gets stuck. */
static struct frozen {
	unsigned count;
	char names[DISK_MAX_NODES][DISK_NAME_SIZE];
} * frozen;

static struct status *disk_status; /* during stop_disk() */

/* Whether anyone would miss the writes that have not reached the backing. */
bool stop_risks_data(const struct dev *dev)
{
	return !dev->tgt || (dev->tgt->keeps_data && !dev->set.read_only);
}

/* The kernel reports an error once, so this records it for the command that removes the disk. */
static int lost(const struct dev *dev, int err, bool stays)
{
	status_record_loss(disk_status, err);
	return fail("%s: not all writes reached the backing: %s%s", dev->path, strerror(-err),
		    stays ? "; the disk stays, and del --force removes it" : "");
}

/*
 * Reports the writes that a disk has lost in its life. Returns an exit status. Unless is_strict,
 * two kinds are only a notice: those of a disk whose data goes with it anyway, and those that the
 * driver failed for lack of a server, as the disk's recovery mode asks it to.
 */
int stop_report_loss(const struct dev *dev, const struct status *status, bool is_strict)
{
	char *message = status_describe_loss(status, dev);
	bool is_failure = message && (is_strict || (status->write_error && stop_risks_data(dev)));

	if (is_failure)
		fail("%s: %s", dev->path, message);
	else if (message)
		notice("%s: %s", dev->path, message);
	free(message);
	return is_failure;
}

/* Ends injected faults, from outside the server. Without its socket, a signal must do. */
void stop_meddling(const struct dev *dev)
{
	if (dev->served && tables_has_meddler(&dev->set))
		rpc_call(dev, (const char *[]){ STAND_DOWN, NULL }, -1);
	else if (dev->ours && !dev->has_state)
		proc_signal(dev->server, STAND_DOWN_SIGNAL);
}

/* Whoever still has the disk open must not dirty it again. */
static void freeze(const struct disk *disk)
{
	for (unsigned i = 0; i < disk->count; i++) {
		int read_only = 1;

		if (ioctl(disk->fds[i], BLKROGET, &read_only) || read_only)
			continue;
		strcpy(frozen->names[frozen->count++], disk->names[i]);
		ioctl(disk->fds[i], BLKROSET, &(int){ 1 });
	}
}

static int thaw(UNUSED void *arg)
{
	if (frozen->count)
		step("making %s writable again", frozen->names[0]);
	while (frozen->count) {
		int fd = node_open("block", frozen->names[--frozen->count], O_RDONLY);

		ioctl(fd, BLKROSET, &(int){ 0 });
		close(fd);
	}
	return 0;
}

/* The flush is for the server's own descriptor, which may hold an error that nobody else sees. */
static int write_back(const struct dev *dev, const struct stop *how, const struct disk *disk,
		      int backing)
{
	int err, stack_err;

	step("flushing %s; its server or its backing is stuck, and --force gives up on the data",
	     dev->path);
	/* The kernel does not say which errors were injected. The server has recorded all others. */
	if (disk_status->has_injected_fault)
		disk_forget_errors(disk);
	stack_err = disk->claimed ? stack_sync(dev_name(dev), true) : 0;
	if (disk_status->has_injected_fault)
		stack_err = 0;
	err = disk_write_back(disk);
	if (!stop_risks_data(dev))
		return 0;
	if (!err && !disk->claimed) {
		freeze(disk);
		err = disk_write_back(disk);
	}
	if (!err && (fsync(disk->fds[0]) || (backing >= 0 && fdatasync(backing))))
		err = -errno;
	return err || stack_err ? lost(dev, err ? err : stack_err, !how->give_up_data) : 0;
}

/* Returns whether to go on. Dirty pages need a server, even if only for a moment. */
static bool save_data(struct dev *dev, const struct stop *how, const struct disk *disk, int backing,
		      int *status)
{
	if (!dev->served && stop_risks_data(dev) && disk_is_dirty(disk)) {
		bool recoverable = dev->has_state && dev->set.recovery;

		if (!recoverable || how->revive(dev)) {
			*status = fail("%s: has no server to take the writes in its page cache%s",
				       dev->path,
				       recoverable && !how->give_up_data ? "; --force drops them" :
									   "; they are lost");
			return !recoverable || how->give_up_data;
		}
		stop_meddling(dev);
	}
	if (dev->served)
		*status = write_back(dev, how, disk, backing);
	return !*status || how->give_up_data;
}

/* Whatever is dirty is lost. */
int stop_at_once(struct dev *dev)
{
	int err;

	step("stopping %s; its server or its backing is stuck", dev->path);
	err = dev_is_current(dev) ? ctrl_command(dev, UBLK_U_CMD_STOP_DEV, 0) : 0;
	if (err && ctrl_exists(dev_id(dev)))
		return fail("%s: cannot stop: %s", dev->path, strerror(-err));
	dev->info.state = UBLK_S_DEV_DEAD;
	frozen->count = 0;
	return 0;
}

/* Nothing could mend such a file, so the disk goes whatever this returns. */
static int finish_files(const struct dev *dev, const struct stop *how)
{
	if (!how->revive || !tables_has_file(&dev->set))
		return 0;
	if (!dev->served)
		return fail("%s: its server died, so its trace is cut short", dev->path);
	return rpc_call(dev, (const char *[]){ FINISH, NULL }, -1);
}

static int flush_and_stop(struct dev *dev, const struct stop *how, const struct disk *disk,
			  int backing)
{
	int status = 0, err;

	if (disk->count && !save_data(dev, how, disk, backing, &status))
		return status;
	status |= finish_files(dev, how);
	status_count_unserved_writes(disk_status, dev);
	disk_status->is_crash_lossy &= !dev->served;
	if (stop_at_once(dev))
		return EXIT_FAILURE;
	if (status || !stop_risks_data(dev))
		return status;

	step("syncing the backing of %s", dev->path);
	err = disk->claimed ? 0 : disk_write_back(disk);
	/* Only syncfs() still shows an error that a dead server, or anyone else, has consumed. */
	if (!err && backing >= 0 && (fdatasync(backing) || (!dev->served && syncfs(backing))))
		err = -errno;
	return err ? lost(dev, err, false) : 0;
}

static bool must_stay(const struct dev *dev, const struct stop *how)
{
	const char *name = dev_name(dev);

	return !how->force || (how->spare_stacked &&
			       (stack_upper(name) || disk_is_swap(name, !disk_mount(name, NULL))));
}

/*
 * Runs under stop_bounded(). The state is DEAD afterwards if the disk is gone, which it can be
 * even after a failure.
 */
int stop_disk(struct dev *dev, const struct stop *how)
{
	struct disk disk = { .count = 0 };
	struct ublk_params params;
	int backing = -1, status, err = 0;
	char *loss = NULL;

	step("opening %s", dev->path);
	if (dev->info.state != UBLK_S_DEV_DEAD)
		err = disk_open(&disk, dev);
	/* Without a server, or beside another `del`, the disk may be vanishing by itself. */
	if (err && err != -ENXIO && err != -ENODEV && (!how->give_up_data || stop_risks_data(dev)))
		return fail("%s: cannot open it to flush it: %s", dev->path, strerror(-err));
	/* From here on the open disk keeps its id from being reused. */
	if (!dev_is_current(dev))
		disk_close(&disk);
	/* Such a disk has nothing to sync, and its backing may not know how. */
	if (disk.count && !ctrl_get_params(dev, &params, SEC))
		dev->set.read_only = params.basic.attrs & UBLK_ATTR_READ_ONLY;

	if (disk.count && disk.claimed && must_stay(dev, how)) {
		status = STOP_CLAIMED;
	} else {
		if (dev->tgt && dev->tgt->reopen && stop_risks_data(dev))
			backing = dev->tgt->reopen(dev);
		disk_status = status_map(dev);
		status = flush_and_stop(dev, how, &disk, backing) ?:
				 stop_report_loss(dev, disk_status, how->is_strict);
		if (dev->info.state == UBLK_S_DEV_DEAD &&
		    (loss = status_describe_loss(disk_status, dev)))
			status_tell_run(dev);
		free(loss);
		status_unmap(disk_status);
	}
	thaw(NULL);
	close(backing);
	disk_close(&disk);
	return status;
}

/* As bounded(), for an fn that calls stop_disk(). A disk that stays is left as it was. */
int stop_bounded(int (*fn)(void *arg), void *arg)
{
	int status;

	frozen = map_shared(sizeof(*frozen));
	status = bounded(fn, arg);
	if (frozen->count)
		bounded(thaw, NULL);
	munmap(frozen, sizeof(*frozen));
	return status;
}

/* Removes what a stopped device has outside the driver: its store, its state and our nodes. */
void stop_forget(const struct dev *dev)
{
	if (dev->tgt && dev->tgt->destroy)
		dev->tgt->destroy(&dev->set);
	state_remove(dev->info.owner_uid, dev_id(dev), dev->set.token);
	node_remove(dev->info.dev_id);
}

/* Deletes a stopped device, and may wait until its server has exited and its id is free. */
int stop_delete(const struct dev *dev, bool wait)
{
	int id = dev_id(dev), err;
	const char *holders;

	step("deleting %s", dev->path);
	if (!dev_is_current(dev))
		return 0;
	stop_forget(dev);
	err = ctrl_del(dev, wait);
	while (err == -ETIMEDOUT && ctrl_exists(id) && dev_is_current(dev))
		err = ctrl_del(dev, true);
	if (err && err != -ETIMEDOUT && ctrl_exists(id))
		return fail("%s: cannot delete: %s", dev->path, strerror(-err));
	if (!wait)
		return 0;

	step("waiting for the server of %s to exit", dev->path);
	while (dev->ours && dev->info.owner_uid == geteuid() && proc_running(dev->server))
		usleep(500);
	if (err == -ETIMEDOUT && !ctrl_exists(id) && dev_is_current(dev)) {
		holders = proc_holders(dev_name(dev), NULL);
		if (holders || !proc_has_inherited(dev_name(dev)))
			notice("%s: removed, but its id stays taken until %s lets go of it",
			       dev->path, holders ? holders : "a mount or another device");
	}
	return 0;
}

/* As stop_forget(), for a device that another program deleted, if its id is free or has just become ours. */
void stop_forget_stale(int id, bool id_is_ours)
{
	const struct target *tgt;
	struct settings set;

	tgt = state_load(&set, geteuid(), id) ? NULL : target_by_name(set.type);
	if (tgt && tgt->destroy && (id_is_ours || !ctrl_exists(id)))
		tgt->destroy(&set);
	records_free(&set.records);
	if (!id_is_ours)
		state_remove(geteuid(), id, UNSET);
}
