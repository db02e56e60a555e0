// SPDX-License-Identifier: MIT
/* Adding a device: from options to a disk that takes I/O, or to nothing at all. */
#include "add.h"
#include "bounded.h"
#include "budget.h"
#include "ctrl.h"
#include "dev.h"
#include "disk.h"
#include "fds.h"
#include "flags.h"
#include "kernel.h"
#include "node.h"
#include "server.h"
#include "settings.h"
#include "state.h"
#include "stop.h"
#include "sysfs.h"
#include "tables.h"

#define ID_WAIT	  SEC	     /* for an id that has just been deleted */
#define UDEV_WAIT (15 * SEC) /* for the rule that gives a node to its owner */

/* Larger requests overflow in some kernels. */
#define MAX_ZERO_BYTES GIB

#define AT(member) offsetof(struct addition, member)

/* clang-format off */
const struct opt add_options[] = {
	{ "user_recovery_reissue", 'i', OPT_BIT, AT(reissue),
	  .help = "as -r, and replay what the server had in hand" },
	{ "user_recovery_fail_io", 'e', OPT_BIT, AT(fail_io),
	  .help = "as -r, but I/O fails meanwhile (Linux 6.13)" },
	{ "zerocopy", 'z', OPT_FLAG, AT(zero_copy),
	  .help = "hand request pages to the backing file (Linux 6.16)", .alias = "zero-copy" },
	{ "batch-io", 'b', OPT_FLAG, AT(batch), .help = "fetch and commit in batches (Linux 7.0)" },
	{ "unprivileged", 0, OPT_FLAG, AT(unprivileged),
	  .help = "a device that its non-root owner manages" },
	{ "physical-block-size", 0, OPT_SIZE, AT(physical_size), 512, 64 * KIB, UNSET,
	  .help = "the one that the disk reports" },
	{ "rotational", 0, OPT_FLAG, AT(rotational), .help = "report a spinning disk" },
	{ "count", 0, OPT_NUMBER, AT(count), 1, 1024, 1,
	  .help = "that many alike disks, all or none; not for a file" },
	{ "verbose", 'v', OPT_FLAG, AT(verbose), .help = "also print the device's list block" },
	{ "uring_comp", 'u', OPT_BIT, OPT_IGNORED, .help = "ublksrv's; no effect" },
	{ "need_get_data", 'g', OPT_BIT, OPT_IGNORED, .help = "ublksrv's; no effect" },
	{ "usercopy", 0, OPT_FLAG, OPT_IGNORED, .help = "ublksrv's; no effect" },
	{ "debug_mask", 0, OPT_MASK, OPT_IGNORED, .max = UINT32_MAX,
	  .help = "ublksrv's; no effect" },
	{},
};
/* clang-format on */

static int check_geometry(struct settings *set, bool size_has_fraction)
{
	int64_t block = set->block_size == UNSET ? 512 : set->block_size, page = getpagesize();

	if (block & (block - 1) || block > page)
		return misuse("--block-size %" PRId64
			      ": must be a power of two from 512 to %" PRId64,
			      block, page);
	if (settings_fit_size(&set->size, size_has_fraction, block))
		return EXIT_USAGE;
	if (set->max_io % page)
		return misuse("--max-io %" PRId64 ": must be a multiple of the page size, %" PRId64,
			      set->max_io, page);
	if (set->threads > set->depth)
		return misuse("--threads %" PRId64 ": more than the depth, %" PRId64, set->threads,
			      set->depth);
	return 0;
}

