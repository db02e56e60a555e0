// SPDX-License-Identifier: MIT
/*
 * --record writes a trace of a RAM disk. A request gets its record just before it completes, with
 * the data that is then in the store. A write waits for any that it overlaps, so that data is its
 * own, and the disk ends up as the order of the records says.
 *
 * Small records are gathered in a buffer, but only as far as the file has room set aside for them.
 * So a write that succeeds is never dropped for lack of space.
 */
#include <libgen.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "bounded.h"
#include "ctrl.h"
#include "fds.h"
#include "identity.h"
#include "trace.h"

#define BUFFER_SIZE  (256 * KIB)
#define LARGE	     (32 * KIB) /* a payload that is cheaper to write at once than to copy */
#define OVERLAP_WAIT (10 * USEC)

static const struct opt options[] = {
	{ "record", 0, OPT_FILE, .help = "write a trace of a mem disk, for 'ublk replay'",
	  .placeholder = "TRACE" },
	{},
};

static const char *name;
static const struct overlay *overlay;
static struct trace_disk disk;
static int fd = -1, folder = -1;
static mode_t mode;
static bool is_private; /* not everyone may read the image, and a trace may show its bytes */

/*
 * Until the first record, an older trace is only overwritten where the header goes. That spoils it
 * for replay, but can be undone if the disk is never used.
 */
static struct {
	char *head;
	ssize_t head_len;
	struct stat st;
} old_trace;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t count, chain;	   /* of the records so far */
static uint64_t written, reserved; /* offsets in the file */
static uint64_t size_limit;
static char *buffer;
static size_t buffered;
static int failure;		       /* a negative errno, which then stays */
static bool sealed;		       /* the file has every record, and the end */
static const struct request **changes; /* that have started and not ended */
static size_t nr_changes;

static int write_out(const void *head, size_t head_len, const void *data, size_t len)
{
	struct iovec iov[] = { { buffer, buffered },
			       { (void *)head, head_len },
			       { (void *)data, len } };
	uint64_t end = written + buffered + head_len + len;

	buffered = 0;
	while (written < end) {
		ssize_t done = pwritev(fd, iov, ARRAY_SIZE(iov), (off_t)written);

		if (done <= 0)
			return done ? -errno : -ENOSPC;
		written += done;
		for (struct iovec *part = iov; part < iov + ARRAY_SIZE(iov); part++) {
			size_t taken = MIN((size_t)done, part->iov_len);

			*part = (struct iovec){ (char *)part->iov_base + taken,
						part->iov_len - taken };
			done -= (ssize_t)taken;
		}
	}
	return 0;
}

static bool can_buffer(size_t len)
{
	if (len > LARGE || buffered + len > BUFFER_SIZE)
		return false;
	if (written + buffered + len > reserved && written + BUFFER_SIZE <= size_limit &&
	    !fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)written, BUFFER_SIZE))
		reserved = written + BUFFER_SIZE;
	return written + buffered + len <= reserved;
}

static void discard_old_trace(void)
{
	if (old_trace.head && ftruncate(fd, (off_t)written))
		STORE_RELEASE(failure, -errno);
	free(old_trace.head);
	old_trace.head = NULL;
}

/* Under the lock. What is promised to be durable, or marked, outlives the server. */
static int append(const struct record *rec, const char *payload, uint64_t payload_sum)
{
	size_t len = trace_payload_size(rec);
	bool urgent = rec->kind == RECORD_FLUSH || rec->kind == RECORD_MARK || rec->flags;
	struct stored_record head;

	if (!count)
		discard_old_trace();
	if (failure)
		return failure;
	head = trace_encode(rec, payload_sum, &chain);
	if (urgent || !can_buffer(sizeof(head) + len)) {
		STORE_RELEASE(failure, write_out(&head, sizeof(head), payload, len));
	} else {
		memcpy(mempcpy(buffer + buffered, &head, sizeof(head)), payload, len);
		buffered += sizeof(head) + len;
	}
	if (failure)
		log_limited("%s: cannot write: %s; the disk's writes now fail", name,
			    strerror(-failure));
	sealed = false;
	STORE_RELEASE(count, count + 1);
	return failure;
}

/* The note is the moment at which the request began. Those of one round were all in flight. */
static uint64_t record_arrive(const struct request *req)
{
	static __thread uint64_t round, moment;

	if (round != req->round) {
		round = req->round;
		moment = LOAD_ACQUIRE(count);
	}
	return moment;
}

static int record_start(struct request *req, UNUSED uint64_t *note)
{
	int res = FILTER_PASS;

	if (req->op == UBLK_IO_OP_READ)
		return FILTER_PASS;
	if (LOAD_ACQUIRE(failure))
		return -EIO;
	if (req->op == UBLK_IO_OP_FLUSH)
		return FILTER_PASS;
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < nr_changes; i++)
		if (changes[i]->pos < req->pos + req->len &&
		    req->pos < changes[i]->pos + changes[i]->len)
			res = FILTER_HOLD;
	if (res == FILTER_PASS)
		changes[nr_changes++] = req;
	else
		req->until = now() + OVERLAP_WAIT;
	pthread_mutex_unlock(&lock);
	return res;
}

