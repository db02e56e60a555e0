// SPDX-License-Identifier: MIT
/*
 * The queue loop. It alone speaks FETCH and COMMIT, and alone knows the data path.
 *
 * The life of a tag:
 *
 *	FETCH --> start_io --> filter_io --> fetch_data --> run_io --> finish_io --> COMMIT
 *	   ^		       chain.c, then  a write's	     backing.c,		       |
 *	   |		       the target     GET_DATA	     if need be		       |
 *	   +---------------------------------------------------------------------------+
 *
 * Batch I/O changes only the two ends: tags arrive in lists, and results leave in lists.
 */
#include <poll.h>

#include "backing.h"
#include "budget.h"
#include "chain.h"
#include "pause.h"
#include "queue.h"
#include "status.h"

#define TAG_LISTS     64  /* buffers that one batch fetch may fill before it must be renewed */
#define TAG_LIST_SIZE 128 /* the most tags that the driver puts in one */
#define EXTRA_SLOTS   4	  /* in the ring: two for batches, one for pauses, and one for pace.c */
#define POOL_SHARE    16  /* of all memory, for the buffers of all threads together */
#define POOL_MAX      (32 * MIB)

/* From this size on, zero copy beats copying through a file's page cache. */
#define BULK_SIZE (128 * KIB)

static const char *op_name(const struct request *req)
{
	static const char *const names[] = { "read",	"write", "flush",
					     "discard", "?",	 "write-zeroes" };

	return req->op < ARRAY_SIZE(names) ? names[req->op] : "?";
}

static bool has_data(const struct request *req)
{
	return req->op == UBLK_IO_OP_READ || req->op == UBLK_IO_OP_WRITE;
}

static bool take_buffer(struct queue *q, struct io *io)
{
	if (!io->buffer)
		io->buffer = pool_take(&q->pool, io->req.len);
	io->req.addr = io->buffer;
	return io->buffer;
}

/* The driver copies out of a buffer when the COMMIT is submitted. Until then it is only spent. */
static void spend_buffer(struct queue *q, struct io *io)
{
	if (!io->buffer || q->path == PATH_COPY)
		return;
	q->spent[q->nr_spent++] = (struct spent){ io->buffer, io->req.len };
	io->buffer = NULL;
}

static void send_tag(struct queue *q, unsigned op, unsigned tag, int result, const void *addr)
{
	struct ublksrv_io_cmd cmd = { q->id, tag, result, (uintptr_t)addr };
	struct io_uring_sqe *sqe = io_uring_get_sqe(&q->ring);

	uring_prep_cmd(sqe, FILE_CHAR, op, &cmd, sizeof(cmd));
	sqe->flags = IOSQE_FIXED_FILE;
	sqe->user_data = EVENT_TAG | tag;
	if (q->path == PATH_ZERO_COPY)
		sqe->addr = tag; /* the buffer number for its next request */
}

static struct io_uring_sqe *send_batch(struct queue *q, unsigned op, unsigned count, size_t size)
{
	struct ublk_batch_io cmd = { .q_id = q->id, .nr_elem = count, .elem_bytes = size };
	struct io_uring_sqe *sqe = io_uring_get_sqe(&q->ring);

	uring_prep_cmd(sqe, FILE_CHAR, op, &cmd, sizeof(cmd));
	sqe->flags = IOSQE_FIXED_FILE;
	return sqe;
}

static void add_to_batch(struct queue *q, unsigned tag, int result)
{
	q->commits[q->nr_commits++] = (struct ublk_elem_header){ tag, tag, result };
}

static void send_commits(struct queue *q, unsigned op)
{
	struct io_uring_sqe *sqe = send_batch(q, op, q->nr_commits, sizeof(*q->commits));

	sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
	sqe->addr = (uintptr_t)q->commits;
	sqe->user_data = EVENT_BATCH;
	q->nr_commits = 0;
}

