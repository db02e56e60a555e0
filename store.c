// SPDX-License-Identifier: MIT
/*
 * A memory file, mapped, so that the driver can copy straight between it and a request. It is
 * a mem disk's store, or a loop's file on tmpfs.
 *
 * Any touch of a hole through the mapping allocates it, and a failure to do so cannot be told
 * to the driver. So a bitmap records the pages that exist: reads go around the others, and
 * writes allocate them beforehand.
 *
 * Unlike a file system on a disk, tmpfs is safe to write through a pinned page: it has no
 * page_mkwrite() and no write-back but swap, which passes over a pinned page.
 *
 * Whatever the machine's settings, a fault must cost one small page. So the mapping refuses huge
 * pages, except over those parts where we have paid for one.
 */
#include <pthread.h>

#include "budget.h"
#include "pages.h"
#include "parse.h"
#include "store.h"

#define ALLOCATION_STEP (256 * KIB) /* the most to ask the budget for without a margin */
#define HUGE_MARGIN	16 /* huge pages, since several servers may be granted one at once */

#define DEFAULT_MAX_MAP_COUNT 65530

static unsigned page_shift;
static uint64_t huge_size;
static int64_t max_advice_count;

static uint64_t present_at(const struct store *store, const struct pages *at)
{
	return LOAD_ACQUIRE(store->present[at->word]) & at->mask;
}

static bool is_present(struct store *store, uint64_t pos, uint64_t len)
{
	for_each_word(at, pos, len)
		if (present_at(store, &at) != at.mask)
			return false;
	return true;
}

bool store_is_hole(struct store *store, uint64_t pos, uint64_t len)
{
	for_each_word(at, pos, len)
		if (present_at(store, &at))
			return false;
	return true;
}

static uint64_t bytes_missing(struct store *store, uint64_t pos, uint64_t len)
{
	uint64_t pages = 0;

	for_each_word(at, pos, len)
		pages += __builtin_popcountll(present_at(store, &at) ^ at.mask);
	return pages << page_shift;
}

/* Of the whole pages that a range touches. */
uint64_t store_bytes_present(struct store *store, uint64_t pos, uint64_t len)
{
	uint64_t pages = ((pos + len - 1) >> page_shift) + 1 - (pos >> page_shift);

	return (pages << page_shift) - bytes_missing(store, pos, len);
}

/*
 * Also called after each write's copy. A discard clears its bits before it frees its pages, so
 * however the two interleave, a page with data in it never ends up marked as a hole.
 */
void store_written(struct store *store, uint64_t pos, uint64_t len)
{
	for_each_word(at, pos, len)
		if (present_at(store, &at) != at.mask)
			__atomic_fetch_or(&store->present[at.word], at.mask, __ATOMIC_RELEASE);
}

static void clear_bits(struct store *store, uint64_t pos, uint64_t len)
{
	for_each_word(at, pos, len)
		if (present_at(store, &at))
			__atomic_fetch_and(&store->present[at.word], ~at.mask, __ATOMIC_SEQ_CST);
}

/*
 * For the huge pages' worth of the mapping that a range touches. Each call may split the mapping
 * twice, and a process at vm.max_map_count can map nothing more. So after too many calls, the parts
 * are merged again. The huge pages that are mapped stay so.
 */
static int allow_huge_pages(struct store *store, uint64_t pos, uint64_t len, bool allow)
{
	static int64_t advice_count;
	uint64_t first = pos & -huge_size,
		 end = MIN((pos + len + huge_size - 1) & -huge_size, store->size);

	if (__atomic_add_fetch(&advice_count, 1, __ATOMIC_RELAXED) % max_advice_count == 0)
		madvise(store->base, store->size, MADV_NOHUGEPAGE);
	return madvise(store->base + first, end - first, allow ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

static int64_t get_max_map_count(void)
{
	int64_t count = DEFAULT_MAX_MAP_COUNT;
	char text[24];

	read_text(text, sizeof(text), "/proc/sys/vm/max_map_count");
	parse_number(text, &count);
	return count;
}

static int64_t count_blocks(struct store *store)
{
	struct stat st;

	return fstat(store->fd, &st) ? 0 : st.st_blocks;
}

static void raise_known_blocks(struct store *store, int64_t blocks)
{
	if (blocks > LOAD_ACQUIRE(store->known_blocks))
		STORE_RELEASE(store->known_blocks, blocks);
}

int store_zero(struct store *store, uint64_t pos, uint64_t len)
{
	uint64_t page = 1ULL << page_shift, first = (pos + page - 1) & -page;
	uint64_t end = (pos + len) & -page;
	int err = 0;

	if (first < end && !store_is_hole(store, first, end - first)) {
		allow_huge_pages(store, first, end - first, false);
		clear_bits(store, first, end - first);
	}
	if (!store->exclusive)
		pthread_mutex_lock(&store->lock);
	/* This frees whole pages, and zeroes the parts of others. */
	if (fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)pos,
		      (off_t)len))
		err = -errno;
	if (!store->exclusive) {
		STORE_RELEASE(store->known_blocks, count_blocks(store));
		pthread_mutex_unlock(&store->lock);
	}
	return err;
}