static int record_end(struct request *req, uint64_t note, int err)
{
	static const uint16_t kinds[] = { [UBLK_IO_OP_WRITE] = RECORD_WRITE,
					  [UBLK_IO_OP_FLUSH] = RECORD_FLUSH,
					  [UBLK_IO_OP_DISCARD] = RECORD_DISCARD,
					  [UBLK_IO_OP_WRITE_ZEROES] = RECORD_ZEROES };
	struct record rec = {
		.kind = kinds[req->op], .len = req->len, .pos = req->pos, .began = note
	};
	const char *data = overlay->store->base + overlay->start + req->pos;
	uint64_t sum;

	if (req->op == UBLK_IO_OP_READ)
		return err;
	rec.flags = req->durable && req->op != UBLK_IO_OP_FLUSH ? RECORD_FUA : 0;
	sum = err ? 0 : trace_payload_sum(0, data, trace_payload_size(&rec));
	pthread_mutex_lock(&lock);
	if (!err && append(&rec, data, sum))
		err = -EIO;
	for (size_t i = 0; i < nr_changes; i++)
		if (changes[i] == req)
			changes[i] = changes[--nr_changes];
	pthread_mutex_unlock(&lock);
	return err;
}

static int explain(int err)
{
	return err ? fail("%s: cannot write: %s; the trace is cut short", name, strerror(-err)) : 0;
}

static int mark(const char *text)
{
	struct record rec = { .kind = RECORD_MARK, .len = text ? strlen(text) : 0 };
	char payload[MAX_MARK + TRACE_ALIGN] = "";
	int err;

	if (!rec.len || rec.len > MAX_MARK)
		return misuse("mark: a name has from 1 to %d bytes", MAX_MARK);
	memcpy(payload, text, rec.len);
	pthread_mutex_lock(&lock);
	rec.began = count;
	err = append(&rec, payload, trace_payload_sum(0, payload, trace_payload_size(&rec)));
	pthread_mutex_unlock(&lock);
	return explain(err);
}

/* Makes the file a whole trace. If more records come, the first takes the place of the end. */
static int record_close(void)
{
	struct stored_record end;
	int err;

	if (fd < 0)
		return 0;
	pthread_mutex_lock(&lock);
	end = trace_encode(&(struct record){ .kind = RECORD_END, .began = count }, 0,
			   &(uint64_t){ chain });
	err = failure;
	if (!err && !sealed) {
		err = write_out(&end, sizeof(end), NULL, 0);
		if (!err && (ftruncate(fd, (off_t)written) || fdatasync(fd)))
			err = -errno;
		if (!err && folder >= 0)
			err = sync_directory_entry(fd, folder, ".");
		reserved = written -= sizeof(end);
		STORE_RELEASE(failure, err);
	}
	sealed = true;
	pthread_mutex_unlock(&lock);
	return explain(err);
}

static const char *get_base_name(void)
{
	return strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
}

/* Leaves the file as it was before record_begin(), unless it has a record by now. */
static void record_cancel(void)
{
	pthread_mutex_lock(&lock);
	if (fd >= 0 && !count && !sealed) {
		if (folder >= 0)
			unlinkat(folder, get_base_name(), 0);
		if (old_trace.head &&
		    (pwrite(fd, old_trace.head, old_trace.head_len, 0) != old_trace.head_len ||
		     ftruncate(fd, old_trace.st.st_size)))
			fail("%s: cannot restore the older trace: %s", name, strerror(errno));
		if (old_trace.head)
			futimens(fd,
				 (struct timespec[]){ old_trace.st.st_atim, old_trace.st.st_mtim });
		STORE_RELEASE(failure, -ECANCELED);
		close(fd);
		fd = -1;
	}
	pthread_mutex_unlock(&lock);
}

static int record_intercept(struct dev *dev, struct call *call)
{
	const char *word = call->words[0];

	if (!strcmp(word, "mark"))
		return name ? mark(call->words[1]) :
			      fail("%s: is not being recorded; add it with --record TRACE",
				   dev->path);
	if (!strcmp(word, FINISH))
		return record_close();
	if (name && (!strcmp(word, "power") || !strcmp(word, "reset") || !strcmp(word, "resize")))
		return fail("%s: is being recorded, and a trace cannot show a %s%s", dev->path,
			    word, *word == 'p' ? " cut; 'ublk replay' tries them all" : "");
	return UNSET;
}

static int record_check(const struct target *tgt, struct settings *set)
{
	if (!records_get(&set->records, "record"))
		return 0;
	if (!tgt->reopen || tgt->keeps_data)
		return misuse("--record: needs a mem disk, which can start --from an image");
	if (set->recovery)
		return misuse(
			"--record: a trace cannot go on after a recovery; leave out -r, -i and -e");
	if (set->read_only)
		return misuse("--record and --read-only: there would be nothing to record");
	if (records_get(&set->records, "write-cache") && !set->write_cache)
		return misuse("--record and --write-cache off: a trace needs the flushes");
	set->write_cache = true;
	return 0;
}

