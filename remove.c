// SPDX-License-Identifier: MIT
/* Removing a device from outside its server, which may be stopped, stuck or dead. */
#include <signal.h>

#include "bounded.h"
#include "ctrl.h"
#include "dev.h"
#include "disk.h"
#include "proc.h"
#include "recover.h"
#include "remove.h"
#include "stop.h"
#include "tables.h"

#define GONE (-1)

static int look_up(struct dev *dev, const struct removal *how)
{
	bool quiet = how->all || how->token;
	int err = -ENODEV;

	step("looking up device %d", how->id);
	if (ctrl_exists(how->id)) {
		if (ctrl_open())
			return EXIT_FAILURE;
		err = dev_lookup(dev, how->id);
	}
	if (err == -ENODEV) {
		stop_forget_stale(how->id, false);
		if (!quiet)
			notice("device %d: no such device; nothing to delete", how->id);
		return GONE;
	}
	if (err)
		return quiet && (err == -EPERM || err == -EACCES) ? GONE :
								    dev_lookup_failed(how->id, err);
	if (how->token ? how->token != dev->set.token : how->all && !dev->ours && !how->force)
		return GONE;
	return 0;
}

static int remove_cleanly(void *arg)
{
	const struct removal *how = arg;
	struct stop stop = { .force = how->force && !how->pass_claimed,
			     .spare_stacked = how->spare_stacked,
			     .give_up_data = how->force,
			     .is_strict = how->is_strict,
			     .revive = recover_to_flush };
	struct dev dev;
	int status = look_up(&dev, how);

	if (status)
		return MAX(status, 0);
	if (!dev.served && !how->force && dev.tgt && dev.tgt->can_destroy &&
	    !dev.tgt->can_destroy(&dev.set))
		return fail("%s: its memory is in an IPC namespace that is out of sight; delete it "
			    "from there, or use --force",
			    dev.path);
	proc_signal(dev.server, SIGCONT);
	if (dev.served && (tables_has_meddler(&dev.set) || !dev.has_state) &&
	    (stop.force || !disk_is_claimed(&dev)))
		stop_meddling(&dev);
	status = stop_disk(&dev, &stop);
	if (status == STOP_CLAIMED && how->spare_stacked)
		return fail("%s: is left in place: it is %s", dev.path,
			    disk_claimant(dev_name(&dev)));
	if (status == STOP_CLAIMED && !how->pass_claimed)
		return fail("%s: is %s; release it first, or use --force", dev.path,
			    disk_claimant(dev_name(&dev)));
	if (dev.info.state != UBLK_S_DEV_DEAD)
		return status;
	return stop_delete(&dev, !how->async) || status;
}

static int remove_by_killing(void *arg)
{
	const struct removal *how = arg;
	struct dev dev;
	int status = look_up(&dev, how);

	if (status)
		return MAX(status, 0);
	if (dev.served && !proc_signal(dev.server, SIGKILL) &&
	    (!dev.server || proc_running(dev.server)))
		return fail("%s: cannot kill its server, which is in another PID namespace",
			    dev.path);
	if (stop_at_once(&dev) || stop_delete(&dev, !how->async))
		return EXIT_FAILURE;
	if (stop_risks_data(&dev))
		return fail("%s: removed by killing its server; recent writes may be lost",
			    dev.path);
	return 0;
}

/* Returns an exit status, or with pass_claimed, STOP_CLAIMED. */
int remove_device(struct removal *how)
{
	int status = stop_bounded(remove_cleanly, how);

	if (status == BOUNDED_TIMEOUT && how->force)
		status = stop_bounded(remove_by_killing, how);
	return status < 0 ? EXIT_FAILURE : status;
}

/* Removes the device that has this token, if it is still there, even if it is mounted. */
int remove_own(int id, int64_t token)
{
	return remove_device(&(struct removal){ .id = id,
						.token = token,
						.force = true,
						.is_strict = true,
						.spare_stacked = true });
}