/* Allocates a range whatever the budget says, for a caller that will free as much at once. */
int store_overdraw(struct store *store, uint64_t pos, uint64_t len)
{
	uint64_t first = pos & -(1ULL << page_shift);

	if (madvise(store->base + first, pos + len - first, MADV_POPULATE_WRITE))
		return -ENOSPC;
	store_written(store, pos, len);
	return 0;
}

static int allocate(struct store *store, uint64_t pos, uint64_t len)
{
	int err = 0;

	for (uint64_t end = pos + len; pos < end && !err; pos += len) {
		int64_t missing;

		len = MIN(end - pos, ALLOCATION_STEP);
		missing = (int64_t)bytes_missing(store, pos, len);
		if (missing)
			err = budget_take(missing + (1 << page_shift) /* of page table */, 0) ?
				      store_overdraw(store, pos, len) :
				      -ENOSPC;
	}
	if (!store->exclusive)
		raise_known_blocks(store, count_blocks(store));
	return err;
}

/*
 * A huge page is several times cheaper to fill than small ones, and spares the TLB, but it may
 * be mostly waste. So it takes a long run of sequential writes to earn one. If the store is ours
 * and fits in memory with ease, then a short run will do, or an eighth of its small pages.
 */
static bool deserves_huge_page(struct store *store, uint64_t extent, uint64_t pos, uint64_t len,
			       uint64_t run)
{
	uint64_t enough = huge_size / 8,
		 before = huge_size - bytes_missing(store, extent, huge_size);

	if (before >= enough) /* it has had its chance */
		return false;
	if (!store->exclusive || store->size > (uint64_t)budget_total() / 2)
		return run >= 8 * huge_size;
	return run >= enough || before + bytes_missing(store, pos, len) >= enough;
}

static void try_huge_pages(struct store *store, uint64_t pos, uint64_t len, uint64_t run)
{
	for (uint64_t end = pos + len; pos < end; pos += len) {
		uint64_t extent = pos & -huge_size;

		len = MIN(end, extent + huge_size) - pos;
		/* The kernel builds one only around a page that exists. */
		if (extent + huge_size > store->size ||
		    !deserves_huge_page(store, extent, pos, len, run) || allocate(store, pos, 1) ||
		    !budget_take((int64_t)huge_size, HUGE_MARGIN * (int64_t)huge_size))
			continue;
		if (allow_huge_pages(store, extent, huge_size, true) ||
		    madvise(store->base + extent, huge_size, MADV_COLLAPSE))
			allow_huge_pages(store, extent, huge_size, false);
		else
			store_written(store, extent, huge_size);
	}
}

int store_reserve(struct store *store, uint64_t pos, uint64_t len)
{
	return is_present(store, pos, len) ? 0 : allocate(store, pos, len);
}

/* As store_reserve(), for a user's write, which may earn huge pages. To repeat it is harmless. */
int store_prepare_write(struct store *store, uint64_t pos, uint64_t len)
{
	static __thread uint64_t run, run_end; /* of sequential writes */

	if (pos + len != run_end)
		run = (pos == run_end ? run : 0) + len;
	run_end = pos + len;
	if (is_present(store, pos, len))
		return 0;
	try_huge_pages(store, pos, len, run);
	return allocate(store, pos, len);
}

int store_write(struct store *store, struct request *req, uint64_t pos)
{
	int err = store_prepare_write(store, pos, req->len);

	req->addr = store->base + pos;
	return err ? err : REQ_MEMORY;
}