/* Makes add from a command's options, and refuses what no kernel could do. */
int add_prepare(struct addition *add, const struct records *values, bool size_has_fraction)
{
	const char *runs = getenv("UBLK_RUNS");
	struct settings *set = &add->dev.set;

	*add = (struct addition){ .size_has_fraction = size_has_fraction, .log_fd = -1 };
	opt_read(add_options, add, values);
	for (int i = 0; i < values->count; i++)
		if (tables_find_setting(values->items[i]))
			records_add(&set->records, "%s", values->items[i]);
	settings_read(set);
	if (runs && *runs && strlen(runs) < PATH_MAX)
		set->runs = runs;

	add->dev.tgt = target_by_name(set->type);
	if (!add->dev.tgt)
		return misuse("no target given; use %s", target_names());
	set->token = dev_new_token(add->dev.tgt);
	if (add->reissue && add->fail_io)
		return misuse("-i and -e: requests are either replayed or failed, not both");
	if ((add->reissue || add->fail_io) && !set->recovery &&
	    records_get(values, "user_recovery"))
		return misuse("-r 0 with -%c: that mode needs recovery", add->reissue ? 'i' : 'e');
	if (set->recovery && !add->reissue && !add->fail_io && add->dev.tgt->keeps_data &&
	    !set->read_only && isatty(STDERR_FILENO))
		notice("-r: makes the disk recoverable; for losetup's -r, use --read-only");
	set->recovery |= add->reissue || add->fail_io;
	if (add->unprivileged && (set->recovery || add->zero_copy || add->batch))
		return misuse("--unprivileged: the kernel allows no %s on such a device",
			      set->recovery ? "recovery" :
			      add->batch    ? "one-copy batch I/O" :
					      "zero copy");
	if (add->count > 1 && (add->dev.tgt->keeps_data || tables_has_file(set)))
		return misuse("--count: several disks would write to one file");
	if (set->id != UNSET && set->id + add->count - 1 > UBLK_MAX_DEV_ID)
		return misuse("--count: the last id would be above %d", UBLK_MAX_DEV_ID);
	if (add->physical_size != UNSET &&
	    (add->physical_size & (add->physical_size - 1) || add->physical_size < set->block_size))
		return misuse(
			"--physical-block-size: must be a power of two, and no less than the block size");
	if (add->dev.tgt->check && add->dev.tgt->check(set))
		return EXIT_USAGE;
	for_each_filter(flt)
		if ((*flt)->check && (*flt)->check(add->dev.tgt, set))
			return EXIT_USAGE;
	return check_geometry(set, size_has_fraction);
}

/* docs/benchmarks.md has the measurements behind these defaults. */
static uint64_t data_path(const struct addition *add, uint64_t have)
{
	const struct backing *backing = server_backing();
	bool suits_zero_copy = backing->may_block && backing->image_fd < 0 && !add->unprivileged;

	/* With USER_COPY too, we can copy where that is quicker, or the ring has no workers. */
	if (add->zero_copy || (suits_zero_copy && have & UBLK_F_AUTO_BUF_REG))
		return UBLK_F_AUTO_BUF_REG | UBLK_F_USER_COPY;
	/* Only then can a read that must survive a kill come straight from a user's file. */
	if (add->batch || (add->reissue && backing->unlocked))
		return UBLK_F_USER_COPY;
	return UBLK_F_NEED_GET_DATA;
}

/* Run on what the driver offers, and again on what it granted. */
static int check_features(const struct addition *add, uint64_t have)
{
	const struct settings *set = &add->dev.set;

	return (add->fail_io && flags_require(have, UBLK_F_USER_RECOVERY_FAIL_IO, "-e")) ||
	       (add->zero_copy && flags_require(have, UBLK_F_AUTO_BUF_REG, "--zerocopy")) ||
	       (add->batch && flags_require(have, UBLK_F_BATCH_IO, "--batch-io")) ||
	       (set->threads > 1 && !add->batch &&
		flags_require(have, UBLK_F_PER_IO_DAEMON, "--threads")) ||
	       (set->recovery && flags_require(have, UBLK_F_USER_RECOVERY, "-r"));
}

static int explain_refusal(const struct settings *set, int err)
{
	char limit[16];

	if (err == -EEXIST && ctrl_exists((int)set->id))
		return fail("device %" PRId64 ": that id is in use", set->id);
	if (err == -EEXIST)
		return fail("device %" PRId64 ": that id is in use, by a deleted device that is "
			    "still open",
			    set->id);
	if (err == -EPERM)
		return fail("cannot add a device: Permission denied; run as root, or use "
			    "--unprivileged");
	if (err == -EACCES &&
	    read_text(limit, sizeof(limit), "/sys/module/ublk_drv/parameters/ublks_max") > 0)
		return fail("cannot add a device: the driver's limit is reached: ublks_max is %s; "
			    "see /sys/module/ublk_drv/parameters/ublks_max",
			    limit);
	return fail("cannot add a device: %s", strerror(-err));
}

static int create(struct addition *add)
{
	struct dev *dev = &add->dev;
	struct settings *set = &dev->set;
	int64_t end = now() + ID_WAIT;
	uint64_t have = 0;
	int err;

	step("waiting for the driver to add a device");
	if (ctrl_features(&have) || check_features(add, have))
		return EXIT_FAILURE;
	dev->info = (struct ublksrv_ctrl_dev_info){
		.dev_id = set->id,
		.nr_hw_queues = set->queues,
		.queue_depth = set->depth,
		.max_io_buf_bytes = set->max_io,
		.ublksrv_flags = set->token,
		.flags = data_path(add, have) | UBLK_F_UPDATE_SIZE | UBLK_F_NO_AUTO_PART_SCAN |
			 (add->batch ? UBLK_F_BATCH_IO : 0) |
			 (set->recovery ? UBLK_F_USER_RECOVERY : 0) |
			 (add->reissue ? UBLK_F_USER_RECOVERY_REISSUE : 0) |
			 (add->fail_io ? UBLK_F_USER_RECOVERY_FAIL_IO : 0) |
			 (add->unprivileged ? UBLK_F_UNPRIVILEGED_DEV : 0),
	};
	do
		err = ctrl_add(dev);
	while (err == -EEXIST && !ctrl_exists((int)set->id) && retry_until(end));
	if (err)
		return explain_refusal(set, err);

	set->id = dev->info.dev_id;
	set->queues = dev->info.nr_hw_queues;
	if (add->unprivileged && !(dev->info.flags & UBLK_F_UNPRIVILEGED_DEV))
		notice("--unprivileged: has no effect for root");
	return check_features(add, dev->info.flags);
}

