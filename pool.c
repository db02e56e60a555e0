// SPDX-License-Identifier: MIT
/*
 * A queue thread's buffers. They are locked in memory, and a server may be what a small cgroup
 * needs to clean its pages. So they come from a pool of a fixed size, and not one for each tag.
 *
 * A buffer is a power of two of pages, aligned to its size. The lowest free one is used, so only
 * as much of the pool gets touched as is in flight at once. To touch more takes memory, which
 * the kernel may be waiting for us to free. So while memory is short, it stays within its small
 * part, and requests wait their turn.
 */
#include "pool.h"
#include "budget.h"
#include "pages.h"
#include "util.h"

#define SMALL_PART (2 * MIB) /* has small pages; the rest has huge ones, which are quick to pin */
#define LARGE_SIZE (128 * KIB)

static size_t pages_for(const struct pool *pool, size_t len)
{
	size_t pages = ((len - 1) >> pool->page_shift) + 1;

	return pages == 1 ? 1 : 2UL << (WORD_BITS - 1 - __builtin_clzl(pages - 1));
}

/* The pool holds size bytes, or if that is more, count buffers of len bytes. */
int pool_init(struct pool *pool, size_t size, size_t count, size_t len)
{
	pool->page_shift = __builtin_ctz(getpagesize());
	size = MAX(size, count * pages_for(pool, len) << pool->page_shift);
	pool->words = ((size - 1) >> pool->page_shift) / WORD_BITS + 1;
	size = pool->words * WORD_BITS << pool->page_shift;
	pool->used = xcalloc(pool->words, sizeof(*pool->used));
	pool->base = map_anonymous(size + SMALL_PART, PROT_READ | PROT_WRITE);
	if (!pool->base)
		return -errno;
	madvise(pool->base, size + SMALL_PART, MADV_DONTFORK);
	pool->base += -(uintptr_t)pool->base % SMALL_PART;
	if (size > SMALL_PART && count == 1) {
		madvise(pool->base + SMALL_PART, size - SMALL_PART, MADV_HUGEPAGE);
		pool->first_large = (SMALL_PART >> pool->page_shift) / WORD_BITS;
	}
	pool->touched[0] = count == 1 ? 0 : SIZE_MAX;
	pool->touched[1] = pool->first_large * WORD_BITS;
	return 0;
}

/* Where in a word a buffer of fewer pages than it has bits can start, as a mask. */
static uint64_t starts_in(uint64_t used, size_t pages)
{
	for (size_t shift = 1; shift < pages; shift *= 2)
		used |= used >> shift;
	return ~used & UINT64_MAX / ((1ULL << pages) - 1);
}

static void flip(struct pool *pool, size_t first, size_t pages)
{
	uint64_t mask = pages < WORD_BITS ? ((1ULL << pages) - 1) << first % WORD_BITS : UINT64_MAX;

	for (size_t page = first; page < first + pages; page += WORD_BITS)
		pool->used[page / WORD_BITS] ^= mask;
}

/* The first page of a free buffer, from this word on, or -1. */
static ssize_t find(const struct pool *pool, size_t word, size_t pages)
{
	size_t span = pages / WORD_BITS, free = 0;

	for (; word < pool->words; word++) {
		uint64_t starts = span ? 0 : starts_in(pool->used[word], pages);

		if (starts)
			return (ssize_t)(word * WORD_BITS + __builtin_ctzll(starts));
		free = pool->used[word] ? 0 : free + 1;
		if (span && free >= span && (word + 1) % span == 0)
			return (ssize_t)((word + 1 - span) * WORD_BITS);
	}
	return -1;
}

/* A lone buffer is never refused, since no other would come back. */
static bool may_touch(struct pool *pool, ssize_t first, size_t pages)
{
	bool large = pool->first_large && (size_t)first >= pool->first_large * WORD_BITS;
	size_t *touched = &pool->touched[large], end = first + pages;

	if (first < 0 || (end > *touched && pool->lent &&
			  !budget_take_buffer((int64_t)(end - *touched) << pool->page_shift,
					      end << pool->page_shift <= SMALL_PART)))
		return false;
	*touched = MAX(*touched, end);
	return true;
}

/* NULL if there is no room now. */
char *pool_take(struct pool *pool, size_t len)
{
	size_t pages = pages_for(pool, len);
	ssize_t first = len >= LARGE_SIZE ? find(pool, pool->first_large, pages) : -1;

	if (!may_touch(pool, first, pages)) {
		first = find(pool, 0, pages);
		if (!may_touch(pool, first, pages))
			return NULL;
	}
	pool->lent++;
	flip(pool, first, pages);
	return pool->base + (first << pool->page_shift);
}

void pool_give(struct pool *pool, const char *buffer, size_t len)
{
	pool->lent--;
	flip(pool, (buffer - pool->base) >> pool->page_shift, pages_for(pool, len));
}

int pool_populate(struct pool *pool)
{
	pool->touched[0] = pool->touched[1] = SIZE_MAX;
	return madvise(pool->base, pool->words * WORD_BITS << pool->page_shift,
		       MADV_POPULATE_WRITE) ?
		       -errno :
		       0;
}
