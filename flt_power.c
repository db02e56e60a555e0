// SPDX-License-Identifier: MIT
/*
 * The power switch of a RAM disk that has a write cache. Writes go straight to the store, as
 * always, and undo.c logs what they replaced. A cut only stops the disk; the log is played back
 * when the power returns.
 */
#include "parse.h"
#include "undo.h"

static int power_open(struct dev *dev, struct backing *backing)
{
	bool has_switch = dev->set.write_cache && backing->overlay && !backing->is_recorded;

	if (has_switch && undo_open(backing->overlay))
		return fail("no memory is left for a write cache");
	return 0;
}

/* Until power_start(), the note is the number of cuts before the request arrived. */
static uint64_t power_arrive(UNUSED const struct request *req)
{
	return undo_get_cut_count();
}

/* Returns err, or -EIO if the power is off. */
static int fail_if_off(struct request *req, int err)
{
	if (undo_is_powered())
		return err;
	req->is_injected = true;
	return -EIO;
}

/* A cut fails every request that began before it, even one that a rule or a delay was holding. */
static int power_admit(struct request *req, uint64_t note)
{
	req->is_injected = note != undo_get_cut_count();
	return fail_if_off(req, req->is_injected ? -EIO : 0);
}

static int power_start(struct request *req, uint64_t *note)
{
	int err = 0;

	*note = 0;
	if (req->op == UBLK_IO_OP_FLUSH)
		undo_flush();
	else if (req->op != UBLK_IO_OP_READ)
		err = undo_before_change(req, note);
	return err ? fail_if_off(req, err) : FILTER_PASS;
}

static int power_end(struct request *req, uint64_t note, int err)
{
	if (req->op != UBLK_IO_OP_READ && req->op != UBLK_IO_OP_FLUSH)
		undo_after_change(req, note, !err && req->durable);
	return fail_if_off(req, err);
}

static int power_off(const struct dev *dev, char **args)
{
	int64_t keep, seed, tear, lost, kept;

	if (!args[0] || !args[1] || !args[2] || parse_number(args[0], &keep) ||
	    parse_number(args[1], &seed) || parse_number(args[2], &tear) || !tear)
		return UNSET;
	if (!undo_is_powered()) {
		notice("%s: is already off", dev->path);
		return 0;
	}
	lost = undo_power_off(keep, seed, tear, &kept);
	printf("lost %" PRId64 " bytes, kept %" PRId64 " unflushed\n", lost, kept);
	return 0;
}

static int play_back(const struct dev *dev)
{
	int err = undo_play_back();

	return err ? fail("%s: cannot undo its lost writes: %s", dev->path, strerror(-err)) : 0;
}

/*
 * "power off KEEP SEED TEAR", "power on", or "power", which prints "on" or "off".
 * The target answers "save" and "reset", once the log is ready for them.
 */
static int power_command(struct dev *dev, struct call *call)
{
	char **words = call->words;

	if (undo_is_open() && !strcmp(words[0], "save") && play_back(dev))
		return EXIT_FAILURE;
	if (undo_is_open() && !strcmp(words[0], "reset") && !words[1]) {
		undo_forget();
		undo_power_on();
	}
	if (strcmp(words[0], "power"))
		return UNSET;
	if (undo_require(dev->path))
		return EXIT_FAILURE;
	if (!words[1]) {
		fputs(undo_is_powered() ? "on" : "off", stdout);
		return 0;
	}
	if (!strcmp(words[1], "off"))
		return power_off(dev, words + 2);
	if (play_back(dev))
		return EXIT_FAILURE;
	undo_power_on();
	return 0;
}

/* The switch is in the store, where it can be seen even without a server. */
static void power_describe(const struct dev *dev)
{
	bool in_ram = dev->tgt && dev->tgt->reopen && !dev->tgt->keeps_data;
	int fd = in_ram ? dev->tgt->reopen(dev) : -1;

	if (fd >= 0)
		json_string("power", undo_file_is_powered(fd) ? "on" : "off");
	else
		json_string("power", in_ram || !dev->tgt ? NULL : "on");
	close(fd);
}

const struct filter flt_power = {
	.name = "power",
	.open = power_open,
	.is_active = undo_is_open,
	.command = power_command,
	.arrive = power_arrive,
	.admit = power_admit,
	.start = power_start,
	.end = power_end,
	.describe = power_describe,
};