static int wait_for_udev(const struct dev *dev, char kind)
{
	int64_t end = now() + UDEV_WAIT;
	char path[24];

	if (!(dev->info.flags & UBLK_F_UNPRIVILEGED_DEV))
		return 0;
	sprintf(path, "/dev/ublk%c%u", kind, dev->info.dev_id);
	step("waiting for udev to hand over %s", path);
	while (access(path, R_OK | W_OK))
		if (!retry_until(end))
			return fail("%s: udev did not give it to you; install 90-ublk.rules%s",
				    path,
				    kind == 'c' ? ". Only root can delete this device now" : "");
	return 0;
}

static int set_params(const struct addition *add)
{
	const struct dev *dev = &add->dev;
	const struct settings *set = &dev->set;
	const struct backing *backing = server_backing();
	uint8_t physical_shift = __builtin_ctzll(
		add->physical_size != UNSET ? add->physical_size :
					      MAX(backing->physical_size, set->block_size));
	struct ublk_params params = {
		.types = UBLK_PARAM_TYPE_BASIC | (set->read_only ? 0 : UBLK_PARAM_TYPE_DISCARD),
		.basic = {
			.attrs = (add->rotational ? UBLK_ATTR_ROTATIONAL : 0) |
				 (set->read_only ? UBLK_ATTR_READ_ONLY : 0) |
				 (set->write_cache ? UBLK_ATTR_VOLATILE_CACHE | UBLK_ATTR_FUA : 0),
			.logical_bs_shift = __builtin_ctzll(set->block_size),
			.physical_bs_shift = physical_shift,
			.io_min_shift = physical_shift,
			.io_opt_shift = physical_shift,
			.max_sectors = dev->info.max_io_buf_bytes >> SECTOR_SHIFT,
			.dev_sectors = set->size >> SECTOR_SHIFT,
		},
		.discard = {
			.granularity = getpagesize(),
			.max_discard_sectors = set->no_discard ? 0 : MAX_ZERO_BYTES >> SECTOR_SHIFT,
			.max_write_zeroes_sectors = MAX_ZERO_BYTES >> SECTOR_SHIFT,
			.max_segments = 1,
		},
	};
	int err;

	/* Zero copy hands the client's own pages to direct I/O. */
	if (dev->info.flags & UBLK_F_AUTO_BUF_REG && backing->dma_align) {
		params.types |= UBLK_PARAM_TYPE_DMA_ALIGN;
		params.dma_alignment = backing->dma_align - 1;
	}
	err = ctrl_set_params(dev, &params);
	return err ? fail("%s: the driver refused its geometry: %s", dev->path, strerror(-err)) : 0;
}

static int start(void *arg)
{
	struct addition *add = arg;
	struct dev *dev = &add->dev;
	int err;

	if (create(add) || wait_for_udev(dev, 'c'))
		return EXIT_FAILURE;
	stop_forget_stale(dev_id(dev), true);
	if (set_params(add) || state_create(dev) || server_prepare() || server_attach())
		return EXIT_FAILURE;
	step("starting %s", dev->path);
	for_each_filter(flt)
		if ((*flt)->begin && (*flt)->is_active() && (*flt)->begin(dev))
			return EXIT_FAILURE;
	err = ctrl_command(dev, UBLK_U_CMD_START_DEV, getpid());
	if (err)
		return fail("%s: cannot start: %s", dev->path, strerror(-err));
	return wait_for_udev(dev, 'b');
}

/* The driver's own scan may come after it has started the disk. Without a file, that is blank. */
static bool needs_scan(const struct dev *dev)
{
	return dev->set.identity;
}

/* Linux 6.18 scans even a blank disk after starting it, and its reads would meet a user's faults. */
static bool may_be_scanning(const struct dev *dev)
{
	return (dev->info.flags & (UBLK_F_PER_IO_DAEMON | UBLK_F_NO_AUTO_PART_SCAN)) ==
	       UBLK_F_PER_IO_DAEMON;
}