/* The driver feeds a queue's oldest fetch until its lists run out, so threads take turns. */
static void fetch_tag_lists(struct queue *q)
{
	struct io_uring_sqe *sqe;

	for (int i = 0; i < TAG_LISTS; i++)
		io_uring_buf_ring_add(q->tag_ring, q->tag_lists + (size_t)i * TAG_LIST_SIZE,
				      TAG_LIST_SIZE * sizeof(uint16_t), i, TAG_LISTS - 1, i);
	io_uring_buf_ring_advance(q->tag_ring, TAG_LISTS);

	sqe = send_batch(q, UBLK_U_IO_FETCH_IO_CMDS, TAG_LIST_SIZE, sizeof(uint16_t));
	sqe->flags |= IOSQE_BUFFER_SELECT;
	sqe->rw_flags = URING_CMD_MULTISHOT;
	sqe->user_data = EVENT_TAGS;
}

static bool user_copy(const struct queue *q, const struct io *io)
{
	const struct request *req = &io->req;
	off_t pos = (off_t)UBLK_USER_COPY_POS(q->id, io->tag);
	ssize_t len = req->op == UBLK_IO_OP_READ ? pwrite(q->char_fd, req->addr, req->len, pos) :
						   pread(q->char_fd, req->addr, req->len, pos);

	return len == req->len;
}

static bool is_write(const struct request *req)
{
	return req->op == UBLK_IO_OP_WRITE || req->op == UBLK_IO_OP_WRITE_ZEROES;
}

/* Before the request completes, so that no client learns of a loss that is not recorded. */
static void record_failure(const struct queue *q, const struct io *io)
{
	if (io->req.is_injected)
		STORE_RELEASE(server_status->has_injected_fault, true);
	else if ((is_write(&io->req) || io->req.op == UBLK_IO_OP_FLUSH) && !q->dev->set.read_only)
		status_record_loss(server_status, io->verdict);
}

/* Linux 7.3 takes a short result for full success, so it is the whole length or an error. */
static int result_of(const struct queue *q, const struct io *io)
{
	const struct request *req = &io->req;

	if (q->dev->set.debug)
		notice("%s: queue %u tag %u: %s%s of %u bytes at %" PRIu64 ": %s", q->dev->path,
		       q->id, io->tag, req->durable ? "durable " : "", op_name(req), req->len,
		       req->pos, io->verdict < 0 ? strerror(-io->verdict) : "done");
	if (q->counts_writes && is_write(req))
		__atomic_add_fetch(&server_status->served_write_sectors, req->len >> SECTOR_SHIFT,
				   __ATOMIC_RELEASE);
	if (io->verdict >= 0)
		return has_data(req) ? (int)req->len : 0;
	record_failure(q, io);

	if (req->op == UBLK_IO_OP_FLUSH)
		log_limited("%s: flush failed: %s", q->dev->path, strerror(-io->verdict));
	else
		log_limited("%s: %s of %u bytes at %" PRIu64 " failed: %s", q->dev->path,
			    op_name(req), req->len, req->pos, backing_error(q, io));
	/* To the block layer, some other values mean "try again" or "never mind". */
	return io->verdict == -ENOSPC || io->verdict == -EDQUOT ? -ENOSPC : -EIO;
}

static void finish_io(struct queue *q, struct io *io)
{
	const struct target *tgt = q->dev->tgt;
	struct request *req = &io->req;
	const char *addr = q->path == PATH_COPY ? io->buffer : NULL;
	bool read = req->op == UBLK_IO_OP_READ;
	int result;

	if (req->op == UBLK_IO_OP_WRITE && io->verdict > REQ_DONE && tgt->written)
		io->verdict = tgt->written(req);
	if (req->needs_patch && io->verdict >= 0)
		io->verdict = tgt->patch(req);
	if (io->passed) {
		if (read && io->verdict >= 0)
			chain_see(io);
		io->verdict = chain_end(io, MIN(io->verdict, 0));
	}
	if (read && io->path == PATH_USER_COPY && io->verdict >= 0 && !user_copy(q, io))
		io->verdict = -EFAULT;
	else if (read && io->path == PATH_GET_DATA) /* which wants an address even for a failure */
		addr = io->verdict >= 0 ? req->addr : zeroes;

	result = result_of(q, io);
	if (q->commits)
		add_to_batch(q, io->tag, result);
	else
		send_tag(q, UBLK_U_IO_COMMIT_AND_FETCH_REQ, io->tag, result, addr);
	spend_buffer(q, io);
	q->active--;
}

