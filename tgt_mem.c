// SPDX-License-Identifier: MIT
/*
 * The mem target is a sparse RAM disk. Its store is a memory file: room for the log of undo.c,
 * then with --from the map of overlay.c, then the disk's bytes.
 *
 * A recoverable disk's store is a System V segment. That outlives its server, needs no mount,
 * has no file system's quota, and can be found from the device's token if its state is lost.
 */
#include <linux/fs.h>

#include "export.h"
#include "fds.h"
#include "format.h"
#include "identity.h"
#include "image.h"
#include "parse.h"
#include "proc.h"
#include "segment.h"
#include "status.h"
#include "undo.h"

#define DEFAULT_SIZE	      GIB
#define MEM_MAX_SIZE	      (16 * TIB)
#define MEMFD_NAME	      "ublk-mem"
#define REMOTE_CHECK_INTERVAL SEC

static struct store store = { .exclusive = true, .lock = PTHREAD_MUTEX_INITIALIZER };

static struct overlay disk = {
	.store = &store, .map_start = UNDO_AREA, .start = UNDO_AREA, .fd = -1
};

static bool has_lease, is_remote; /* of the image */

static struct mem_settings {
	const char *from;
	const char *stamp; /* of the image; see image_stamp() */
	int64_t image_size;
	int64_t store_fd; /* lets `list` find a memory file that has no name */
	bool raw;
} mem;

#define AT(member) offsetof(struct mem_settings, member)

/* clang-format off */
static const struct opt options[] = {
	{ "from", 0, OPT_FILE, AT(from), .placeholder = "IMAGE",
	  .help = "start as a copy of this raw image or block device" },
	{ "raw", 0, OPT_FLAG, AT(raw), .help = "even if the image looks like qcow2, gzip, ..." },
	{ "image-stamp", 0, OPT_TEXT, .field = AT(stamp) },
	{ "image-size", 0, OPT_NUMBER, AT(image_size), .max = MEM_MAX_SIZE, .initial = UNSET },
	{ "store-fd", 0, OPT_NUMBER, AT(store_fd), .max = INT_MAX, .initial = UNSET },
	{},
};

static const struct opt recover_options[] = {
	{ "from", 0, OPT_FILE, .help = "the same image as before, if it has moved",
	  .placeholder = "IMAGE" },
	{},
};
/* clang-format on */

static struct mem_settings settings_of(const struct settings *set)
{
	struct mem_settings own;

	opt_read(options, &own, &set->records);
	return own;
}

static key_t key_of(const struct settings *set)
{
	return (key_t)(set->token & INT32_MAX);
}

static int open_store(const struct dev *dev)
{
	const struct settings *set = &dev->set;

	if (!set->recovery) {
		store.fd = memfd_create(MEMFD_NAME, MFD_CLOEXEC);
		return store.fd < 0 ? fail("cannot make a memory file: %s", strerror(errno)) : 0;
	}
	store.fd = dev->has_state ? 0 : segment_create(key_of(set), disk.start + set->size);
	if (!store.fd)
		store.fd = segment_open(key_of(set), true);
	if (store.fd == -ENOENT && dev->has_state)
		return fail(
			"%s: its memory is gone, or is in an IPC namespace that is out of sight",
			dev->path);
	if (store.fd == -EOPNOTSUPP)
		return fail(
			"a mem disk cannot outlive its server while kernel.shm_rmid_forced is 1");
	if (store.fd < 0)
		return fail("cannot open the System V memory of a recoverable mem disk: %s",
			    strerror(-store.fd));
	store.locked = true;
	return 0;
}

static void mem_destroy(const struct settings *set)
{
	if (set->recovery)
		segment_remove(key_of(set));
}

static bool mem_can_destroy(const struct settings *set)
{
	return !set->recovery || proc_sees_all() || segment_exists(key_of(set));
}

static int check_size(int64_t size)
{
	if (size == UNSET || size > MEM_MAX_SIZE)
		return fail("--size %" PRId64 ": a mem disk can have at most 16T", size);
	return check_file_limit("a mem disk", disk.start + size);
}

static int mem_grow(const struct dev *dev, int64_t *size)
{
	int err;

	if (check_size(*size))
		return EXIT_FAILURE;
	if (dev->set.recovery)
		err = segment_resize(key_of(&dev->set), store.fd, disk.start + *size);
	else
		err = ftruncate(store.fd, disk.start + *size) ? -errno : 0;
	if (!err)
		err = store_map(&store, disk.start + *size);
	return err ? fail("cannot map %" PRId64 " bytes of memory: %s", *size, strerror(-err)) : 0;
}

