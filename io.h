/* SPDX-License-Identifier: MIT */
/* What the files of the data path share: a request under way, and the thread that serves it. */
#ifndef IO_H
#define IO_H

#include "pace.h"
#include "pool.h"
#include "ublk.h"

enum { FILE_CHAR, FILE_BACKING, FILE_IMAGE }; /* the ring's registered files */

/* What a completion on the ring is for. A tag, if there is one, is in the low 16 bits. */
enum {
	EVENT_TAG = 0,
	EVENT_BACKING = 1 << 16,
	EVENT_TAGS = 2 << 16,
	EVENT_BATCH = 3 << 16,
	EVENT_PAUSE = 4 << 16,
	EVENT_TICK = 5 << 16,
	EVENT_TIMER = 6 << 16,
};

enum data_path {
	PATH_GET_DATA, /* the driver copies to and from an address that we name */
	PATH_COPY, /* the same, but always the tag's own buffer; only a recovered disk has this */
	PATH_USER_COPY, /* we ask for the same copy, by reading and writing /dev/ublkcN */
	PATH_ZERO_COPY, /* the request's pages are the ring's registered buffer number `tag` */
};

/* A request's next operation on the backing. */
enum backing_step {
	STEP_NONE,
	STEP_TRANSFER,
	STEP_DISCARD,
	STEP_PUNCH,
	STEP_ZERO_RANGE,
	STEP_FILL,
	STEP_SYNC,
};

struct io {
	struct request req;
	int verdict;	     /* REQ_* or a negative errno */
	enum data_path path; /* the queue's, unless a filter needs the bytes */
	uint16_t tag;
	bool awaits_data;
	enum backing_step step;
	uint32_t done; /* bytes, in this step */
	char *buffer;
	struct io *next;

	uint8_t stage;		  /* the next filter to ask */
	uint8_t passed, watchers; /* a bit for each filter */
	uint64_t notes[MAX_FILTERS];
};

struct io_list {
	struct io *first, *last;
};

static inline void io_list_push(struct io_list *list, struct io *io)
{
	io->next = NULL;
	*(list->first ? &list->last->next : &list->first) = io;
	list->last = io;
}

static inline struct io *io_list_pop(struct io_list *list)
{
	struct io *io = list->first;

	list->first = io->next;
	return io;
}

/* One thread's part of a queue: all its tags, unless --threads deals them out. */
struct queue {
	struct io_uring ring; /* it has a slot for each tag, and a tag needs one at a time */
	const struct dev *dev;
	const struct backing *backing;
	const struct ublksrv_io_desc *descs;
	struct io *ios;
	int char_fd;
	uint16_t id, part;
	enum data_path path;
	bool takes_addresses; /* or else REQ_MEMORY means REQ_FILE */
	bool fears_kills;     /* a COMMIT copies, and no request may fail if we are killed in it */
	bool counts_writes;   /* see status_counts_writes() */
	unsigned fetches;     /* that the driver has not ended */
	uint64_t round;

	char *sink; /* holds a request's data that nobody needs for long */
	char *drain; /* a page before a fault, which cuts short the copy of a write that has failed */
	struct pool pool;
	struct spent {
		char *buffer;
		uint32_t len;
	} * spent;
	unsigned nr_spent;
	struct io_list starved; /* these wait for a buffer */

	unsigned active; /* requests that are past the filters, and not finished */
	int lone;	 /* how many in a row have come while no other was active */
	bool pausing;
	struct io_list paused; /* these wait for the pause to end */
	struct io_list held;   /* by filters */
	int64_t timer;	       /* when the next EVENT_TIMER is due, or 0 */
	struct __kernel_timespec timer_spec;

	/* Inline dispatch lets one request at a time onto the ring. */
	unsigned on_ring;
	struct io_list backlog;
	int64_t workerless_until; /* the ring has failed to start a kernel worker */

	/* Batch I/O */
	struct ublk_elem_header *commits;
	unsigned nr_commits;
	struct io_uring_buf_ring *tag_ring;
	uint16_t *tag_lists;

	struct pace pace;
} __attribute__((aligned(128)));

#endif
