// SPDX-License-Identifier: MIT
/*
 * The loop target serves a regular file or a block device. A file on tmpfs is a store, as a mem
 * disk is. Another goes through its page cache, with filemap.c, unless it has direct I/O.
 */
#include <linux/fs.h>
#include <linux/magic.h>

#include "bounded.h"
#include "budget.h"
#include "ctrl.h"
#include "disk.h"
#include "fds.h"
#include "filemap.h"
#include "format.h"
#include "identity.h"
#include "mounts.h"
#include "state.h"
#include "status.h"
#include "store.h"
#include "sysfs.h"

#define LOCK_WAIT   SEC /* for a server that has just been killed or deleted */
#define RANGE_LOCKS (1LL << 62)
#define DIRTY_STEP  MIB
#define DIRTY_SHARE 16 /* of a cgroup's memory */

static struct loop_settings {
	const char *file;
	int64_t offset;
	bool direct, raw; /* as asked for */
	bool buffered;	  /* the same at first, and then the mode in effect */
} loop;

#define AT(member) offsetof(struct loop_settings, member)

/* clang-format off */
static const struct opt options[] = {
	{ "file", 'f', OPT_FILE, AT(file), .help = "regular file or block device" },
	{ "offset", 'o', OPT_OFFSET, AT(offset), .max = MAX_DISK_SIZE,
	  .help = "where the disk starts: 2048s, 1M, 100b; bare, in sectors" },
	{ "raw", 0, OPT_FLAG, AT(raw),
	  .help = "serve the file's bytes, even if it looks like qcow2, gzip, ..." },
	{ "direct-io", 0, OPT_FLAG, AT(direct),
	  .help = "bypass the backing's page cache (default for a block device)" },
	{ "buffered_io", 0, OPT_FLAG, AT(buffered),
	  .help = "use the backing's page cache (default for a file)" },
	{},
};

static const struct opt recover_options[] = {
	{ "file", 'f', OPT_FILE, .help = "the same backing as before, if it has moved" },
	{},
};
/* clang-format on */

static struct store store = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct filemap map;
static struct backing *backing_in_use;
static int fd;
static bool is_regular, is_mapped, read_only;
static bool has_writeback; /* writes go to a page cache, and may fail later */
static bool needs_syncfs;  /* see check_earlier_writeback() */
static int64_t vhd_footer_start;

static struct loop_settings settings_of(const struct settings *set)
{
	struct loop_settings own;

	opt_read(options, &own, &set->records);
	return own;
}

static int loop_check(const struct settings *set)
{
	struct loop_settings own = settings_of(set);

	if (own.direct && own.buffered)
		return misuse("--direct-io and --buffered_io: two values for one setting");
	return own.file ? 0 : misuse("-t loop: needs a backing, -f FILE");
}

