// SPDX-License-Identifier: MIT
/*
 * A server whose disk is in use when systemd sends it SIGTERM. systemd stops logins and services
 * before it unmounts anything, and waits for their processes. So the server leaves its unit, and
 * goes on serving until its disk has been unmounted.
 *
 * In two cases systemd still waits for the server, which then releases the disk itself: when it is
 * a service's main process, and in the final stage, which ends all processes before it unmounts the
 * rest and takes down device-mapper, md and loop devices.
 */
#include <sys/mount.h>
#include <sys/swap.h>

#include "bounded.h"
#include "shutdown.h"
#include "stack.h"
#include "util.h"

#define CGROUP_ROOT   "/sys/fs/cgroup"
#define PRUNE_TIMEOUT (2 * SEC) /* for systemd to remove the cgroup of a unit that has stopped */

static char *unit_cgroup; /* that we have left */
static int64_t leave_time;

/* Whether the process is a service manager, of the system or of a user. */
bool shutdown_is_systemd(pid_t pid)
{
	char name[20];

	read_text(name, sizeof(name), "/proc/%d/comm", pid);
	return !strcmp(name, "systemd") || !strcmp(name, "systemd-shutdow");
}

bool shutdown_is_final_stage(void)
{
	char name[20];

	read_text(name, sizeof(name), "/proc/1/comm");
	return !strcmp(name, "systemd-shutdow");
}

/* Moves this process out of the cgroup of its scope or service, if it is in one. */
void shutdown_leave_unit(void)
{
	/* Where systemd tracks processes: with cgroup v2, and in its hybrid and legacy modes. */
	static const char *const roots[] = { CGROUP_ROOT, CGROUP_ROOT "/unified",
					     CGROUP_ROOT "/systemd" };
	char text[2 * PATH_MAX];
	const char *path;

	if (leave_time)
		return;
	leave_time = now();
	read_text(text, sizeof(text), "/proc/self/cgroup");
	if (!strstr(text, ".scope") && !strstr(text, ".service"))
		return;
	path = strstr(text, "0::");
	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		/* The root of a container's cgroup namespace can hold no process. */
		if (write_text("0", "%s/cgroup.procs", roots[i]) &&
		    write_text("0", "%s/init.scope/cgroup.procs", roots[i]))
			continue;
		if (path && !unit_cgroup)
			unit_cgroup = xformat("%s%s", roots[i], path + strlen("0::"));
	}
}

/* systemd keeps a service's empty cgroup only while it waits for a main process that has left. */
bool shutdown_is_service_waiting(void)
{
	const char *suffix = unit_cgroup ? strrchr(unit_cgroup, '.') : NULL;
	char events[64];

	if (!suffix || strcmp(suffix, ".service") || now() - leave_time < PRUNE_TIMEOUT)
		return false;
	read_text(events, sizeof(events), "%s/cgroup.events", unit_cgroup);
	return find_field(events, "populated ", 10) == 0;
}

struct release {
	const struct stack *stack;
	int unmount_flags;
};

static void release_layer(struct layer *layer, void *arg)
{
	const struct release *release = arg;
	struct swap *swaps;
	int count = mounts_swaps(&swaps);
	struct mount mount;
	FILE *table;

	step("releasing %s", layer->label);
	for (int i = 0; i < count; i++)
		if (stack_find(release->stack, swaps[i].device) == layer)
			swapoff(swaps[i].path);
	free(swaps);
	table = mounts_open();
	while (mounts_next(table, &mount)) {
		int fd = mount.point[1] && stack_has_mount(layer, &mount) ?
				 mounts_open_root(&mount) :
				 -1;

		if (fd >= 0 && !close(fd))
			umount2(mount.point, release->unmount_flags);
	}
	/* A ublk disk has its own server to remove it. */
	if (!layer->token)
		stack_remove(layer->name);
}

/*
 * Under bounded(): turns off swap, unmounts and removes what stands on the disk called name, as
 * systemd sees it. What is busy stays, except that in the final stage a busy mount is detached.
 */
int shutdown_release_disk(const char *name, bool is_final_stage)
{
	int ns = open_path(O_RDONLY, "/proc/1/ns/mnt"), err = ns < 0 ? -errno : mounts_enter(ns, 0);
	struct stack stack;

	if (err)
		return EXIT_FAILURE;
	stack_scan(&stack);
	stack_walk(
		&stack, stack_named(&stack, name), release_layer,
		&(struct release){ &stack, UMOUNT_NOFOLLOW | (is_final_stage ? MNT_DETACH : 0) });
	return 0; /* NOLINT(clang-analyzer-unix.Malloc): see stack_scan() */
}
