// SPDX-License-Identifier: MIT
/*
 * Carries a request out on the backing's file, one operation on the ring at a time.
 * backing_start() and backing_continue() return true when the request is finished, with any error
 * in io->verdict.
 */
#include <linux/falloc.h>
#include <linux/fs.h>
#include <sys/uio.h>

#include "backing.h"

#define LONE_REQUESTS 4
#define LONE_PENALTY  256 /* more of them, once another has had to wait */

static enum backing_step first_step(const struct backing *backing, const struct request *req)
{
	switch (req->op) {
	case UBLK_IO_OP_READ:
	case UBLK_IO_OP_WRITE:
		return STEP_TRANSFER;
	case UBLK_IO_OP_FLUSH:
		return STEP_SYNC;
	case UBLK_IO_OP_DISCARD: /* on a block device, a punch would write zeroes */
		return backing->is_device ? STEP_DISCARD : STEP_PUNCH;
	default:
		return req->no_unmap ? STEP_ZERO_RANGE : STEP_PUNCH;
	}
}

static uint32_t length_of(const struct request *req)
{
	return req->image_len ? req->image_len : req->len;
}

static uint64_t position_of(const struct queue *q, const struct io *io)
{
	return (io->req.image_len ? 0 : q->backing->start) + io->req.pos + io->done;
}

/* What follows a step that ended with res. */
static enum backing_step next_step(struct io *io, int res)
{
	const struct request *req = &io->req;

	switch (io->step) {
	case STEP_TRANSFER:
	case STEP_FILL:
		if (!res)
			res = -ENODATA; /* the file has shrunk */
		io->done += MAX(res, 0);
		if (res > 0 && io->done < length_of(req))
			return io->step;
		break;
	case STEP_DISCARD:
	case STEP_PUNCH:
	case STEP_ZERO_RANGE:
		/* A block device says EINVAL to a range that is not aligned to its own blocks. */
		if (res != -EOPNOTSUPP && res != -EINVAL)
			break;
		if (req->op == UBLK_IO_OP_DISCARD)
			return STEP_NONE;
		return io->step == STEP_PUNCH ? STEP_ZERO_RANGE : STEP_FILL;
	default:
		break;
	}
	if (res < 0) {
		io->verdict = res;
		return STEP_NONE;
	}
	return req->durable && io->step != STEP_TRANSFER && io->step != STEP_SYNC ? STEP_SYNC :
										    STEP_NONE;
}

static void prep_transfer(const struct io *io, struct io_uring_sqe *sqe, uint64_t pos, uint32_t len)
{
	bool write = io->req.op == UBLK_IO_OP_WRITE;

	if (io->path == PATH_ZERO_COPY) {
		io_uring_prep_rw(write ? IORING_OP_WRITE_FIXED : IORING_OP_READ_FIXED, sqe,
				 FILE_BACKING, NULL, len, pos);
		sqe->addr = io->done; /* the request's buffer starts at address 0 */
		sqe->buf_index = io->tag;
	} else {
		io_uring_prep_rw(write ? IORING_OP_WRITE : IORING_OP_READ, sqe, FILE_BACKING,
				 io->req.addr + io->done, len, pos);
	}
	if (io->req.image_len)
		sqe->fd = FILE_IMAGE;
	if (io->req.durable)
		sqe->rw_flags = RWF_DSYNC;
}

static int fallocate_mode(const struct io *io)
{
	return FALLOC_FL_KEEP_SIZE |
	       (io->step == STEP_PUNCH ? FALLOC_FL_PUNCH_HOLE : FALLOC_FL_ZERO_RANGE);
}

static void submit_step(struct queue *q, const struct io *io)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&q->ring);
	uint64_t pos = position_of(q, io);
	uint32_t len = length_of(&io->req) - io->done;

	switch (io->step) {
	case STEP_TRANSFER:
		prep_transfer(io, sqe, pos, len);
		break;
	case STEP_DISCARD:
		uring_prep_cmd(sqe, FILE_BACKING, KBLOCK_URING_CMD_DISCARD, &(uint64_t){ len },
			       sizeof(uint64_t));
		sqe->addr = pos;
		break;
	case STEP_PUNCH:
	case STEP_ZERO_RANGE:
		io_uring_prep_fallocate(sqe, FILE_BACKING, fallocate_mode(io), (off_t)pos, len);
		break;
	case STEP_FILL:
		io_uring_prep_write(sqe, FILE_BACKING, zeroes, MIN(len, MIB), pos);
		break;
	default:
		io_uring_prep_fsync(sqe, FILE_BACKING, IORING_FSYNC_DATASYNC);
	}
	sqe->flags |= IOSQE_FIXED_FILE;
	sqe->user_data = EVENT_BACKING | io->tag;
}

