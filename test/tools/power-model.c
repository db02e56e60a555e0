// SPDX-License-Identifier: MIT
/*
 * power-model DEVICE SEED ROUNDS exact|keep OFF-COMMAND ON-COMMAND
 *
 * Threads on different queues change and flush a disk until OFF-COMMAND cuts its power. After
 * ON-COMMAND, each sector must hold something that a real disk could. With "exact", no change may
 * survive that neither FUA nor a flush could have covered.
 */
#include "tool.h"

#define THREADS 4
#define SECTORS 512 /* for each thread */
#define MAX_OPS 4096
#define WORDS	(512 / 8)

struct op {
	uint64_t started, ended; /* on the clock below; ended is 0 if it failed */
	uint64_t stamp;		 /* in each word that it wrote; 0 for zeroes */
	unsigned first, count;
	bool fua;
};

static struct worker {
	pthread_t thread;
	uint64_t seed;
	unsigned index, nr_ops;
	struct op ops[MAX_OPS];
	uint64_t before[SECTORS];
	uint64_t data[SECTORS * WORDS] __attribute__((aligned(4096)));
	uint64_t flush_started; /* its last one that completed */
	uint64_t flush_ended;
} workers[THREADS];

static int fd;
static uint64_t clock_now;

static uint64_t tick(void)
{
	return __atomic_add_fetch(&clock_now, 1, __ATOMIC_SEQ_CST);
}

static bool flush(struct worker *w)
{
	uint64_t started = tick();

	if (fdatasync(fd))
		return false;
	w->flush_started = started;
	w->flush_ended = tick();
	return true;
}

static bool change(struct worker *w, struct io_uring *ring)
{
	static const int kinds[] = { WRITE, WRITE, WRITE, WRITE, WRITE_FUA, DISCARD, ZERO_UNMAP };
	int kind = kinds[draw(&w->seed, ARRAY_SIZE(kinds))];
	struct op *op = &w->ops[w->nr_ops++];

	*op = (struct op){ .count = 1 + draw(&w->seed, 40), .fua = kind == WRITE_FUA };
	op->first = draw(&w->seed, SECTORS - op->count + 1);
	op->started = tick();
	op->stamp = kind <= WRITE_FUA ? op->started : 0;
	for (size_t i = 0; i < op->count * WORDS; i++)
		w->data[i] = op->stamp;
	if (apply(ring, fd, kind, w->data, (w->index * SECTORS + op->first) * 512ULL,
		  op->count * 512ULL))
		op->ended = tick();
	return op->ended;
}

static void *work(void *arg)
{
	struct worker *w = arg;
	struct io_uring ring;

	move_to_cpu(w->index);
	if (io_uring_queue_init(1, &ring, 0))
		errx(1, "no ring");
	w->nr_ops = 0;
	while (w->nr_ops < MAX_OPS && (draw(&w->seed, 60) ? change(w, &ring) : flush(w)))
		;
	io_uring_queue_exit(&ring);
	return NULL;
}

/* Returns whether the sector's last change was lost. */
static bool check_sector(const struct worker *w, unsigned sector, uint64_t found, bool exact)
{
	uint64_t flush_started = 0, flush_ended = 0;
	bool lost = false;

	for (int i = 0; i < THREADS; i++) {
		flush_started = MAX(flush_started, workers[i].flush_started);
		flush_ended = MAX(flush_ended, workers[i].flush_ended);
	}
	for (const struct op *op = w->ops + w->nr_ops; op-- > w->ops;) {
		if (sector < op->first || sector >= op->first + op->count)
			continue;
		if (found == op->stamp && (!exact || op->fua || op->started < flush_ended))
			return lost;
		if (op->ended && (op->fua || op->ended < flush_started))
			errx(1,
			     "thread %u, sector %u: holds %" PRIu64 ", but %" PRIu64 " was durable",
			     w->index, sector, found, op->stamp);
		lost = true;
	}
	if (found != w->before[sector])
		errx(1, "thread %u, sector %u: holds %" PRIu64 ", which should have been lost",
		     w->index, sector, found);
	return lost;
}

static unsigned check(struct worker *w, bool exact)
{
	unsigned lost = 0;

	if (pread(fd, w->data, sizeof(w->data), w->index * sizeof(w->data)) != sizeof(w->data))
		err(1, "read");
	for (unsigned sector = 0; sector < SECTORS; sector++) {
		const uint64_t *words = w->data + sector * WORDS;

		if (memcmp(words, words + 1, 512 - 8))
			errx(1, "thread %u, sector %u: torn", w->index, sector);
		lost += check_sector(w, sector, words[0], exact);
		w->before[sector] = words[0];
	}
	return lost;
}

int main(int argc, char **argv)
{
	unsigned lost = 0;

	if (argc != 7)
		errx(2, "usage: power-model DEVICE SEED ROUNDS exact|keep OFF-COMMAND ON-COMMAND");
	fd = open(argv[1], O_RDWR | O_DIRECT | O_CLOEXEC);
	if (fd < 0)
		err(1, "%s", argv[1]);
	for (int i = 0; i < THREADS; i++) {
		workers[i].index = i;
		workers[i].seed = strtoull(argv[2], NULL, 10) * THREADS + i;
	}
	for (long round = strtol(argv[3], NULL, 10); round > 0; round--) {
		for (int i = 0; i < THREADS; i++)
			pthread_create(&workers[i].thread, NULL, work, &workers[i]);
		if (system(argv[5]))
			errx(1, "failed: %s", argv[5]);
		for (int i = 0; i < THREADS; i++)
			pthread_join(workers[i].thread, NULL);
		if (system(argv[6]))
			errx(1, "failed: %s", argv[6]);
		for (int i = 0; i < THREADS; i++)
			lost += check(&workers[i], !strcmp(argv[4], "exact"));
	}
	if (!lost)
		errx(1, "no cut lost anything, so nothing was tested");
	return 0;
}