static int lock_file(void)
{
	if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return fail("%s: is being recorded or replayed", name);
	return 0;
}

/* Changes nothing yet, since the disk may still fail to be added. */
static int open_file(const struct dev *dev)
{
	int old = open(fds_path(name), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat st;

	if (old < 0 && errno == ENOENT) {
		folder = open(dirname(xformat("%s", name)), O_PATH | O_DIRECTORY | O_CLOEXEC);
		return folder < 0 ? fail("%s: cannot make: %s", name, strerror(errno)) : 0;
	}
	if (old < 0 || fstat(old, &st))
		return fail("%s: cannot open: %s", name, strerror(errno));
	if (identity_matches(dev->set.identity, old))
		return fail("%s: is the disk's image, so it cannot be its trace too", name);
	if (!S_ISREG(st.st_mode) || (st.st_size && !trace_has_magic(old)))
		return fail("%s: exists and is not a trace, so it is not replaced", name);
	close(old);
	fd = open(fds_path(name), O_RDWR | O_CLOEXEC);
	return fd < 0 ? fail("%s: cannot write: %s", name, strerror(errno)) : lock_file();
}

/* For `list`, which may run in another folder. */
static void save_full_name(struct records *records)
{
	const char *path = realpath(fd < 0 ? dirname(xformat("%s", name)) : fds_path(name), NULL);

	if (!path)
		return;
	records_take(records, "record");
	if (fd < 0)
		path = xformat("%s/%s", path[1] ? path : "", basename(xformat("%s", name)));
	records_add(records, "record=%s", path);
}

static int record_open(struct dev *dev, struct backing *backing)
{
	const char *image = records_get(&dev->set.records, "from");
	struct rlimit limit;

	opt_read(options, &name, &dev->set.records);
	if (!name)
		return 0;
	overlay = backing->overlay;
	backing->is_recorded = true;
	is_private = image && is_private_file(overlay->fd);
	mode = (is_private ? 0600 : 0666) & ~umask(077);
	size_limit = getrlimit(RLIMIT_FSIZE, &limit) ? 0 : limit.rlim_cur;
	disk.image_size = overlay->size;
	snprintf(disk.image, sizeof(disk.image), "%s", image ? image : "");
	if (open_file(dev))
		return EXIT_FAILURE;
	save_full_name(&dev->set.records);
	return image ? trace_sum_image(overlay, image, &disk.image_sum) : 0;
}

/* Writes the header that is in the buffer, and zeroes over the older trace's first record. */
static int overwrite_old_header(void)
{
	size_t len = buffered + sizeof(struct stored_record);
	char *head = xcalloc(1, len);
	int err;

	old_trace.head_len = pread(fd, head, len, 0);
	if (old_trace.head_len < 0 || fstat(fd, &old_trace.st) ||
	    (is_private && old_trace.st.st_mode & 077 && fchmod(fd, old_trace.st.st_mode & 0700))) {
		free(head);
		return -errno;
	}
	old_trace.head = head;
	err = write_out(zeroes, old_trace.head_len ? sizeof(struct stored_record) : 0, NULL, 0);
	written = len - sizeof(struct stored_record);
	return err;
}

static int record_begin(const struct dev *dev)
{
	struct ublk_params params;
	int err = ctrl_get_params(dev, &params, deadline());

	if (err)
		return fail("%s: cannot read its geometry: %s", dev->path, strerror(-err));
	disk.size = dev->set.size;
	disk.block_size = dev->set.block_size;
	disk.physical_size = 1U << params.basic.physical_bs_shift;
	disk.flags = (params.basic.attrs & UBLK_ATTR_ROTATIONAL ? DISK_ROTATIONAL : 0) |
		     (dev->set.no_discard ? DISK_NO_DISCARD : 0);
	changes = xcalloc(dev->set.queues * dev->set.depth, sizeof(void *));
	buffer = xcalloc(1, BUFFER_SIZE);
	buffered = trace_encode_header(buffer, &disk, &chain);

	if (folder >= 0)
		fd = openat(folder, get_base_name(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return fail("%s: cannot make: %s", name, strerror(errno));
	if (folder >= 0 && lock_file())
		return EXIT_FAILURE;
	if (folder >= 0)
		fchmod(fd, mode); /* a server's umask is not its caller's */
	err = folder >= 0 ? write_out(NULL, 0, NULL, 0) : overwrite_old_header();
	return err ? fail("%s: cannot write: %s", name, strerror(-err)) : 0;
}

static bool record_is_active(void)
{
	return name;
}

static bool record_has_file(const struct settings *set)
{
	return records_get(&set->records, "record");
}

static void record_describe(const struct dev *dev)
{
	json_string("record", records_get(&dev->set.records, "record"));
}

const struct filter flt_record = {
	.name = "record",
	.options = options,
	.check = record_check,
	.open = record_open,
	.begin = record_begin,
	.cancel = record_cancel,
	.is_active = record_is_active,
	.close = record_close,
	.intercept = record_intercept,
	.arrive = record_arrive,
	.start = record_start,
	.end = record_end,
	.has_file = record_has_file,
	.describe = record_describe,
};