static bool is_busy(const struct queue *q)
{
	return q->on_ring && q->dev->set.serve_inline;
}

/* From here on a write's data is where it should be, or at req.addr for backing.c to move. */
static void run_io(struct queue *q, struct io *io)
{
	if (io->verdict == REQ_FILE && is_busy(q))
		io_list_push(&q->backlog, io);
	else if (io->verdict != REQ_FILE || backing_start(q, io))
		finish_io(q, io);
	else
		q->on_ring++;
}

static void backing_completed(struct queue *q, struct io *io, int res)
{
	if (!backing_continue(q, io, res))
		return;
	finish_io(q, io);
	q->on_ring--;
	while (q->backlog.first && !is_busy(q))
		run_io(q, io_list_pop(&q->backlog));
}

static void data_arrived(struct queue *q, struct io *io)
{
	if (io->watchers && io->verdict >= 0)
		chain_see(io);
	run_io(q, io);
}

/* Brings a write's data to req.addr, where the path calls for that, and goes on. */
static void fetch_data(struct queue *q, struct io *io)
{
	bool wanted = io->verdict > REQ_DONE || (io->watchers && !io->verdict);

	if (io->req.op != UBLK_IO_OP_WRITE) {
		run_io(q, io);
	} else if (io->path == PATH_GET_DATA) {
		io->awaits_data = true;
		send_tag(q, UBLK_U_IO_NEED_GET_DATA, io->tag, 0,
			 wanted	     ? io->req.addr :
			 io->verdict ? q->drain :
				       q->sink);
	} else {
		if (io->path == PATH_USER_COPY && wanted && io->verdict != REQ_MEMORY &&
		    !user_copy(q, io))
			io->verdict = -EFAULT;
		data_arrived(q, io);
	}
}

static int ask_target(const struct target *tgt, struct request *req)
{
	switch (req->op) {
	case UBLK_IO_OP_READ:
		return tgt->read(req);
	case UBLK_IO_OP_WRITE:
		return tgt->write(req);
	case UBLK_IO_OP_FLUSH:
		return tgt->flush(req);
	default:
		return tgt->zero(req);
	}
}

/*
 * A kill aborts a page fault in the driver's copy, and the driver fails a read of which it copied
 * nothing, where it should have reissued it. So fault in the first page now. That cannot be done
 * for a user's file: a touch may raise SIGBUS, and the page may be unmapped again at any time.
 */
static bool survives_a_kill(const struct queue *q, const struct request *req)
{
	if ((uintptr_t)req->addr - (uintptr_t)q->backing->unlocked < q->backing->unlocked_size)
		return false;
	(void)*(volatile char *)req->addr;
	return true;
}

static bool can_use_address(const struct queue *q, const struct io *io)
{
	/* The driver retries a write forever if its destination faults. A buffer cannot fault. */
	if (!q->takes_addresses || io->req.faulted || io->watchers)
		return false;
	return !q->fears_kills || io->req.op != UBLK_IO_OP_READ || survives_a_kill(q, &io->req);
}

/* Zero copy costs a trip through the ring, and for a write to the page cache, a kernel worker. */
static enum data_path path_of(const struct queue *q, const struct io *io)
{
	const struct request *req = &io->req;

	if (q->path != PATH_ZERO_COPY)
		return q->path;
	if (io->verdict == REQ_MEMORY || io->watchers || req->needs_patch)
		return PATH_USER_COPY;
	if (q->backing->is_cached && req->op != UBLK_IO_OP_READ && !req->bulk)
		return PATH_USER_COPY;
	return PATH_ZERO_COPY;
}