static int mem_check(const struct settings *set)
{
	struct mem_settings own = settings_of(set);

	return own.raw && !own.from ? misuse("--raw: goes with --from") : 0;
}

static int size_from_image(struct settings *set)
{
	int64_t size = lseek(disk.fd, 0, SEEK_END), block = set->block_size;

	if (size < block || size > MEM_MAX_SIZE)
		return fail("%s: %s", mem.from,
			    size < block ? "is empty, or less than a block" : "is larger than 16T");
	mem.image_size = size - size % block;
	if (size % block)
		notice("%s: is not a whole number of %" PRId64 "-byte blocks; its last %" PRId64
		       " bytes are left out",
		       mem.from, block, size % block);
	SET_DEFAULT(set->size, mem.image_size);
	if (set->size < mem.image_size)
		return fail("--size %" PRId64 ": is less than %s, which has %" PRId64 " bytes",
			    set->size, mem.from, size);
	format_check_gpt(disk.fd, mem.from, 0, block);
	return 0;
}

static int open_image(struct dev *dev, struct backing *backing)
{
	const char *path = realpath(fds_path(mem.from), NULL), *stamp;
	struct settings *set = &dev->set;
	int logical = 512;

	disk.fd = image_open(mem.from, &has_lease);
	if (disk.fd < 0)
		return EXIT_FAILURE;

	is_remote = image_is_remote(disk.fd);
	stamp = image_stamp(disk.fd);
	if (dev->has_state && !identity_matches(set->identity, disk.fd))
		return fail("%s: is not the image that %s was added with", mem.from, dev->path);
	if (dev->has_state && (!mem.stamp || strcmp(mem.stamp, stamp)))
		return fail("%s: has changed since %s was added", mem.from, dev->path);
	ioctl(disk.fd, BLKSSZGET, &logical);
	SET_DEFAULT(set->block_size, MIN(logical, getpagesize()));
	if (!dev->has_state &&
	    ((!mem.raw && format_check(disk.fd, mem.from)) || size_from_image(set)))
		return EXIT_FAILURE;
	mem.from = path ? path : mem.from;
	mem.stamp = stamp;
	set->identity = identity_of(disk.fd);

	disk.size = mem.image_size;
	disk.start += overlay_map_size(disk.size);
	filemap_open(&disk.cache, disk.fd, disk.size);
	backing->image_fd = disk.fd;
	backing->may_block = backing->is_cached = true;
	backing->unlocked = disk.cache.base;
	backing->unlocked_size = disk.cache.size;
	return 0;
}

static int mem_open(struct dev *dev, struct backing *backing)
{
	mem = settings_of(&dev->set);
	if (mem.from && open_image(dev, backing))
		return EXIT_FAILURE;
	SET_DEFAULT(dev->set.size, DEFAULT_SIZE);
	if (check_size(dev->set.size) || open_store(dev))
		return EXIT_FAILURE;
	mem.store_fd = backing->fd = store.fd;
	opt_write(options, &mem, &dev->set.records);
	backing->start = disk.start;
	backing->overlay = &disk;
	return 0;
}

/* Any thread may call this. */
static void mark_image_stale(const char *reason)
{
	if (__atomic_exchange_n(&disk.stale, true, __ATOMIC_RELEASE))
		return;
	STORE_RELEASE(server_status->is_image_stale, true);
	log_limited("%s: %s; reads from that image now fail", mem.from, reason);
}

static void check_image_stamp(void)
{
	char *stamp = image_stamp(disk.fd);

	if (strcmp(stamp, mem.stamp))
		mark_image_stale("has been written");
	free(stamp);
}

/* No request may be under way. */
static void check_image_lease(void)
{
	if (!has_lease || image_is_leased(disk.fd))
		return;
	mark_image_stale("someone has opened it for writing");
	image_release(disk.fd);
}

static void mem_signalled(UNUSED const struct dev *dev)
{
	check_image_lease();
}

/* Refuses a command if the image has changed. Signals wait while a command holds the server. */
static int require_intact_image(const struct dev *dev, const char *command)
{
	check_image_lease();
	if (disk.size && (!has_lease || is_remote))
		check_image_stamp();
	return disk.stale ? fail("%s: cannot %s: %s was opened for writing", dev->path, command,
				 mem.from) :
			    0;
}

/*
 * "save POS NAME" takes a step, and prints the next POS. Without those it only asks if we can, and
 * prints "private" if not everyone may read the image.
 */
