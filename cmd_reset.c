// SPDX-License-Identifier: MIT
/* `ublk reset`. The server's half is the target's; this half looks after the page cache. */
#include "bounded.h"
#include "cmd.h"
#include "dev.h"
#include "disk.h"
#include "proc.h"
#include "rpc.h"

#define PROBE_WAIT (500 * MSEC) /* for udev to finish a look at the disk */

static int reset(void *arg)
{
	int64_t end = now() + PROBE_WAIT;
	const char *holders;
	struct disk disk;
	struct dev dev;
	int status;

	if (dev_require(&dev, *(int *)arg) ||
	    rpc_call(&dev, (const char *[]){ "reset", "?", NULL }, -1) || disk_claim(&disk, &dev))
		return EXIT_FAILURE;
	while ((holders = proc_holders(dev_name(&dev), NULL)))
		if (!retry_until(end))
			return fail("%s: is open in %s; release it first", dev.path, holders);
	if (disk_empty_cache(&disk, &dev))
		return EXIT_FAILURE;
	status = rpc_call(&dev, (const char *[]){ "reset", NULL }, -1);
	disk_drop_cache(&disk);
	disk_close(&disk);
	return status ? status : disk_changed(&dev);
}

static int run(struct args *args)
{
	proc_ignore_own_files();
	return bounded(reset, args->ids);
}

const struct command cmd_reset = {
	.name = "reset",
	.usage = "DEVICE",
	.summary = "Make a mem disk again what add made: its image, or zeroes",
	.takes = TAKES_DEVICE,
	.run = run,
};
