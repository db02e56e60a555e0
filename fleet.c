// SPDX-License-Identifier: MIT
/*
 * Adding several disks, all or none. An add spends its time waiting for the kernel, so each gets a
 * child of its own. The children then wait to hear whether to keep their disks; silence means no.
 */
#include <poll.h>
#include <sys/socket.h>

#include "bounded.h"
#include "ctrl.h"
#include "dev.h"
#include "fleet.h"
#include "kernel.h"
#include "remove.h"

static int add_one(struct addition *add, struct ublksrv_ctrl_dev_info *result, int parent,
		   int *failures)
{
	char message[PATH_MAX] = "";
	int status, quiet = open("/dev/null", O_WRONLY | O_CLOEXEC), err = dup(STDERR_FILENO);
	int log = memfd_create("log", MFD_CLOEXEC);

	/* What went wrong for one has most often gone wrong for all, and is said once. */
	dup2(log, STDERR_FILENO);
	status = add_device(add);
	if (!status)
		*result = add->dev.info;
	if (status && !__atomic_fetch_add(failures, 1, __ATOMIC_RELAXED) &&
	    pread(log, message, sizeof(message) - 1, 0) > 0)
		dprintf(err, "%s", message);
	close(err);
	dup2(quiet, STDOUT_FILENO);
	if (send(parent, "", 1, MSG_NOSIGNAL) > 0 && !status)
		bounded_release(read(parent, message, 1) > 0);
	return status;
}

static int by_id(const void *a, const void *b)
{
	const struct ublksrv_ctrl_dev_info *x = a, *y = b;

	return (int)x->dev_id - (int)y->dev_id;
}

static int add_many(struct fleet *fleet, struct addition *add)
{
	struct settings *set = &add->dev.set;
	int *failures = map_shared(sizeof(*failures)), ends[2], started = 0, status = 0;
	struct pollfd heard = { .events = POLLIN };

	if (kernel_check() || ctrl_check(true) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return EXIT_FAILURE;
	fflush(stdout);
	for (pid_t pid = 1; pid > 0 && started<fleet->count; started += pid> 0) {
		pid = fork();
		if (pid < 0)
			status = fail("cannot start a process: %s", strerror(errno));
		if (pid)
			continue;
		close(ends[0]);
		setpgid(0, 0);
		set->id += set->id == UNSET ? 0 : started;
		set->token = started ? dev_new_token(add->dev.tgt) : set->token;
		_exit(add_one(add, &fleet->disks[started], ends[1], failures));
	}
	close(ends[1]);
	heard.fd = fleet->verdicts = ends[0];
	for (; started; started--)
		if (poll(&heard, 1, (int)(3 * deadline() / MSEC)) <= 0 ||
		    read(ends[0], &(char){ 0 }, 1) <= 0)
			return fail("a process that was adding a disk has died");
	qsort(fleet->disks, fleet->count, sizeof(*fleet->disks), by_id);
	return status || *failures;
}

/* Whether or not this succeeds, fleet_release() must follow. */
int fleet_add(struct fleet *fleet, struct addition *add)
{
	int status;

	*fleet = (struct fleet){ map_shared(add->count * sizeof(*fleet->disks)), (int)add->count,
				 -1 };
	if (add->count > 1)
		return add_many(fleet, add);
	status = add_device(add);
	if (!status)
		fleet->disks[0] = add->dev.info;
	return status;
}

/* Lets the disks stay, or else returns once they are gone. Until now, they go if we die. */
void fleet_release(const struct fleet *fleet, bool keep)
{
	bounded_release(keep);
	if (keep && fleet->verdicts >= 0)
		send(fleet->verdicts, xcalloc(fleet->count, 1), fleet->count, MSG_NOSIGNAL);
	close(fleet->verdicts);
	for (int i = 0; !keep && i < fleet->count; i++)
		if (fleet->disks[i].ublksrv_flags)
			remove_own((int)fleet->disks[i].dev_id,
				   (int64_t)fleet->disks[i].ublksrv_flags);
}