/* Goes on with a verdict, once the request has the buffer that it needs, if any. */
static void serve_io(struct queue *q, struct io *io, int verdict)
{
	bool needs_buffer;

	q->lone = q->active++ ? MIN(q->lone, 0) : MIN(q->lone + 1, INT_MAX - 1);
	if (verdict == REQ_MEMORY && !can_use_address(q, io))
		verdict = REQ_FILE;
	io->verdict = verdict;
	io->req.faulted = false;
	io->path = path_of(q, io);
	/* If this copy faults, a write to the file will either succeed or give the reason. */
	if (verdict == REQ_MEMORY && io->path == PATH_USER_COPY && io->req.op == UBLK_IO_OP_WRITE &&
	    !user_copy(q, io))
		io->verdict = verdict = REQ_FILE;
	needs_buffer = (verdict == REQ_FILE || (io->watchers && verdict >= 0)) &&
		       has_data(&io->req) && io->path != PATH_ZERO_COPY;
	if (needs_buffer && (q->starved.first || !take_buffer(q, io)))
		io_list_push(&q->starved, io);
	else
		fetch_data(q, io);
}

static void filter_io(struct queue *q, struct io *io)
{
	int res = chain_start(io, &q->held);

	if (res == FILTER_PASS)
		serve_io(q, io, ask_target(q->dev->tgt, &io->req));
	else if (res != FILTER_HOLD)
		serve_io(q, io, MIN(res, REQ_DONE));
}

static int check_request(const struct settings *set, const struct request *req)
{
	if (req->op > UBLK_IO_OP_DISCARD && req->op != UBLK_IO_OP_WRITE_ZEROES)
		return -EOPNOTSUPP;
	if (req->pos + req->len > (uint64_t)set->size)
		return -ERANGE;
	/* The block layer only warns of the kernel's own writes. */
	return set->read_only && req->op != UBLK_IO_OP_READ && req->op != UBLK_IO_OP_FLUSH ?
		       -EROFS :
		       0;
}

static void start_io(struct queue *q, struct io *io)
{
	const struct ublksrv_io_desc *desc = &q->descs[io->tag];
	const struct settings *set = &q->dev->set;
	uint8_t op = desc->op_flags;
	int err;

	if (q->pausing) {
		io_list_push(&q->paused, io);
		return;
	}
	io->req = (struct request){
		.op = op,
		.pos = op == UBLK_IO_OP_FLUSH ? 0 : desc->start_sector << SECTOR_SHIFT,
		.len = desc->nr_sectors << SECTOR_SHIFT,
		.durable = op != UBLK_IO_OP_READ &&
			   (desc->op_flags & UBLK_IO_F_FUA || !set->write_cache),
		.no_unmap = desc->op_flags & UBLK_IO_F_NOUNMAP || set->no_discard,
		.bulk = q->path == PATH_ZERO_COPY && desc->nr_sectors >= BULK_SIZE / SECTOR_SIZE,
		.faulted = io->req.faulted,
		.round = q->round,
	};
	err = check_request(set, &io->req);
	if (err || !chain_active) {
		serve_io(q, io, err ? err : ask_target(q->dev->tgt, &io->req));
		return;
	}
	chain_arrive(io);
	filter_io(q, io);
}

static void tag_arrived(struct queue *q, struct io *io, int res)
{
	const struct ublksrv_io_desc *desc = &q->descs[io->tag];

	if (io->awaits_data) {
		io->awaits_data = false;
		if (res != UBLK_IO_RES_NEED_GET_DATA &&
		    (uint8_t)desc->op_flags == UBLK_IO_OP_WRITE) {
			/* A copy that faulted half way shows only as a request that has shrunk. */
			if (desc->nr_sectors << SECTOR_SHIFT != io->req.len && io->verdict >= 0)
				io->verdict = -EFAULT;
			data_arrived(q, io);
			return;
		}
		/* Nothing was copied, and the driver has taken that write back. */
		io->req.faulted = true;
		chain_end(io, -EAGAIN);
		spend_buffer(q, io);
		q->active--;
	}
	start_io(q, io);
}

