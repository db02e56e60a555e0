// SPDX-License-Identifier: MIT
/*
 * The end of `ublk run`. Whatever uses a disk must go while the disk is still served, so the order
 * is: the command's processes, swap, its mounts, and then each layer of the stack from the top.
 *
 * A disk was made under a run if its state says so, which `add` learns from UBLK_RUNS. The
 * environment may have been cleared, so a server that descends from the run also counts, unless
 * it only recovered its disk.
 */
#include <linux/fs.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/swap.h>
#include <sys/wait.h>

#include "bounded.h"
#include "ctrl.h"
#include "dev.h"
#include "fds.h"
#include "mounts.h"
#include "parse.h"
#include "proc.h"
#include "recover.h"
#include "remove.h"
#include "stack.h"
#include "stop.h"
#include "teardown.h"

#define TERM_GRACE (2 * SEC)
#define MAX_STEPS  65536

/* The layers to remove, from the top down. A child writes this for its parent. */
static struct plan {
	int count;
	bool incomplete;
	struct plan_step {
		char name[DISK_NAME_SIZE];
		bool precious;	   /* it has a file behind it */
		int64_t id, token; /* of a ublk device; for another, id is UNSET */
	} steps[MAX_STEPS];
} * plan;

static const struct fleet *own;
static struct own_disk {
	struct dev dev;
	struct status *status;
} * own_disks;
static pid_t keeper;
static int64_t run_token;
static int mount_ns;

static bool is_recovery(pid_t server)
{
	char words[PATH_MAX + 16] = "";
	const char *command;

	read_text(words, sizeof(words) - 1, "/proc/%d/cmdline", server);
	command = words + strlen(words) + 1;
	return !strcmp(command, "recover") || !strcmp(command, "del");
}

static bool is_own(int64_t token)
{
	for (int i = 0; i < own->count; i++)
		if ((int64_t)own->disks[i].ublksrv_flags == token)
			return true;
	return false;
}

static bool is_made_here(const struct dev *dev)
{
	char name[24];

	if (is_own(dev->set.token))
		return true;
	sprintf(name, "%" PRIx64, run_token);
	return (dev->set.runs && strstr(dev->set.runs, name)) ||
	       (proc_descends_from(dev->server, keeper) && !is_recovery(dev->server));
}

static void add_step(const char *name, int64_t id, int64_t token)
{
	struct plan_step *next = &plan->steps[plan->count];

	if (plan->count == MAX_STEPS) {
		plan->incomplete = true;
		return;
	}
	snprintf(next->name, sizeof(next->name), "%s", name);
	next->id = id;
	next->token = token;
	plan->count++;
}

/*
 * Lists the disks made here in the plan, and gets each served and free of faults: a process that waits for
 * one cannot be killed. If that fails, only removing the disk ends the wait.
 */
static int find_disks(UNUSED void *arg)
{
	struct dev found, *dev = &found;
	struct status *disk_status;
	int *ids, count = ctrl_ids(&ids), status = 0;

	plan->count = 0;
	for (int i = 0; i < count && !ctrl_open(); i++) {
		step("looking up device %d", ids[i]);
		if (dev_lookup(dev, ids[i]) || !is_made_here(dev))
			continue;
		add_step(dev_name(dev), ids[i], dev->set.token);
		proc_signal(dev->server, SIGCONT);
		if (!dev->served && dev->set.recovery && dev->info.state != UBLK_S_DEV_DEAD &&
		    recover_to_flush(dev) && !dev_lookup(dev, ids[i]) && !dev->served)
			status |= remove_own(ids[i], dev->set.token);
		stop_meddling(dev);
		disk_status = status_map(dev);
		plan->steps[plan->count - 1].precious =
			stop_risks_data(dev) && !disk_status->has_injected_fault;
		status_unmap(disk_status);
	}
	free(ids);
	return status;
}

/* All that descends from the keeper, but servers and their helpers. The caller frees the list. */
static int find_processes(pid_t **list)
{
	int count = 0, found = 0;

	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	*list = NULL;
	proc_children(keeper, list, &count);
	for (int i = 0; i < count; i++) {
		pid_t pid = (*list)[i];

		if (proc_holds(pid, "ublkc"))
			continue;
		(*list)[found++] = pid;
		proc_children(pid, list, &count);
	}
	return found;
}

/* Another of our commands ends by itself, and may be half way through saving someone's data. */
static bool is_ours(pid_t pid)
{
	char name[20];

	read_text(name, sizeof(name), "/proc/%d/comm", pid);
	return !strcmp(name, "ublk");
}

