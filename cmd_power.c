// SPDX-License-Identifier: MIT
/* `ublk power`. The server's half is flt_power.c; this half looks after the page cache. */
#include "bounded.h"
#include "cmd.h"
#include "dev.h"
#include "disk.h"
#include "proc.h"
#include "rpc.h"

struct cut {
	int id;
	const struct args *args;
	int64_t keep, seed, tear;
};

static const struct opt options[] = {
	{ "keep", 0, OPT_PERCENT, offsetof(struct cut, keep), 0, 100, UNSET,
	  .help = "share of the unflushed blocks that survives (default: 0)" },
	{ "seed", 0, OPT_NUMBER, offsetof(struct cut, seed), 0, INT64_MAX, UNSET,
	  .help = "chooses those blocks (default: 0)" },
	{ "tear", 0, OPT_SIZE, offsetof(struct cut, tear), 512, GIB, UNSET,
	  .help = "the unit that survives or not (default: 4k)" },
	{},
};

/* Fails for a disk whose power cannot be cut. Returns an exit status. */
static int get_power_state(const struct dev *dev, bool *is_on)
{
	struct rpc rpc;
	int status = rpc_open(&rpc, dev) || rpc_ask(&rpc, (const char *[]){ "power", NULL }, -1);

	*is_on = !status && !strcmp(rpc.output, "on");
	rpc_close(&rpc);
	return status;
}

/*
 * Suspends all the disks. A server resumes when we are silent for RPC_HOLD_TIMEOUT, as we are while
 * we wait for a slow one. So repeat until one pass has renewed every hold well within that time.
 */
static int hold_disks(struct rpc *rpcs, const struct dev *devs, int count)
{
	for (bool is_first_pass = true;; is_first_pass = false) {
		int64_t start_time = now();

		for (int i = 0; i < count; i++) {
			if (!is_first_pass && rpc_is_connected(&rpcs[i])) {
				if (rpc_ask(&rpcs[i], (const char *[]){ "hold", NULL }, -1))
					return EXIT_FAILURE;
				continue;
			}
			if (!is_first_pass)
				rpc_close(&rpcs[i]);
			if (rpc_hold(&rpcs[i], &devs[i]))
				return EXIT_FAILURE;
		}
		if (now() - start_time < RPC_HOLD_TIMEOUT / 2)
			return 0;
	}
}

/* All the disks stand still before any is cut, so none completes a request after another fails one. */
static int power_off(void *arg)
{
	const struct cut *cut = arg;
	int64_t tear = cut->tear == UNSET ? 4096 : cut->tear;
	int count = cut->args->nr_ids, status = 0;
	struct dev *devs = xcalloc(count, sizeof(*devs));
	struct rpc *rpcs = xcalloc(count, sizeof(*rpcs));

	for (int i = 0; i < count; i++) {
		if (dev_require(&devs[i], cut->args->ids[i]) ||
		    (count > 1 && get_power_state(&devs[i], &(bool){ false })))
			return EXIT_FAILURE;
		if (cut->tear != UNSET && tear % devs[i].set.block_size)
			return misuse("--tear: must be a multiple of the block size, %" PRId64,
				      devs[i].set.block_size);
	}
	if (count > 1 ? hold_disks(rpcs, devs, count) : rpc_open(rpcs, devs))
		return EXIT_FAILURE;
	bounded_progress(1, 1); /* so that the deadline cannot fall between two cuts */
	for (int i = 0; i < count; i++) {
		/* With one seed for all, mirrors would always lose the same blocks. */
		const char *words[] = { "power",
					"off",
					xformat("%" PRId64, MAX(cut->keep, 0)),
					xformat("%" PRId64, MAX(cut->seed, 0) ^ (int64_t)i << 32),
					xformat("%" PRId64, tear),
					NULL };

		status |= rpc_ask(&rpcs[i], words, -1);
		fputs(rpcs[i].output, stdout);
	}
	return status;
}

static int power_on(void *arg)
{
	const struct cut *cut = arg;
	struct disk disk;
	struct dev dev;
	bool is_on;
	int status;

	if (dev_require(&dev, cut->id) || get_power_state(&dev, &is_on) || disk_claim(&disk, &dev))
		return EXIT_FAILURE;
	/* While the power is still off, so that no dirty page can land. */
	if (!is_on && disk_empty_cache(&disk, &dev))
		return EXIT_FAILURE;
	status = rpc_call(&dev, (const char *[]){ "power", "on", NULL }, -1);
	disk_close(&disk);
	return status ? status : disk_changed(&dev);
}

static int run(struct args *args)
{
	const char *word = args->words[0] ? args->words[0] : "";
	bool on = !strcmp(word, "on");
	struct cut cut = { .args = args };
	int status = 0;

	opt_read(options, &cut, &args->values);
	if (!on && strcmp(word, "off"))
		return misuse("power: expected 'off' or 'on'");
	if (on && (cut.keep != UNSET || cut.seed != UNSET || cut.tear != UNSET))
		return misuse("power on: --keep, --tear and --seed go with 'power off'");
	if (cut.seed != UNSET && cut.keep == UNSET)
		return misuse("--seed: chooses the blocks that --keep spares, so it needs --keep");
	if (!args->nr_ids)
		return misuse("no device given: power needs a device, such as 0 or /dev/ublkb0");
	proc_ignore_own_files();
	if (!on)
		return bounded(power_off, &cut);
	for (int i = 0; i < args->nr_ids; i++) {
		cut.id = args->ids[i];
		status |= !!bounded(power_on, &cut);
	}
	return status;
}

const struct command cmd_power = {
	.name = "power",
	.usage = "off|on DEVICE... [--keep PERCENT] [--seed N] [--tear SIZE]",
	.summary = "Cut or restore the power of a mem disk with a write cache",
	.takes = TAKES_DEVICES,
	.options = { options },
	.keywords = (const char *const[]){ "on", "off", NULL },
	.max_words = 1,
	.run = run,
};