/* Offers the held requests that are due by this time to their filters again. */
static void release_held(struct queue *q, int64_t time)
{
	struct io_list due = { NULL, NULL };

	while (!q->pausing && q->held.first && q->held.first->req.until <= time)
		io_list_push(&due, io_list_pop(&q->held));
	while (due.first) {
		due.first->req.round = q->round;
		filter_io(q, io_list_pop(&due));
	}
}

/* A timer that another overtakes stays on the ring, and its event does no harm. */
static void set_timer(struct queue *q, int64_t time)
{
	struct io_uring_sqe *sqe;

	if (time == INT64_MAX || (q->timer && q->timer <= time))
		return;
	q->timer = time;
	q->timer_spec = (struct __kernel_timespec){ time / SEC, time % SEC };
	sqe = io_uring_get_sqe(&q->ring);
	io_uring_prep_timeout(sqe, &q->timer_spec, 0, IORING_TIMEOUT_ABS);
	sqe->user_data = EVENT_TIMER;
}

static void watch_for_pauses(struct queue *q)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&q->ring);

	io_uring_prep_poll_multishot(sqe, pause_fd(), POLLIN);
	sqe->user_data = EVENT_PAUSE;
}

static void set_pausing(struct queue *q, bool is_pausing)
{
	q->pausing = is_pausing;
	release_held(q, INT64_MAX);
	while (q->paused.first && !q->pausing)
		start_io(q, io_list_pop(&q->paused));
}

static int handle_event(struct queue *q, unsigned event, int res, unsigned flags)
{
	struct io *io = &q->ios[(uint16_t)event];
	const uint16_t *tags;

	event &= ~0xffffU;
	if (event == EVENT_BACKING) {
		backing_completed(q, io, res);
	} else if (event == EVENT_TAG && res >= 0) {
		tag_arrived(q, io, res);
	} else if (event == EVENT_TAGS && res >= 0) {
		tags = q->tag_lists + (size_t)(flags >> IORING_CQE_BUFFER_SHIFT) * TAG_LIST_SIZE;
		for (size_t i = 0; i < res / sizeof(*tags); i++)
			start_io(q, &q->ios[tags[i]]);
	} else if (event == EVENT_TAGS && res == -ENOBUFS) {
		fetch_tag_lists(q);
	} else if (event == EVENT_PAUSE && res >= 0) {
		if (!(flags & IORING_CQE_F_MORE))
			watch_for_pauses(q);
		set_pausing(q, pause_wanted());
	} else if (event == EVENT_TIMER) {
		q->timer = 0;
		release_held(q, now());
	} else if (event == EVENT_TICK) {
		q->pace.ticking = false;
	} else if (res == -ENODEV) {
		q->fetches -= event != EVENT_BATCH;
	} else {
		return MIN(res, 0);
	}
	return 0;
}

/* What must wait until the ring has taken all that was queued. */
static void after_submit(struct queue *q)
{
	while (q->nr_spent) {
		const struct spent *spent = &q->spent[--q->nr_spent];

		pool_give(&q->pool, spent->buffer, spent->len);
	}
	if (q->pausing && !q->active) {
		pause_park();
		set_pausing(q, false);
	}
	while (q->starved.first && take_buffer(q, q->starved.first))
		fetch_data(q, io_list_pop(&q->starved));
}

/* Returns 0 when the device has stopped. */
int queue_serve(struct queue *q)
{
	struct io_uring *ring = &q->ring;
	int err = 0;

	pause_enter();
	while (q->fetches && !err) {
		unsigned head, count = 0;
		struct io_uring_cqe *cqe;

		if (q->nr_commits)
			send_commits(q, UBLK_U_IO_COMMIT_IO_CMDS);
		if (q->held.first && !q->pausing)
			set_timer(q, q->held.first->req.until);
		if ((q->starved.first && q->nr_spent) || (q->pausing && !q->active))
			err = io_uring_submit(ring);
		else
			err = pace_wait(&q->pace, ring, q->on_ring);
		if (err >= 0 || err == -EINTR || err == -EAGAIN || err == -ENOMEM)
			err = 0;
		/* Until it is submitted, a command may still need the memory that it points to. */
		if (io_uring_sq_ready(ring))
			continue;
		q->round++;
		after_submit(q);

		io_uring_for_each_cqe(ring, head, cqe) {
			err = err ? err : handle_event(q, cqe->user_data, cqe->res, cqe->flags);
			count++;
		}
		io_uring_cq_advance(ring, count);
	}
	pause_leave();
	return err;
}