/* Returns how many there were. */
static int signal_processes(int sig, bool ours_too)
{
	pid_t *list;
	int count = find_processes(&list);

	for (int i = 0; sig && i < count; i++)
		if ((ours_too || !is_ours(list[i])) && proc_signal(list[i], sig))
			proc_signal(list[i], SIGCONT);
	free(list);
	return count;
}

/* Whether a layer was made here, or stands only on such layers. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the stack is high */
static bool is_wholly_ours(const struct stack *stack, const struct layer *layer)
{
	if (!layer || layer->chosen || !layer->seen)
		return layer && layer->chosen;
	for (int i = 0; i < layer->nr_lowers; i++)
		if (!is_wholly_ours(stack, stack_find(stack, layer->lowers[i])))
			return false;
	return true;
}

struct order {
	struct layer **layers;
	int count;
};

static void enlist(struct layer *layer, void *arg)
{
	struct order *order = arg;

	APPEND(order->layers, order->count) = layer; /* NOLINT(bugprone-sizeof-expression) */
}

/* Marks the layers to remove, and resumes them. Returns all on the plan's disks, from the top down. */
static struct order choose_layers(struct stack *stack)
{
	struct order order = { NULL, 0 };

	for (int i = 0; i < plan->count; i++) {
		struct layer *layer = stack_named(stack, plan->steps[i].name);

		if (!layer)
			continue;
		layer->chosen = true;
		layer->precious = plan->steps[i].precious;
		layer->token = plan->steps[i].token;
		stack_walk(stack, layer, enlist, &order);
	}
	for (int i = 0; i < order.count; i++) {
		order.layers[i]->chosen = is_wholly_ours(stack, order.layers[i]);
		if (order.layers[i]->chosen)
			stack_resume(order.layers[i]->name);
	}
	return order;
}

/* Turns the plan's list of disks into a list of all the layers to remove. */
static void plan_removals(struct stack *stack)
{
	struct order order = choose_layers(stack);
	int disks = plan->count;

	/* A device that has no disk any more is in no stack, and can go first. */
	plan->count = 0;
	for (int i = 0; i < disks; i++)
		if (!stack_named(stack, plan->steps[i].name))
			plan->steps[plan->count++] = plan->steps[i];
	for (int i = 0; i < order.count; i++) {
		const struct layer *layer = order.layers[i];
		int64_t id = UNSET;

		if (!strncmp(layer->name, "ublkb", 5))
			parse_device(layer->name, &id);
		if (layer->chosen)
			add_step(layer->name, id, layer->token);
		else
			plan->incomplete =
				fail("%s: is left in place: it also uses a disk that was "
				     "not made under this run",
				     layer->label);
	}
	while (order.count--)
		for (int i = 0; i < order.layers[order.count]->nr_lowers; i++) {
			struct layer *layer = order.layers[order.count];
			const struct layer *lower = stack_find(stack, layer->lowers[i]);

			layer->precious |= lower && lower->precious;
		}
	free(order.layers);
}

/* Before the mounts go, since a swap file can be turned off only by its path. */
static int end_swap(const struct stack *stack)
{
	struct swap *swaps;
	int count = mounts_swaps(&swaps), status = 0;

	for (int i = 0; i < count; i++) {
		const struct layer *layer = stack_find(stack, swaps[i].device);
		const char *path = swaps[i].path;

		step("turning off the swap on %s", path);
		if (layer && layer->chosen && swapoff(path))
			status = fail("%s: cannot turn off its swap: %s", path, strerror(errno));
	}
	free(swaps);
	return status;
}

/* An unmount tells nobody of the writes that fail, and does not end a frozen file system. */
static int thaw_mounts(const struct stack *stack, bool sync)
{
	FILE *table = mounts_open();
	struct mount mount;
	int status = 0;

	while (mounts_next(table, &mount)) {
		const struct layer *found = NULL;
		int fd;

		for_each_layer(layer, stack)
			if (layer->chosen && (!found || layer->precious) &&
			    stack_has_mount(layer, &mount))
				found = layer;
		if (!found)
			continue;
		step("%s %s", sync ? "syncing" : "thawing", mount.point);
		fd = mounts_open_root(&mount);
		if (fd < 0)
			continue;
		ioctl(fd, (int)FITHAW, 0);
		if (sync && syncfs(fd) && found->precious)
			status = fail("%s: not all writes reached the backing: %s", mount.point,
				      strerror(errno));
		close(fd);
	}
	return status;
}