static bool has_partitions(const struct dev *dev)
{
	char(*names)[DISK_NAME_SIZE];
	int count = sysfs_parts(dev_name(dev), &names);

	free(names);
	return count > 1;
}

/* The kernel's default limit is lower than the largest request that a driver may ask for. */
static bool has_large_requests(const struct dev *dev)
{
	return dev->info.max_io_buf_bytes > MIB;
}

/* The kernel gives a single queue a scheduler, which only costs time here. */
static bool has_scheduler(const struct dev *dev)
{
	return dev->info.nr_hw_queues == 1;
}

/* If its server dies with a queue full, Linux 6.12 notices only when a request times out. */
static bool is_slow_to_notice(const struct dev *dev)
{
	return dev->set.recovery && dev_has_old_driver(dev);
}

/* Each of these waits for I/O, so it runs outside the server. None is vital. */
static int tune_disk(void *arg)
{
	const struct dev *dev = arg;

	step("tuning %s", dev->path);
	if (has_scheduler(dev))
		write_text("none", "/sys/block/ublkb%u/queue/scheduler", dev->info.dev_id);
	if (is_slow_to_notice(dev))
		write_text("1000", "/sys/block/ublkb%u/queue/io_timeout", dev->info.dev_id);
	if (has_large_requests(dev))
		write_text(xformat("%lld", dev->info.max_io_buf_bytes / KIB),
			   "/sys/block/ublkb%u/queue/max_sectors_kb", dev->info.dev_id);
	step("reading the partitions of %s", dev->path);
	/* Opening the disk waits for the driver's scan. */
	if (may_be_scanning(dev))
		close(node_open("block", dev_name(dev), O_RDONLY));
	/* A second scan removes partitions for a moment, which can fail systemd's mounts. */
	if (needs_scan(dev) && !has_partitions(dev))
		disk_scan_partitions(dev);
	return 0;
}

/* Removes whatever a failed add has made, which it knows only by the token. */
static int undo(void *arg)
{
	struct dev found = *(const struct dev *)arg;
	int *ids, count = ctrl_ids(&ids), status = 0;

	step("removing the device that failed to start");
	if (found.tgt->destroy)
		found.tgt->destroy(&found.set);
	for (int i = 0; i < count && !status && !ctrl_open(); i++) {
		if (ctrl_get_info(&found, ids[i]) ||
		    found.info.ublksrv_flags != (uint64_t)found.set.token)
			continue;
		ctrl_command(&found, UBLK_U_CMD_STOP_DEV, 0);
		status = stop_delete(&found, false);
	}
	free(ids);
	return status;
}

/* Returns once the disk takes I/O, with this process as its server. */
static int bring_up(struct addition *add, bool foreground)
{
	struct dev *dev = &add->dev;
	int status = server_open(dev, foreground, add->size_has_fraction);

	if (!status)
		status = ctrl_session(start, add);
	if (!status && !add->unprivileged &&
	    (needs_scan(dev) || may_be_scanning(dev) || has_scheduler(dev) ||
	     is_slow_to_notice(dev) || has_large_requests(dev)))
		status = bounded(tune_disk, dev);
	if (!status)
		budget_guard(dev_name(dev));
	if (!status)
		status = node_make_disk(dev_name(dev));
	if (status)
		server_cancel_filters();
	if (status && *dev->path)
		bounded(undo, dev);
	else if (status && dev->tgt->destroy)
		dev->tgt->destroy(&dev->set);
	return status;
}

/* Is the server, until the device is removed. That is at once, if announce() fails. */
int add_and_serve(struct addition *add, bool (*announce)(const struct addition *add))
{
	int status = kernel_check() || ctrl_check(true);

	fds_close_others(-1);
	if (!status)
		status = bring_up(add, true);
	return status ? status : server_run(!announce(add));
}

static int serve_detached(void *arg)
{
	struct addition *add = arg;
	int status = bring_up(add, false);

	if (status)
		return status;
	*add->result = add->dev.info;
	return server_run(!bounded_detach(add->log_fd));
}

/* Leaves a server in the background, which waits for bounded_release(). */
int add_device(struct addition *add)
{
	struct dev *dev = &add->dev;
	int status = kernel_check() || ctrl_check(true);

	if (status)
		return status;
	if (dev->set.debug && add->log_fd < 0 && !path_exists("/dev/log"))
		notice("--debug: logs to syslog, which is not running; try --foreground");
	add->result = map_shared(sizeof(*add->result));
	status = bounded(serve_detached, add);
	dev->info = *add->result;
	sprintf(dev->path, "/dev/ublkb%d", dev_id(dev));
	/* The server cleans up after itself, unless it had no chance to. */
	if (status)
		bounded(undo, dev);
	return status;
}