static int save(const struct dev *dev, const struct call *call)
{
	bool was_stale = disk.stale;
	int64_t from;
	uint64_t pos;
	int err;

	if (!call->words[1] || !call->words[2] || parse_number(call->words[1], &from)) {
		fputs(disk.size && is_private_file(disk.fd) ? "private" : "", stdout);
		return 0;
	}
	pos = from;
	err = export_step(&disk, dev->set.size, call->fd, &pos);
	printf("%" PRIu64, pos);
	/* An image that was stale before is not read, so it matters only if the copy needed it. */
	if ((err == -ESTALE || !was_stale) && require_intact_image(dev, "save"))
		return EXIT_FAILURE;
	return err ? fail("%s: cannot write: %s", call->words[2], strerror(-err)) : 0;
}

/* "reset", or "reset ?", which only asks whether we can. */
static int mem_command(struct dev *dev, struct call *call)
{
	int err;

	if (!strcmp(call->words[0], "save"))
		return save(dev, call);
	if (strcmp(call->words[0], "reset"))
		return UNSET;
	if (require_intact_image(dev, "reset"))
		return EXIT_FAILURE;
	if (call->words[1])
		return 0;
	err = store_clear(&store, UNDO_AREA);
	server_status->is_reset_since_error = !err;
	status_count_unserved_writes(server_status, dev);
	server_status->unserved_before_reset = server_status->unserved_write_sectors;
	return err ? fail("%s: cannot reset: %s", dev->path, strerror(-err)) : 0;
}

static void poll_remote_image(void)
{
	static int64_t next_check_time;
	int64_t time = now_coarse();

	if (time < LOAD_ACQUIRE(next_check_time))
		return;
	check_image_stamp();
	STORE_RELEASE(next_check_time, time + REMOTE_CHECK_INTERVAL);
}

static int mem_read(struct request *req)
{
	if (is_remote)
		poll_remote_image();
	return overlay_read(&disk, req);
}

static int mem_patch(struct request *req)
{
	return overlay_patch(&disk, req->addr, req->pos, req->len);
}

static int mem_write(struct request *req)
{
	int err = disk.size ? overlay_reserve(&disk, req->pos, req->len) : 0;

	return err ? err : store_write(&store, req, disk.start + req->pos);
}

static int mem_written(struct request *req)
{
	store_written(&store, disk.start + req->pos, req->len);
	if (disk.size)
		overlay_own(&disk, req->pos, req->len);
	return 0;
}

static int mem_flush(UNUSED struct request *req)
{
	return REQ_DONE;
}

/* Even when asked to keep the blocks: nothing can promise memory for later anyway. */
static int mem_zero(struct request *req)
{
	int err = store_zero(&store, disk.start + req->pos, req->len);

	/* Where the image has a hole, it reads as zeroes already, and the map need not grow. */
	for (uint64_t pos = req->pos, end; !err; pos = end) {
		end = req->pos + req->len;
		if (!overlay_image_data(&disk, &pos, &end))
			break;
		err = overlay_reserve(&disk, pos, end - pos);
		if (!err)
			overlay_own(&disk, pos, end - pos);
	}
	return err;
}

/* A user may have written the state, so check where its number leads. */
static int mem_reopen(const struct dev *dev)
{
	char path[64], link[sizeof("/memfd:" MEMFD_NAME " (deleted)")] = "";

	if (dev->set.recovery)
		return segment_open(key_of(&dev->set), false);
	sprintf(path, "/proc/%d/fd/%" PRId64, dev->server, settings_of(&dev->set).store_fd);
	if (readlink(path, link, sizeof(link) - 1) < 0 ||
	    strcmp(link, "/memfd:" MEMFD_NAME " (deleted)"))
		return -1;
	return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static void mem_describe(const struct dev *dev, enum view view)
{
	struct stat st;
	int fd;

	if (view == VIEW_OBJECT)
		json_string("from", settings_of(&dev->set).from);
	if (view != VIEW_SETTINGS)
		return;
	fd = mem_reopen(dev);
	if (!fstat(fd, &st))
		json_number("allocated", st.st_blocks * 512);
	else
		json_number("allocated", dev->info.state == UBLK_S_DEV_DEAD ? 0 : UNSET);
	close(fd);
}

const struct target tgt_mem = {
	.name = "mem",
	.summary = "a sparse RAM disk; 1G by default",
	.options = options,
	.recover_options = recover_options,
	.default_size = DEFAULT_SIZE,
	.check = mem_check,
	.open = mem_open,
	.grow = mem_grow,
	.command = mem_command,
	.signalled = mem_signalled,
	.read = mem_read,
	.patch = mem_patch,
	.write = mem_write,
	.written = mem_written,
	.flush = mem_flush,
	.zero = mem_zero,
	.reopen = mem_reopen,
	.destroy = mem_destroy,
	.can_destroy = mem_can_destroy,
	.describe = mem_describe,
};