/* Finds what lies on what, as the command's mounts show it. Leaves us among those. */
static int survey(struct stack *stack)
{
	int err;

	step("looking for what uses the disks");
	stack_scan(stack);
	err = mount_ns < 0 ? 0 : mounts_enter(mount_ns, MS_PRIVATE);
	stack_learn_mounts(stack);
	return err;
}

/* A process that waits for a suspended mapping or a frozen file system cannot be killed either. */
static int wake_waiters(UNUSED void *arg)
{
	struct stack stack;

	survey(&stack);
	free(choose_layers(&stack).layers);
	return thaw_mounts(&stack,
			   false); /* NOLINT(clang-analyzer-unix.Malloc): see stack_scan() */
}

static int end_processes(void)
{
	int64_t start;
	int status;

	if (!signal_processes(0, false))
		return 0;
	status = bounded(find_disks, NULL);
	signal_processes(SIGTERM, false);
	bounded(wake_waiters, NULL);
	for (start = now(); now() - start < TERM_GRACE + deadline(); usleep(10000))
		if (!signal_processes(now() - start < TERM_GRACE ? 0 : SIGKILL, false))
			return status;
	signal_processes(SIGKILL, true);
	return status;
}

/* Makes the plan while the command's mounts can still say what lies on what. Then ends them. */
static int release_disks(UNUSED void *arg)
{
	struct stack stack;
	int status = find_disks(NULL), err = survey(&stack);

	if (err)
		status = fail("cannot enter the command's mounts: %s", strerror(-err));
	plan_removals(&stack);
	if (thaw_mounts(&stack, true) | end_swap(&stack))
		status = EXIT_FAILURE;
	step("unmounting the command's file systems");
	if (mount_ns >= 0 && !err)
		mounts_drop(NULL, NULL);
	return status; /* NOLINT(clang-analyzer-unix.Malloc): this process ends here */
}

static int remove_layer(void *name)
{
	const char *label = stack_label(name), *upper = stack_upper(name);
	int err;

	if (upper)
		return fail("%s: is left in place under %s", label, stack_label(upper));
	step("removing %s", label);
	err = stack_remove(name);
	return err ? fail("%s: cannot remove: %s", label, strerror(-err)) : 0;
}

/* For the keeper of the run that UBLK_RUNS names by this token. */
void teardown_init(const struct fleet *fleet, int64_t token)
{
	for (int i = 0; own_disks && i < fleet->count; i++)
		status_unmap(own_disks[i].status);
	free(own_disks);
	own_disks = xcalloc(fleet->count, sizeof(*own_disks));
	for (int i = 0; i < fleet->count; i++) {
		struct dev *dev = &own_disks[i].dev;

		dev->info = fleet->disks[i];
		dev->set.token = (int64_t)dev->info.ublksrv_flags;
		sprintf(dev->path, "/dev/ublkb%d", dev_id(dev));
		own_disks[i].status = status_map(dev);
	}
	own = fleet;
	keeper = proc_self();
	run_token = token;
	plan = plan ? plan : map_shared(sizeof(*plan));
}

/* Lets the command's processes die, if they wait for one of its disks. */
void teardown_unblock(void)
{
	bounded(find_disks, NULL);
}

/* ns is the command's mount namespace, or -1. With spare_own, the run's own disks stay. */
int teardown(int ns, bool spare_own)
{
	int status;

	mount_ns = ns;
	plan->incomplete = false;
	fds_spare(ns);
	status = end_processes();
	if (bounded(release_disks, NULL) || plan->incomplete)
		status = EXIT_FAILURE;
	fds_unspare(ns);
	for (int i = plan->count ? own->count : 0; i < own->count; i++)
		add_step("", own->disks[i].dev_id, (int64_t)own->disks[i].ublksrv_flags);
	for (struct plan_step *current = plan->steps; current < plan->steps + plan->count;
	     current++)
		if (current->id == UNSET ? bounded(remove_layer, current->name) :
					   !(spare_own && is_own(current->token)) &&
						   remove_own((int)current->id, current->token))
			status = EXIT_FAILURE;
	/* The command, or a signal to a server, may have removed a disk before we could. */
	for (int i = 0; !status && !spare_own && i < own->count; i++)
		status = stop_report_loss(&own_disks[i].dev, own_disks[i].status, true);
	for (int i = 0; !status && !spare_own && i < own->count; i++)
		if (own_disks[i].status->nested_loss_id)
			status = fail("/dev/ublkb%" PRIu64
				      ": was added under this run, and lost writes",
				      own_disks[i].status->nested_loss_id - 1);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	return status;
}