static bool runs_here(struct queue *q, const struct io *io)
{
	if (io->step == STEP_NONE)
		return false;
	if (q->workerless_until && now() < q->workerless_until)
		return true;
	q->workerless_until = 0;
	/* The ring would hand these to a kernel worker: two more wake-ups for one copy. */
	if (io->step == STEP_TRANSFER && io->path != PATH_ZERO_COPY &&
	    (io->req.quick || (!q->backing->may_block && q->dev->set.serve_inline) ||
	     (q->backing->image_fd >= 0 && !io->req.image_len)))
		return true;
	/* And these too. They hold up the queue, but a client that waits for each has no others. */
	return (io->step == STEP_SYNC || io->req.durable) && q->backing->is_cached &&
	       q->lone >= LONE_REQUESTS && io->path != PATH_ZERO_COPY;
}

/* Under zero copy the bytes are in the request's own pages, so they pass through the sink. */
static ssize_t transfer(const struct queue *q, const struct io *io, off_t pos, size_t len)
{
	off_t at = (off_t)UBLK_USER_COPY_POS(q->id, io->tag) + io->done;
	bool bounce = io->path == PATH_ZERO_COPY;
	struct iovec iov = { bounce ? q->sink : io->req.addr + io->done, len };
	ssize_t res;

	if (io->req.op == UBLK_IO_OP_READ) {
		res = pread(io->req.image_len ? q->backing->image_fd : q->backing->fd, iov.iov_base,
			    len, pos);
		return bounce && res > 0 ? pwrite(q->char_fd, q->sink, res, at) : res;
	}
	res = bounce ? pread(q->char_fd, q->sink, len, at) : (ssize_t)len;
	iov.iov_len = res;
	return res <= 0 ? res :
			  syscall(SYS_pwritev2, q->backing->fd, &iov, 1, pos, 0,
				  io->req.durable ? RWF_DSYNC : 0);
}

/* Does what submit_step() would ask the ring for. */
static int run_step(const struct queue *q, const struct io *io)
{
	off_t pos = (off_t)position_of(q, io), len = length_of(&io->req) - io->done;
	int fd = q->backing->fd;
	ssize_t res;

	if (io->step == STEP_TRANSFER)
		res = transfer(q, io, pos, len);
	else if (io->step == STEP_DISCARD)
		res = ioctl(fd, BLKDISCARD, (uint64_t[]){ pos, len });
	else if (io->step == STEP_FILL)
		res = pwrite(fd, zeroes, MIN(len, MIB), pos);
	else if (io->step == STEP_SYNC)
		res = fdatasync(fd);
	else
		res = fallocate(fd, fallocate_mode(io), pos, len);
	return res < 0 ? -errno : (int)res;
}

static bool advance(struct queue *q, struct io *io)
{
	while (runs_here(q, io)) {
		bool slow = io->step == STEP_SYNC || (io->req.durable && q->backing->is_cached);

		io->step = next_step(io, run_step(q, io));
		if (slow && uring_has_work(&q->ring))
			q->lone = -LONE_PENALTY;
	}
	if (io->step == STEP_NONE)
		return true;
	submit_step(q, io);
	return false;
}

bool backing_start(struct queue *q, struct io *io)
{
	io->step = first_step(q->backing, &io->req);
	io->done = 0;

	return advance(q, io);
}

bool backing_continue(struct queue *q, struct io *io, int res)
{
	/* At its cgroup's pids.max, the ring cancels whatever needs a kernel worker. */
	if (res == -ECANCELED)
		q->workerless_until = now() + SEC;
	if (res == -ECANCELED || res == -EAGAIN)
		res = run_step(q, io);
	io->step = next_step(io, res);
	return advance(q, io);
}

/* Why a request has failed. Past the end of a file, the kernel's errors do not say. */
const char *backing_error(const struct queue *q, const struct io *io)
{
	bool unclear = (io->verdict == -ENODATA || io->verdict == -EFAULT) && !io->req.image_len;
	off_t size = unclear ? lseek(q->backing->fd, 0, SEEK_END) : -1;

	if (size >= 0 && (uint64_t)size < q->backing->start + io->req.pos + io->req.len)
		return "the backing has shrunk";
	return strerror(-io->verdict);
}
