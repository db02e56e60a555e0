// SPDX-License-Identifier: MIT
/* Copying a mem disk to a sparse file, at the cost of its data and not of its size. */
#include "export.h"
#include "budget.h"

#define STEP_TIME   (200 * MSEC)
#define BUFFER_SIZE (256 * KIB)

/* One of the two files that the disk's data can come from. */
struct source {
	int fd;
	uint64_t start, size; /* where the disk's bytes are in it, and how many */
	uint64_t data, hole;  /* its next run of data, as positions on the disk */
};

static void find_data(struct source *source, uint64_t pos)
{
	off_t data, hole;

	if (source->hole > pos)
		return;
	data = pos < source->size ? lseek(source->fd, (off_t)(source->start + pos), SEEK_DATA) : -1;
	if (data < 0) {
		/* A block device does not know its holes. */
		bool rest = pos < source->size && errno != ENXIO;

		source->data = rest ? pos : UINT64_MAX;
		source->hole = rest ? source->size : UINT64_MAX;
		return;
	}
	hole = lseek(source->fd, data, SEEK_HOLE);
	source->data = (data - source->start) & -OVERLAY_BLOCK;
	source->hole = hole <= data ? source->size :
				      (hole - source->start + OVERLAY_BLOCK - 1) & -OVERLAY_BLOCK;
}

static int write_data(int fd, const char *buf, uint64_t pos, uint64_t len)
{
	for (uint64_t at = 0, run; at < len; at += run + OVERLAY_BLOCK) {
		for (run = 0; at + run < len &&
			      memcmp(buf + at + run, zeroes, MIN(len - at - run, OVERLAY_BLOCK));)
			run = MIN(run + OVERLAY_BLOCK, len - at);
		errno = ENOSPC; /* which a short write does not set */
		if (run && pwrite(fd, buf + at, run, (off_t)(pos + at)) != (ssize_t)run)
			return -errno;
	}
	return 0;
}

/*
 * Copies for a moment from *pos on, which starts as 0, to a file that is all holes. *pos is the
 * disk's size when all is done. The disk must not change meanwhile. Returns 0 or a negative errno.
 */
int export_step(const struct overlay *o, uint64_t size, int fd, uint64_t *pos)
{
	static struct source store, image;
	char *buf = xcalloc(1, BUFFER_SIZE);
	int64_t end = now() + STEP_TIME, dirty = 0;
	int err = 0;

	if (!*pos) {
		store = (struct source){ .fd = o->store->fd, .start = o->start, .size = size };
		image = (struct source){ .fd = o->fd, .size = o->size };
	}
	/* The file's pages are charged to the server, which may be in a small cgroup. */
	while (!err && *pos < size && now() < end && dirty < budget_total() / 64) {
		const struct source *next;
		uint64_t len;

		find_data(&store, *pos);
		find_data(&image, *pos);
		next = store.data < image.data ? &store : &image;
		*pos = MIN(MAX(*pos, next->data), size);
		len = MIN(MIN(next->hole, size) - *pos, BUFFER_SIZE);
		err = overlay_pread(o, buf, *pos, len);
		if (!err)
			err = write_data(fd, buf, *pos, len);
		*pos += len;
		dirty += (int64_t)len;
	}
	free(buf);
	return err ? err : start_writeback(fd);
}
