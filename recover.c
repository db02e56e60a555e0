// SPDX-License-Identifier: MIT
/* Recovery: a new server for a disk that has outlived its last one. */
#include "recover.h"
#include "bounded.h"
#include "budget.h"
#include "ctrl.h"
#include "dev.h"
#include "fds.h"
#include "listing.h"
#include "node.h"
#include "queue.h"
#include "server.h"
#include "state.h"
#include "tables.h"

#define CANCEL_TIME (20 * MSEC)

static struct dev device; /* in the new server */
static int lock_fd = -1;

static int check_recoverable(const struct dev *dev)
{
	if (!(dev->info.flags & UBLK_F_USER_RECOVERY))
		return fail("%s: cannot recover: it was added without -r, -i or -e", dev->path);
	if (dev->info.state == UBLK_S_DEV_DEAD)
		return fail("%s: cannot recover: its disk is gone; delete it", dev->path);
	if (dev->server)
		return fail("%s: already has a server, pid %d", dev->path, dev->server);
	if (dev->served)
		return fail("%s: already has a server, in another PID namespace", dev->path);
	if (!dev->has_state)
		return fail("%s: cannot recover: its state in %s is missing or damaged", dev->path,
			    state_root());
	/* Without a setting of a later release, we could serve the wrong bytes. */
	for (int i = 0; i < dev->set.records.count; i++)
		if (!dev->tgt || !tables_find_setting(dev->set.records.items[i]))
			return fail("%s: cannot recover: a later release added it, with %s",
				    dev->path,
				    dev->tgt ? dev->set.records.items[i] : dev->set.type);
	return 0;
}

/* The target then checks that a file which has moved is still the same one. */
static int apply_changes(struct dev *dev, const struct records *changes)
{
	for_each_target(tgt) {
		for_each_opt(opt, (*tgt)->recover_options) {
			const char *value = records_get(changes, opt->name);

			if (value && !records_get(&dev->set.records, opt->name))
				return fail("%s: is of type %s, which has no %s", dev->path,
					    dev->set.type, opt->name);
			if (value)
				records_add(&dev->set.records, "%s=%s", opt->name, value);
		}
	}
	return 0;
}

static int look_up(void *arg)
{
	const struct recovery *how = arg;
	struct dev *dev = &device;
	struct ublk_params params;

	if (dev_require(dev, how->id) || check_recoverable(dev))
		return EXIT_FAILURE;
	step("waiting for another recovery of %s", dev->path);
	lock_fd = state_lock(how->id);
	if (lock_fd < 0)
		return fail("%s: cannot lock its state: %s", dev->path, strerror(-lock_fd));
	if (dev_require(dev, how->id) || check_recoverable(dev))
		return EXIT_FAILURE;
	if (how->token && how->token != dev->set.token)
		return dev_lookup_failed(how->id, -ENODEV);
	if (how->type && strcmp(how->type, dev->set.type))
		return fail("%s: is of type %s, not %s", dev->path, dev->set.type, how->type);

	/* A resize may have got as far as the state file only. */
	step("waiting for the driver to notice that the last server of %s died", dev->path);
	if (apply_changes(dev, &how->changes) || dev_geometry(dev, &params))
		return EXIT_FAILURE;
	dev->set.size = (int64_t)(params.basic.dev_sectors << SECTOR_SHIFT);
	return 0;
}

/*
 * Linux 6.12 cannot start a recovery over one that was killed half way. With no queue fetched
 * it refuses forever, and with only some it follows a null pointer. So finish that one's
 * fetches, in a thread that then dies as a server would.
 */
static int finish_last_attempt(void *arg)
{
	const struct dev *dev = arg;
	int fd = server_open_char(), err;

	if (fd < 0)
		return EXIT_FAILURE;
	err = queue_fetch_and_abandon(dev, fd);
	close(fd);
	return err ? fail("%s: cannot clear a failed recovery: %s", dev->path, strerror(-err)) : 0;
}

static bool is_let_go(const struct dev *dev)
{
	struct dev found;
	char name[24];
	int fd;

	if (!ctrl_get_info(&found, dev_id(dev)) && found.info.state == UBLK_S_DEV_LIVE)
		return false;
	sprintf(name, "ublkc%d", dev_id(dev));
	fd = node_open("ublk-char", name, O_RDONLY);
	close(fd);
	return fd != -EBUSY;
}

/*
 * Linux 6.12 goes over a dead server's commands once more after it has quiesced the disk, with no
 * lock held. A recovery that starts just then makes it follow a null pointer. Nothing shows when
 * it has finished, but that takes only microseconds.
 */
static void wait_out_cancelling(const struct dev *dev, int64_t end)
{
	while (!is_let_go(dev) && retry_until(end))
		;
	usleep(CANCEL_TIME / USEC);
}

static int start(void *arg)
{
	struct dev *dev = arg;
	int64_t end = now() + deadline();
	int err;

	if (server_prepare())
		return EXIT_FAILURE;
	dev->set.attaching = true;
	if (state_save(dev))
		return EXIT_FAILURE;

	step("waiting for the last server of %s to let go", dev->path);
	if (dev_has_old_driver(dev))
		wait_out_cancelling(dev, end);
	do
		err = ctrl_command(dev, UBLK_U_CMD_START_USER_RECOVERY, 0);
	while (err == -EBUSY && ctrl_exists((int)dev->set.id) && retry_until(end));
	if (!err && server_attach())
		return EXIT_FAILURE;
	if (!err)
		err = ctrl_command(dev, UBLK_U_CMD_END_USER_RECOVERY, getpid());
	if (err)
		return fail("%s: cannot recover: %s", dev->path, strerror(-err));

	dev->set.attaching = false;
	state_save(dev);
	return 0;
}

static int serve(void *arg)
{
	const struct recovery *how = arg;
	struct dev *dev = &device;
	int status = ctrl_session(look_up, arg);

	if (!status)
		status = server_open(dev, how->foreground, false);
	if (!status && dev->set.attaching && dev->info.state == UBLK_S_DEV_QUIESCED &&
	    dev_has_old_driver(dev))
		status = ctrl_session(finish_last_attempt, dev);
	if (!status)
		status = ctrl_session(start, dev);
	if (lock_fd >= 0)
		state_unlock(how->id, lock_fd);
	if (status)
		return status;
	budget_guard(dev_name(dev));
	node_make_disk(dev_name(dev));

	if (!how->foreground)
		bounded_detach(-1);
	else if (how->verbose)
		listing_show(how->id);
	fflush(stdout);
	return server_run(false);
}

/* Leaves a server in the background or, with foreground, is that server. */
int recover_device(struct recovery *how)
{
	int status;

	if (how->foreground) {
		fds_close_others(-1);
		return serve(how);
	}
	status = bounded(serve, how);
	bounded_release(true);
	return !status && how->verbose ? listing_show(how->id) : status;
}

/* For a device that was looked up, and is about to be removed. */
int recover_to_flush(struct dev *dev)
{
	int status;

	step("recovering %s to flush it", dev->path);
	status = recover_device(&(struct recovery){ .id = dev_id(dev), .token = dev->set.token });
	dev->served = !status;
	return status;
}