static size_t descs_size(const struct queue *q, unsigned depth)
{
	size_t page = getpagesize();

	return (depth * sizeof(*q->descs) + page - 1) / page * page;
}

static int init_buffers(struct queue *q)
{
	const struct dev *dev = q->dev;
	size_t max_io = dev->info.max_io_buf_bytes, depth = dev->info.queue_depth;
	size_t page = getpagesize();
	size_t share = budget_total() / POOL_SHARE / (dev->info.nr_hw_queues * dev->set.threads);

	q->sink = map_anonymous(max_io + page, PROT_READ | PROT_WRITE);
	if (!q->sink)
		return -errno;
	madvise(q->sink, max_io, MADV_DONTFORK);
	/* Failing a write must take no memory, since there may be none. */
	mprotect(q->sink + max_io, page, PROT_NONE);
	q->drain = q->sink + max_io - page;
	*q->drain = 0;
	q->spent = xcalloc(2 * depth, sizeof(*q->spent));
	if (q->path == PATH_COPY)
		return pool_init(&q->pool, 0, depth, max_io);
	/* With zero copy, or where the target gives addresses, few requests need a buffer. */
	if (!q->backing->is_cached &&
	    (q->path == PATH_ZERO_COPY || (q->takes_addresses && !q->backing->may_block)))
		share = 0;
	/* Once a small cgroup is full of dirty pages, it has no room for us to touch a new buffer. */
	if (share && budget_is_small())
		return pool_init(&q->pool, MIN(share, 2 * max_io), 1, max_io) ?:
			       pool_populate(&q->pool);
	return pool_init(&q->pool, MIN(share, POOL_MAX), 1, max_io);
}

static int init_batch(struct queue *q, unsigned depth)
{
	struct io_uring_buf_reg reg = { .ring_entries = TAG_LISTS };

	q->commits = xcalloc(depth, sizeof(*q->commits));
	q->tag_lists = xcalloc(TAG_LISTS, TAG_LIST_SIZE * sizeof(uint16_t));
	q->tag_ring = map_anonymous(getpagesize(), PROT_READ | PROT_WRITE);
	if (!q->tag_ring)
		return -errno;
	reg.ring_addr = (uintptr_t)q->tag_ring;
	return io_uring_register_buf_ring(&q->ring, &reg, 0);
}

/* All that can be done before the device is ours. The caller has set dev, backing, id and part. */
int queue_init(struct queue *q)
{
	const struct dev *dev = q->dev;
	unsigned depth = dev->info.queue_depth;
	bool batch = dev->info.flags & UBLK_F_BATCH_IO;
	int err;

	if (dev->info.flags & UBLK_F_AUTO_BUF_REG)
		q->path = PATH_ZERO_COPY;
	else if (dev->info.flags & UBLK_F_USER_COPY)
		q->path = PATH_USER_COPY;
	else if (dev->info.flags & UBLK_F_NEED_GET_DATA)
		q->path = PATH_GET_DATA;
	else /* where a write lands wherever its tag's last read came from */
		q->path = PATH_COPY;
	q->takes_addresses =
		q->path != PATH_COPY &&
		(q->backing->is_cached || (dev->set.serve_inline && q->path != PATH_ZERO_COPY));
	q->fears_kills = q->path == PATH_GET_DATA && dev->info.flags & UBLK_F_USER_RECOVERY_REISSUE;

	q->counts_writes = status_counts_writes(dev);
	q->ios = xcalloc(depth, sizeof(*q->ios));
	for (unsigned tag = 0; tag < depth; tag++)
		q->ios[tag].tag = tag;

	/* Requests then wait for us to enter the ring, behind a flag that pace.c can watch. */
	err = io_uring_queue_init(depth + EXTRA_SLOTS, &q->ring,
				  IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
					  IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL |
					  IORING_SETUP_R_DISABLED);
	if (!err)
		err = io_uring_ring_dontfork(&q->ring);
	if (!err && batch)
		err = init_batch(q, depth);
	if (!err && q->path == PATH_ZERO_COPY)
		err = io_uring_register_buffers_sparse(&q->ring, depth);
	if (!err)
		err = pace_prepare(&q->pace, &q->ring, EVENT_TICK);
	if (!err)
		err = pause_init(q->pace.wake_fd);
	return err ? err : init_buffers(q);
}

