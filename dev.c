// SPDX-License-Identifier: MIT
/*
 * Finding a device: what the driver, its state file and /proc say of it.
 *
 * The driver keeps 64 bits for a device's server. Ours are its token: a mark that this tool made
 * it, its target's initial in case its state is lost, and 31 random bits that tell it from other
 * devices that have had its id.
 */
#include <sys/random.h>
#include <sys/socket.h>

#include "bounded.h"
#include "ctrl.h"
#include "dev.h"
#include "proc.h"
#include "settings.h"
#include "state.h"
#include "tables.h"

#define TOKEN_MARK 0x75626bLL

static int64_t token_prefix(const struct target *tgt)
{
	return TOKEN_MARK << 8 | tgt->name[0];
}

static const struct target *target_of(const struct dev *dev)
{
	for_each_target(tgt)
		if (token_prefix(*tgt) == dev->set.token >> 32 &&
		    (!dev->has_state || !strcmp(dev->set.type, (*tgt)->name)))
			return *tgt;
	return NULL;
}

int64_t dev_new_token(const struct target *tgt)
{
	uint32_t random = 0;

	if (getrandom(&random, sizeof(random), GRND_INSECURE) < 0)
		random = (uint32_t)hash64(now());
	return token_prefix(tgt) << 32 | random >> 1 | 1;
}

/* For a server that /proc does not show. Only a refusal proves that it is dead. */
static bool socket_says_served(const struct dev *dev)
{
	int fd = dev->has_state ? state_socket(dev, false, SOCK_NONBLOCK) : -ENOENT;
	struct ucred peer = { 0 };

	if (fd < 0)
		return fd == -EAGAIN || (fd != -ECONNREFUSED && !proc_sees_all());
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	close(fd);
	return !peer.pid || proc_self() != getpid() || !proc_is_doomed(peer.pid);
}

/*
 * The driver says LIVE for a while after a server has died. Its pid can be stale or, on Linux
 * 6.12, from another namespace.
 */
static void find_server(struct dev *dev)
{
	pid_t pid = dev->info.ublksrv_pid;
	char name[24];

	if (dev->info.state != UBLK_S_DEV_LIVE)
		return;
	sprintf(name, "ublkc%u", dev->info.dev_id);
	if ((pid <= 0 || !proc_holds(pid, name)) && !proc_holders(name, &pid))
		pid = 0;
	dev->served = pid ? !proc_is_doomed(pid) : socket_says_served(dev);
	dev->server = dev->served ? pid : 0;
}

/* Replaces all of dev. A state file that is missing, stale or damaged is no error. */
int dev_lookup(struct dev *dev, int id)
{
	struct settings *set = &dev->set;
	int err;

	*dev = (struct dev){ .tgt = NULL };
	err = ctrl_exists(id) ? ctrl_get_info(dev, id) : -ENODEV;
	if (err)
		return err == -ENOENT && !ctrl_exists(id) ? -ENODEV : err;

	dev->ours = dev->info.ublksrv_flags >> 40 == TOKEN_MARK;
	err = dev->ours ? state_load(set, dev->info.owner_uid, id) : -ENOENT;
	if (is_resource_error(err))
		return err;
	dev->has_state = !err && set->token == (int64_t)dev->info.ublksrv_flags;
	if (!dev->has_state) {
		records_free(&set->records);
		settings_read(set);
	}
	/* A user can write their own device's state, so the driver's word counts where it has one. */
	set->id = id;
	set->token = (int64_t)dev->info.ublksrv_flags;
	set->recovery = dev->info.flags & UBLK_F_USER_RECOVERY;
	dev->tgt = target_of(dev);
	find_server(dev);
	return 0;
}

/* Whether the id still belongs to the device that was looked up, and not to a newer one. */
bool dev_is_current(const struct dev *dev)
{
	struct dev found;

	return !ctrl_get_info(&found, dev_id(dev)) &&
	       found.info.ublksrv_flags == dev->info.ublksrv_flags;
}

int dev_lookup_failed(int id, int err)
{
	if (err == -ENODEV)
		return fail("device %d: no such device", id);
	if (err == -EPERM || err == -EACCES)
		return fail("device %d: Permission denied: it belongs to another user", id);
	return fail("device %d: cannot read its status: %s", id, strerror(-err));
}

/* As dev_lookup(), for a device that must be one of ours. Returns an exit status. */
int dev_require(struct dev *dev, int id)
{
	int status, err;

	step("looking up device %d", id);
	if (!ctrl_exists(id))
		return dev_lookup_failed(id, -ENODEV);
	status = ctrl_open();
	if (status)
		return status;
	err = dev_lookup(dev, id);
	if (err)
		return dev_lookup_failed(id, err);
	return dev->ours ? 0 : fail("%s: another program made this device", dev->path);
}

/* Returns an exit status. */
int dev_geometry(const struct dev *dev, struct ublk_params *params)
{
	int err = ctrl_get_params(dev, params, deadline());

	return err ? fail("%s: cannot read its geometry: %s", dev->path, strerror(-err)) : 0;
}
