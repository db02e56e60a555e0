// SPDX-License-Identifier: MIT
/* `ublk del` */
#include "bounded.h"
#include "cmd.h"
#include "ctrl.h"
#include "proc.h"
#include "remove.h"
#include "state.h"
#include "stop.h"

#define AT(member) offsetof(struct removal, member)

static const struct opt options[] = {
	{ "all", 'a', OPT_FLAG, AT(all), .help = "every device that this tool made" },
	{ "async", 0, OPT_FLAG, AT(async), .help = "do not wait until the id is free" },
	{ "force", 0, OPT_FLAG, AT(force),
	  .help = "even if mounted or stuck; with -a, other servers' too" },
	{},
};

/* Frees what devices have left behind that another program deleted. */
static int sweep_state(UNUSED void *arg)
{
	int *ids, count = state_ids(&ids);

	step("clearing stale state");
	for (int i = 0; i < count; i++)
		stop_forget_stale(ids[i], false);
	free(ids);
	return 0;
}

/*
 * Newest first, as far as ids tell, since a disk can only be stacked on an older one. Claimed
 * disks are passed over for as long as deleting others may release them.
 */
static int remove_several(struct removal *removal, int *ids, int count)
{
	int left = count, status = 0;

	for (removal->pass_claimed = count > 1; left;) {
		int before = left;

		for (int i = count - 1; i >= 0; i--) {
			int result;

			if (ids[i] == UNSET)
				continue;
			removal->id = ids[i];
			result = remove_device(removal);
			if (result == STOP_CLAIMED)
				continue;
			status |= result;
			ids[i] = UNSET;
			left--;
		}
		removal->pass_claimed = left < before;
	}
	return status;
}

static int run(struct args *args)
{
	struct removal removal = { .token = 0 };
	int *ids, count, status;

	opt_read(options, &removal, &args->values);
	if (removal.all == !!args->nr_ids)
		return misuse("del: needs a device: either -n ID or -a, or a name such as ublkb0");
	proc_ignore_own_files();
	if (!removal.all)
		return remove_several(&removal, args->ids, args->nr_ids);
	count = ctrl_ids(&ids);
	status = count < 0 || remove_several(&removal, ids, count);
	free(ids);
	return (count >= 0 && bounded(sweep_state, NULL)) || status;
}

const struct command cmd_del = {
	.name = "del",
	.usage = "DEVICE... | -a [--async] [--force]",
	.summary = "Flush a disk and remove it",
	.takes = TAKES_DEVICES,
	.options = { options },
	.run = run,
};