static void fetch_tags(struct queue *q)
{
	for (unsigned tag = q->part; tag < q->dev->info.queue_depth; tag += q->dev->set.threads) {
		if (q->path == PATH_COPY)
			q->ios[tag].buffer = pool_take(&q->pool, q->dev->info.max_io_buf_bytes);
		send_tag(q, UBLK_U_IO_FETCH_REQ, tag, 0, q->ios[tag].buffer);
		q->fetches++;
	}
}

static void fetch_batches(struct queue *q)
{
	if (!q->part) {
		for (unsigned tag = 0; tag < q->dev->info.queue_depth; tag++)
			add_to_batch(q, tag, 0);
		send_commits(q, UBLK_U_IO_PREP_IO_CMDS);
	}
	fetch_tag_lists(q);
	q->fetches = 1;
}

/*
 * Binds the ring and its tags to this thread. A queue's first part must go first.
 *
 * A ring keeps its registered files until its last I/O has ended, even after a kill. So no
 * successor can open /dev/ublkcN while a write of ours could still reach the backing.
 */
int queue_fetch(struct queue *q)
{
	const int files[] = { [FILE_CHAR] = q->char_fd,
			      [FILE_BACKING] = q->backing->fd,
			      [FILE_IMAGE] = q->backing->image_fd };
	size_t size = descs_size(q, q->dev->info.queue_depth);
	void *descs;
	int err = io_uring_enable_rings(&q->ring);

	if (!err)
		err = io_uring_register_files(&q->ring, files, ARRAY_SIZE(files));
	if (err)
		return err;
	io_uring_register_ring_fd(&q->ring);

	watch_for_pauses(q);
	if (q->commits)
		fetch_batches(q);
	else
		fetch_tags(q);
	err = io_uring_submit(&q->ring);
	if (err < 0)
		return err;

	descs = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, q->char_fd,
		     (off_t)(q->id * descs_size(q, UBLK_MAX_QUEUE_DEPTH)));
	if (descs == MAP_FAILED)
		return -errno;
	madvise(descs, size, MADV_DONTFORK);
	q->descs = descs;
	return 0;
}

/* Lets go of the device and the backing now. Closing the ring would do so only later. */
void queue_exit(struct queue *q)
{
	munmap((void *)q->descs, descs_size(q, q->dev->info.queue_depth));
	io_uring_unregister_files(&q->ring);
}

/* Fetches on every queue that will let us, for a thread that then exits. See recover.c. */
int queue_fetch_and_abandon(const struct dev *dev, int char_fd)
{
	const char *addr = dev->info.flags & UBLK_F_USER_COPY ? NULL : zeroes;
	struct queue q = { .id = 0 };
	int err = io_uring_queue_init(dev->info.queue_depth, &q.ring, 0);

	if (err)
		return err;
	err = io_uring_register_files(&q.ring, &char_fd, 1);
	for (; err >= 0 && q.id < dev->info.nr_hw_queues; q.id++) {
		for (unsigned tag = 0; tag < dev->info.queue_depth; tag++)
			send_tag(&q, UBLK_U_IO_FETCH_REQ, tag, 0, addr);
		err = io_uring_submit(&q.ring);
		io_uring_cq_advance(&q.ring, io_uring_cq_ready(&q.ring));
	}
	io_uring_queue_exit(&q.ring);
	return MIN(err, 0);
}