int store_read(struct store *store, struct request *req, uint64_t pos)
{
	if (is_present(store, pos, req->len))
		req->addr = store->base + pos;
	else if (store->exclusive && store_is_hole(store, pos, req->len))
		req->addr = zeroes;
	else
		return REQ_FILE;
	return REQ_MEMORY;
}

/* With populate, also maps the pages, which in a locked mapping locks them. */
static int find_pages(struct store *store, bool populate)
{
	for (off_t data, hole = 0; (uint64_t)hole < store->size;) {
		uint64_t first, end;

		data = lseek(store->fd, hole, SEEK_DATA);
		if (data < 0 || (uint64_t)data >= store->size)
			return data >= 0 || errno == ENXIO ? 0 : -errno;
		hole = lseek(store->fd, data, SEEK_HOLE);
		if (hole <= data)
			return -EIO;
		hole = (off_t)MIN((uint64_t)hole, store->size);
		store_written(store, data, hole - data);

		first = (data + huge_size - 1) & -huge_size;
		end = hole & -huge_size;
		if (first < end)
			allow_huge_pages(store, first, end - first, true);
		if (populate)
			madvise(store->base + data, hole - data, MADV_POPULATE_READ);
	}
	return 0;
}

/*
 * For a file that others may change: forgets the pages that they have freed, which the driver
 * could fail to fault in again.
 */
void store_watch(struct store *store)
{
	int64_t blocks = count_blocks(store);

	if (blocks >= LOAD_ACQUIRE(store->known_blocks)) {
		raise_known_blocks(store, blocks);
		return;
	}
	pthread_mutex_lock(&store->lock);
	blocks = count_blocks(store);
	if (blocks < LOAD_ACQUIRE(store->known_blocks)) {
		allow_huge_pages(store, 0, store->size, false);
		clear_bits(store, 0, store->size);
		find_pages(store, false);
		STORE_RELEASE(store->known_blocks, blocks);
	}
	pthread_mutex_unlock(&store->lock);
}

static size_t bitmap_size(uint64_t size)
{
	return ((size >> page_shift) / WORD_BITS + 1) * sizeof(uint64_t);
}

static void unmap(const struct store *old)
{
	if (old->area)
		munmap(old->area, old->size + huge_size);
	if (old->present)
		munmap(old->present, bitmap_size(old->size));
}

/* Maps the first size bytes of store->fd, or more of it than before. No request may be under way. */
int store_map(struct store *store, uint64_t size)
{
	struct store old = *store;
	char *area;
	int err;

	if (size <= store->size)
		return 0;
	if (size > STORE_MAX_SIZE)
		return -EFBIG;
	page_shift = __builtin_ctz(getpagesize());
	huge_size = 1ULL << (2 * page_shift - 3);
	max_advice_count = get_max_map_count() / 4 + 1;
	store->size = size;
	store->present = map_anonymous(bitmap_size(size), PROT_READ | PROT_WRITE);
	area = store->present ? map_anonymous(size + huge_size, PROT_NONE) : NULL;
	store->area = area;
	store->base = area ? area + -(uintptr_t)area % huge_size : NULL;
	if (!area || mmap(store->base, size, PROT_READ | (store->read_only ? 0 : PROT_WRITE),
			  MAP_SHARED | MAP_FIXED, store->fd, 0) == MAP_FAILED) {
		err = -errno;
	} else {
		madvise(store->base, size, MADV_DONTDUMP);
		allow_huge_pages(store, 0, size, false);
		/* Swap may be on this very disk, and then a page that went out could not come back. */
		mlock2(store->present, bitmap_size(size), MLOCK_ONFAULT);
		if (store->exclusive)
			mlock2(store->base, size, MLOCK_ONFAULT);
		store->known_blocks = count_blocks(store);
		err = find_pages(store, store->exclusive && !store->locked);
	}
	unmap(err ? store : &old);
	if (err)
		*store = old;
	return err;
}

/* Frees all from pos on, at the cost of what was there. No request may be under way. */
int store_clear(struct store *store, uint64_t pos)
{
	if (fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)pos,
		      (off_t)(store->size - pos)) ||
	    madvise(store->present, bitmap_size(store->size), MADV_DONTNEED_LOCKED))
		return -errno;
	allow_huge_pages(store, pos, store->size - pos, false);
	return find_pages(store, false);
}
