// SPDX-License-Identifier: MIT
/*
 * model DEVICE IMAGE SEED OPS
 *
 * Applies random reads, writes, discards and write-zeroes to a disk and to IMAGE, a plain file of
 * what the disk should hold, and compares them. Each thread has its own part of the disk.
 */
#include "tool.h"

#define THREADS 2
#define MAX_LEN (MIB + 64 * KIB)

static int fd, block;
static char *image, *noise;
static uint64_t size, first_seed, ops;

static void read_disk(char *buf, uint64_t pos, uint64_t len)
{
	if (pread(fd, buf, len, pos) != (ssize_t)len)
		err(1, "read of %" PRIu64 " at %" PRIu64, len, pos);
}

static void check(char *buf, uint64_t pos, uint64_t len)
{
	read_disk(buf, pos, len);
	for (uint64_t at = 0; at < len; at += 8)
		if (*(uint64_t *)(buf + at) != *(uint64_t *)(image + pos + at))
			errx(1, "seed %" PRIu64 ": wrong data at %" PRIu64, first_seed, pos + at);
}

static void one_op(struct io_uring *ring, uint64_t *seed, char *buf, uint64_t start, uint64_t span)
{
	unsigned shift = draw(seed, 12);
	uint64_t len = block * (1 + draw(seed, 1 + ((MAX_LEN / block - 1) >> shift)));
	uint64_t pos = start + block * draw(seed, (span - len) / block + 1);
	const char *data = noise + block * draw(seed, MAX_LEN / block);
	static const int kinds[] = {
		WRITE, WRITE, WRITE, WRITE_FUA, DISCARD, ZERO_KEEP, ZERO_UNMAP
	};
	uint64_t pick = draw(seed, ARRAY_SIZE(kinds) + 4);

	if (pick >= ARRAY_SIZE(kinds)) {
		check(buf, pos, len);
		return;
	}
	if (!apply(ring, fd, kinds[pick], data, pos, len) || (!draw(seed, 32) && fsync(fd)))
		err(1, "change %d of %" PRIu64 " at %" PRIu64, kinds[pick], len, pos);
	if (kinds[pick] <= WRITE_FUA)
		memcpy(image + pos, data, len);
	else
		memset(image + pos, 0, len);
}

static void *work(void *arg)
{
	uint64_t index = *(uint64_t *)arg, seed = first_seed * THREADS + index,
		 span = size / THREADS;
	char *buf = aligned_alloc(4096, MAX_LEN);
	struct io_uring ring;

	if (io_uring_queue_init(1, &ring, 0))
		errx(1, "no ring");
	for (uint64_t op = 0; op < ops / THREADS; op++) {
		if (op % 16 == 0)
			move_to_cpu(draw(&seed, 64));
		one_op(&ring, &seed, buf, index * span, span);
	}
	for (uint64_t at = 0; at < span; at += MIB)
		check(buf, index * span + at, MIN(MIB, span - at));
	free(buf);
	return NULL;
}

int main(int argc, char **argv)
{
	uint64_t indexes[THREADS], seed;
	pthread_t threads[THREADS];
	int image_fd;

	if (argc != 5)
		errx(2, "usage: model DEVICE IMAGE SEED OPS");
	fd = open(argv[1], O_RDWR | O_DIRECT);
	image_fd = open(argv[2], O_RDWR);
	seed = first_seed = strtoull(argv[3], NULL, 10);
	ops = strtoull(argv[4], NULL, 10);
	if (fd < 0 || image_fd < 0 || ioctl(fd, BLKSSZGET, &block))
		err(1, "cannot open");
	size = lseek(image_fd, 0, SEEK_END);
	image = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, image_fd, 0);
	noise = aligned_alloc(4096, 2 * MAX_LEN);
	if (image == MAP_FAILED || size < THREADS * MAX_LEN)
		errx(1, "%s: too small", argv[2]);
	for (size_t i = 0; i < 2 * MAX_LEN / 8; i++)
		((uint64_t *)noise)[i] = draw(&seed, UINT64_MAX) * 0x1000001;

	for (int i = 0; i < THREADS; i++) {
		indexes[i] = i;
		pthread_create(&threads[i], NULL, work, &indexes[i]);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