static int loop_reopen(const struct dev *dev)
{
	const char *file = settings_of(&dev->set).file;
	int copy;

	if (!file || dev->info.owner_uid != geteuid() || disk_mount(dev_name(dev), file))
		return -1;
	copy = open(file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (copy < 0 || identity_matches(dev->set.identity, copy))
		return copy;
	close(copy);
	return -1;
}

/* A disk that waits for recovery holds no lock, but still owns its part of the file. */
static int find_other_writer(const struct settings *set, int64_t size, bool recoverable_only)
{
	int *ids, count = state_ids(&ids), found = UNSET;

	for (int i = 0; i < count && found == UNSET; i++) {
		struct settings other;

		if (!state_load(&other, geteuid(), ids[i]) && other.token != set->token &&
		    other.identity && !strcmp(other.identity, set->identity) && !other.read_only &&
		    settings_of(&other).offset < loop.offset + size &&
		    loop.offset < settings_of(&other).offset + other.size &&
		    (other.recovery || !recoverable_only) && ctrl_exists(ids[i]))
			found = ids[i];
		records_free(&other.records);
	}
	free(ids);
	return found;
}

/* A server that was killed keeps its claims until its last I/O has ended. */
static int64_t claim_deadline(const struct dev *dev)
{
	return now() + (dev->has_state ? deadline() / 2 : LOCK_WAIT);
}

/* A file system that has no locks gives some other error, which counts as success. */
static bool try_lock(short type, int64_t start, int64_t len)
{
	const struct flock lock = { .l_type = type, .l_start = start, .l_len = len };

	return !fcntl(fd, F_OFD_SETLK, &lock) || errno != EAGAIN;
}

/*
 * Other programs, such as QEMU, lock a few bytes to mean the whole file. So all loops on a file
 * share a lock on its real bytes, and each has to itself its own range, moved up by RANGE_LOCKS.
 * SMB's locks are mandatory, so there the shared one would fail our own writes.
 */
static bool lock_range(int64_t size)
{
	struct flock other = { .l_type = F_WRLCK, .l_len = RANGE_LOCKS };
	int64_t start = RANGE_LOCKS + loop.offset;

	if (!fcntl(fd, F_OFD_GETLK, &other) && other.l_type != F_UNLCK &&
	    (other.l_type != F_RDLCK || other.l_start || other.l_len < RANGE_LOCKS))
		return false;
	return (is_on_smb(fd) || try_lock(F_RDLCK, 0, RANGE_LOCKS)) &&
	       try_lock(F_WRLCK, start, size) && try_lock(F_UNLCK, start + size, 0);
}

static int lock_out_writers(const struct dev *dev, int64_t size)
{
	const struct settings *set = &dev->set;
	int64_t end = dev->served ? 0 : claim_deadline(dev);
	int other = find_other_writer(set, size, true);

	while (other == UNSET && is_regular && !lock_range(size)) {
		if (retry_until(end))
			continue;
		other = find_other_writer(set, size, false);
		if (other == UNSET)
			return fail("%s: is locked by another program", loop.file);
	}
	if (other == UNSET)
		return 0;
	return fail("%s: is already the backing of /dev/ublkb%d; a loop that overlaps it must be "
		    "--read-only",
		    loop.file, other);
}

/* Merely to open it for writing would cost those disks their image. */
static int check_not_an_image(const char *path)
{
	int *ids, count = state_ids(&ids), handle = open(path, O_PATH | O_CLOEXEC), status = 0;

	for (int i = 0; i < count && !status; i++) {
		struct settings other;

		if (!state_load(&other, geteuid(), ids[i]) && !settings_of(&other).file &&
		    identity_matches(other.identity, handle) && ctrl_exists(ids[i]))
			status = fail(
				"%s: is the image of /dev/ublkb%d; a loop on it must be --read-only",
				loop.file, ids[i]);
		records_free(&other.records);
	}
	close(handle);
	free(ids);
	return status;
}

static int open_backing(const struct dev *dev)
{
	const char *file = loop.file, *path = fds_path(file);
	char name[DISK_NAME_SIZE] = "";
	int flags = (dev->set.read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC;
	const char *cover = dev->has_state ? disk_mount(dev_name(dev), file) : NULL;
	int64_t end = claim_deadline(dev);
	struct stat st;

	if (cover)
		return fail("%s: lies under %s, where its own disk is mounted; give another path "
			    "to it with -f",
			    file, cover);
	if (stat(path, &st))
		return fail("%s: cannot open: %s", file, strerror(errno));
	is_regular = S_ISREG(st.st_mode);
	if (!is_regular && !S_ISBLK(st.st_mode))
		return fail("%s: is neither a regular file nor a block device", file);
	if (!read_only && check_not_an_image(path))
		return EXIT_FAILURE;

	do
		fd = open(path, flags | (is_regular ? 0 : O_EXCL));
	while (fd < 0 && errno == EBUSY && retry_until(end));
	if (fd < 0 && errno == EBUSY && !is_regular && sysfs_name_of(st.st_rdev, name))
		return fail("%s: is %s", file, disk_claimant(name));
	if (fd < 0)
		return fail("%s: cannot open: %s%s", file, strerror(errno),
			    access(path, R_OK) ? "" : "; try --read-only");
	return 0;
}

static int check_identity(struct dev *dev)
{
	const char *path = realpath(fds_path(loop.file), NULL);

	if (dev->has_state && !identity_matches(dev->set.identity, fd))
		return fail("%s: is not the backing that %s was added with", loop.file, dev->path);
	if (path) /* a file that was deleted has no other name */
		loop.file = path;
	dev->set.identity = identity_of(fd);
	return 0;
}

static int64_t backing_size(void)
{
	off_t size = lseek(fd, 0, SEEK_END);

	return size < 0 ? -errno : size;
}

/* Without the footer of a fixed VHD. One that lies within a disk is its users' data. */
static int64_t get_usable_size(const struct dev *dev)
{
	int64_t total = backing_size();
	bool is_new = !dev->has_state && !dev->served;

	if (vhd_footer_start == UNSET || total != vhd_footer_start + SECTOR_SIZE ||
	    (!is_new && loop.offset + dev->set.size > vhd_footer_start))
		return total;
	return vhd_footer_start;
}

/* After a copy-up, read() gives the new file's bytes, but a mapping stays on the lower file. */
static bool may_be_copied_up(void)
{
	return read_only && get_file_system_type(fd) == OVERLAYFS_SUPER_MAGIC;
}

static int loop_grow(const struct dev *dev, int64_t *size)
{
	const struct settings *set = &dev->set;
	int64_t total = get_usable_size(dev), rest = total - loop.offset;
	int err = 0;

	if (total <= 0)
		return fail("%s: %s", loop.file, total ? strerror((int)-total) : "is empty");
	if (rest < MAX(*size, MAX(set->size, set->block_size)))
		return fail("%s: is too small: it has %" PRId64
			    " bytes, and the disk needs %" PRId64 " from offset %" PRId64,
			    loop.file, total, MAX(*size, MAX(set->size, set->block_size)),
			    loop.offset);
	if (*size == UNSET) {
		if (rest > MAX_DISK_SIZE)
			return fail("%s: is larger than the largest disk, 1E; use -s", loop.file);
		*size = rest - rest % set->block_size;
		if (*size < rest)
			notice("%s: is not a whole number of %" PRId64
			       "-byte blocks; its last %" PRId64 " bytes are left out",
			       loop.file, set->block_size, rest - *size);
	}
	if (!set->read_only && ((is_regular && check_file_limit(loop.file, loop.offset + *size)) ||
				lock_out_writers(dev, *size)))
		return EXIT_FAILURE;
	if (is_mapped)
		err = store_map(&store, loop.offset + *size);
	else if (is_regular && loop.buffered && !may_be_copied_up())
		filemap_open(&map, fd, loop.offset + *size);
	backing_in_use->is_cached = map.base;
	backing_in_use->unlocked = is_mapped ? store.base : map.base;
	backing_in_use->unlocked_size = is_mapped ? store.size : map.size;
	return err ? fail("%s: cannot map: %s", loop.file, strerror(-err)) : 0;
}

/* Direct I/O needs a backing that takes it at every offset and length that the disk can ask for. */
static const char *bar_to_direct_io(const struct settings *set, unsigned align)
{
	if (is_mapped || !align)
		return "its file system does not offer that";
	if (set->block_size % align)
		return xformat("it needs --block-size %u", align);
	if (loop.offset % align)
		return xformat("the offset must be a multiple of %u bytes", align);
	return fcntl(fd, F_SETFL, O_DIRECT) ? strerror(errno) : NULL;
}

/*
 * For a file system that does not report its alignment for direct I/O, such as btrfs or NFS: the
 * smallest direct read that it accepts. 0 if it accepts none.
 */
static unsigned probe_direct_io_alignment(void)
{
	unsigned page_size = getpagesize(), align = SECTOR_SIZE;
	char *page;

	if (fcntl(fd, F_SETFL, O_DIRECT))
		return 0;
	page = map_shared(page_size);
	while (align <= page_size && pread(fd, page, align, 0) < 0)
		align *= 2;
	munmap(page, page_size);
	fcntl(fd, F_SETFL, 0);
	return align <= page_size ? align : 0;
}

static int choose_io(struct dev *dev, struct backing *backing)
{
	struct settings *set = &dev->set;
	int logical = 512, physical = 512;
	struct statx st = { 0 };
	const char *bar;
	unsigned align;

	stat_more(fd, "", STATX_SIZE | STATX_DIOALIGN, &st);
	align = st.stx_mask & STATX_DIOALIGN ? st.stx_dio_offset_align : 0;
	if (!is_regular) {
		ioctl(fd, BLKSSZGET, &logical);
		ioctl(fd, BLKPBSZGET, &physical);
		align = logical;
	}
	SET_DEFAULT(set->block_size, MIN(logical, getpagesize()));
	if (!dev->has_state)
		format_check_gpt(fd, loop.file, loop.offset, set->block_size);
	backing->physical_size = physical;

	is_mapped = is_regular && get_file_system_type(fd) == TMPFS_MAGIC &&
		    st.stx_size <= STORE_MAX_SIZE;
	backing->may_block = !is_mapped;
	if (!dev->has_state && is_regular && !loop.direct)
		loop.buffered = true;
	if (!loop.buffered && is_regular && !(st.stx_mask & STATX_DIOALIGN))
		align = probe_direct_io_alignment();
	bar = loop.buffered ? NULL : bar_to_direct_io(set, align);
	if (bar && loop.direct)
		return fail("%s: cannot use --direct-io: %s", loop.file, bar);
	loop.buffered |= !!bar;
	if (!loop.buffered)
		backing->dma_align = MAX(align, st.stx_dio_mem_align);
	return 0;
}

/* Refuses a backing that opens for writing, but would then fail every write. */
static int check_writable(void)
{
	const char *file = loop.file;
	int is_read_only = 0, seals = fcntl(fd, F_GET_SEALS);

	if (!is_regular && !ioctl(fd, BLKROGET, &is_read_only) && is_read_only)
		return fail("%s: is a read-only device; use --read-only", file);
	if (is_regular && get_file_system_type(fd) == HUGETLBFS_MAGIC)
		return fail("%s: is on hugetlbfs, which takes no writes; use --read-only", file);
	if (seals > 0 && seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE))
		return fail("%s: is sealed against writes; use --read-only", file);
	if (is_regular && mounts_is_swap(file))
		return fail("%s: is in use as swap", file);
	return 0;
}

static int loop_open(struct dev *dev, struct backing *backing)
{
	struct settings *set = &dev->set;

	loop = settings_of(set);
	store.read_only = read_only = set->read_only;
	if (!loop.file)
		return fail("%s: its state names no file", dev->path);
	if (open_backing(dev) || check_identity(dev) || (!set->read_only && check_writable()))
		return EXIT_FAILURE;
	/* The disk's users may have written anything at all since it was added. */
	if (!dev->has_state && !loop.raw && format_check(fd, loop.file))
		return EXIT_FAILURE;

	vhd_footer_start = loop.raw ? UNSET : format_find_vhd_footer(fd);
	if (vhd_footer_start != UNSET && !dev->has_state)
		notice("%s: is a fixed vhd, so its last sector is left out; --raw serves that too",
		       loop.file);
	if (choose_io(dev, backing))
		return EXIT_FAILURE;
	backing_in_use = backing;
	opt_write(options, &loop, &set->records);
	backing->fd = store.fd = fd;
	backing->start = loop.offset;
	backing->is_device = !is_regular;
	has_writeback = loop.buffered && !is_mapped && !read_only;
	needs_syncfs = has_writeback && is_regular && dev->has_state;
	return 0;
}

static int loop_close(void)
{
	if (read_only || !fdatasync(fd))
		return 0;
	status_record_loss(server_status, -errno);
	return fail("%s: cannot sync: %s", loop.file, strerror(errno));
}

/*
 * Others may punch or shrink a store's file. The driver's copy from a page that is gone fails if
 * the tmpfs is full or the file too short, and Linux 6.18 retries it until we stop offering it.
 */
static void watch_store(void)
{
	static __thread int64_t last;
	int64_t time = now_coarse();

	if (time != last)
		store_watch(&store);
	last = time;
}

/*
 * If the file has shrunk, a write past its end would grow it again, around a gap that reads as
 * zeroes where data used to be. One look sees all that happened before a round's requests.
 */
static int check_end(const struct request *req)
{
	static __thread uint64_t round;
	static __thread int64_t size;

	if (!is_regular)
		return 0;
	if (round != req->round) {
		round = req->round;
		size = backing_size();
	}
	if (size < 0)
		return (int)size;
	return size < (int64_t)(loop.offset + req->pos + req->len) ? -ENODATA : 0;
}

static int loop_read(struct request *req)
{
	if (!is_mapped)
		return filemap_read(&map, req, loop.offset + req->pos);
	watch_store();
	return store_read(&store, req, loop.offset + req->pos);
}

/*
 * tmpfs does not see writes through a mapping, so we move the file's mtime ourselves, once in each
 * tick of its clock.
 */
static bool touch_file(void)
{
	static int64_t last;
	int64_t time = now_coarse();

	if (time == LOAD_ACQUIRE(last))
		return true;
	if (futimens(fd, NULL))
		return false;
	STORE_RELEASE(last, time);
	return true;
}

static int loop_write(struct request *req)
{
	uint64_t pos = loop.offset + req->pos;
	int verdict = check_end(req);

	if (verdict)
		return verdict;
	if (!is_mapped)
		return filemap_write(&map, req, pos);
	verdict = store_write(&store, req, pos);
	return verdict == REQ_MEMORY && !touch_file() ? REQ_FILE : verdict;
}

/*
 * The kernel throttles a cgroup's dirty pages only for files that it first saw dirtied from that
 * cgroup. With any other file we could fill ours, and get someone killed. So throttle ourselves:
 * wait for the last lot of pages to be clean, and start writing the next.
 */
static int loop_written(struct request *req)
{
	static int64_t dirty, next_look;
	int64_t total, limit;
	int err;

	if (!has_writeback)
		return 0;
	budget_watch();
	total = __atomic_add_fetch(&dirty, MAX(req->len, 4096), __ATOMIC_RELAXED);
	if (total < LOAD_ACQUIRE(next_look))
		return 0;
	limit = budget_cgroup_limit();
	STORE_RELEASE(next_look, total + MAX(budget_total() / DIRTY_SHARE, DIRTY_STEP));
	if (!limit)
		return 0;
	err = start_writeback(fd);
	if (err) {
		status_record_loss(server_status, err);
		STORE_RELEASE(server_status->flush_error, err);
	}
	return 0;
}

/*
 * A new descriptor of the file does not get a write-back error that anyone has seen: another
 * process, or the last server as it was killed. But the file system keeps a record of its own,
 * which only syncfs() consumes. So the first flush after a recovery calls that.
 */
static int check_earlier_writeback(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int err;

	pthread_mutex_lock(&lock);
	err = needs_syncfs && syncfs(fd) ? -errno : 0;
	STORE_RELEASE(needs_syncfs, false);
	pthread_mutex_unlock(&lock);
	return err;
}

static int loop_flush(UNUSED struct request *req)
{
	int err = __atomic_exchange_n(&server_status->flush_error, 0, __ATOMIC_RELAXED);

	if (LOAD_ACQUIRE(needs_syncfs))
		err = check_earlier_writeback() ?: err;
	if (err)
		return err;
	return is_mapped || read_only ? REQ_DONE : REQ_FILE;
}

static int loop_zero(struct request *req)
{
	uint64_t pos = loop.offset + req->pos;
	int err = check_end(req);

	if (err)
		return err;

	if (!is_mapped)
		return REQ_FILE;
	if (!req->no_unmap)
		return store_zero(&store, pos, req->len);
	err = store_reserve(&store, pos, req->len);
	return err ? err : REQ_FILE;
}

static void loop_describe(const struct dev *dev, enum view view)
{
	struct loop_settings own = settings_of(&dev->set);
	int64_t direct = dev->has_state ? !own.buffered : UNSET;

	if (view == VIEW_SETTINGS)
		return;
	json_string(view == VIEW_TARGET ? "backing_file" : "file", own.file);
	if (view == VIEW_TARGET)
		json_number("direct_io", direct);
	json_number("offset", dev->has_state ? own.offset : UNSET);
	if (view == VIEW_OBJECT)
		json_bool("direct", direct);
}

const struct target tgt_loop = {
	.name = "loop",
	.summary = "a regular file or a block device",
	.options = options,
	.operand = "file",
	.recover_options = recover_options,
	.keeps_data = true,
	.check = loop_check,
	.open = loop_open,

	.close = loop_close,
	.grow = loop_grow,
	.read = loop_read,
	.write = loop_write,
	.written = loop_written,
	.flush = loop_flush,
	.zero = loop_zero,
	.reopen = loop_reopen,
	.describe = loop_describe,
};
