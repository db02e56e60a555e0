// SPDX-License-Identifier: MIT
/*
 * Serving reads of a file on a disk straight from its page cache, with one copy.
 *
 * The driver can copy from a mapping of the file. But a fault there stalls the whole queue, so a
 * request gets an address only if its pages are thought to be cached. We keep hints of that, and
 * ask the kernel again when they grow old. A wrong hint costs time, never data: the fault reads
 * the page in, or else the request fails or comes back.
 *
 * The mapping is read-only. The driver of Linux 6.12 pins a destination page, and dirties it after
 * the copy. If write-back has cleaned the page in between, the file system is not told, and btrfs
 * loses the write.
 */
#include <linux/magic.h>

#include "budget.h"
#include "filemap.h"
#include "pages.h"
#include "proc.h"

#define CHUNK_PAGES    WORD_BITS /* in one hint */
#define NR_HINTS       16384
#define HINT_LIFE      (500 * MSEC)
#define PROBE_INTERVAL (250 * MSEC)
#define STREAM_READ    (64 * KIB) /* the least that counts as part of a stream */
#define STREAM_GAP     (2 * MIB)  /* that a stream may skip, since queues overtake each other */
#define TABLE_CHECK    1024	  /* new hints between looks at the size of our page tables */
#define TABLE_SHARE    64	  /* of all memory, that those may take */

/* Each thread has its own. */
struct hint {
	uint64_t chunk;
	int64_t expiry;
	uint64_t cached; /* a bit for each page */
};

static unsigned page_shift;

/* On others, a mapping may be slow, incoherent or refused, and a write may wait for a server. */
static bool is_local(int fd)
{
	static const unsigned types[] = { EXT4_SUPER_MAGIC,	 XFS_SUPER_MAGIC,
					  BTRFS_SUPER_MAGIC,	 F2FS_SUPER_MAGIC,
					  OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC,
					  EROFS_SUPER_MAGIC_V1,	 TMPFS_MAGIC };
	unsigned type = get_file_system_type(fd);

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (type == types[i])
			return true;
	return false;
}

static char *map_at(const struct filemap *map, char *addr)
{
	char *base =
		mmap(addr, map->size, PROT_READ, MAP_SHARED | (addr ? MAP_FIXED : 0), map->fd, 0);

	if (base == MAP_FAILED)
		return NULL;
	madvise(base, map->size, MADV_DONTDUMP);
	madvise(base, map->size, MADV_DONTFORK);
	return base;
}

/* Maps the first size bytes of a regular file, if it can. No request may be under way. */
void filemap_open(struct filemap *map, int fd, uint64_t size)
{
	bool writable = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
	struct stat st;

	page_shift = __builtin_ctz(getpagesize());
	if (map->base)
		munmap(map->base, map->size);
	*map = (struct filemap){ .fd = fd, .size = size };
	/* To anyone else, mincore() says that every page is there. */
	if (is_local(fd) && !fstat(fd, &st) && (writable || !geteuid() || st.st_uid == geteuid()))
		map->base = map_at(map, NULL);
}

/* The kernel takes back pages, but not the tables that mapped them. A new mapping drops those. */
static void limit_page_tables(const struct filemap *map)
{
	if (proc_get_status_field(proc_self(), "\nVmPTE:", 10) * KIB >
		    budget_total() / TABLE_SHARE &&
	    !map_at(map, map->base))
		_exit(fail("cannot map the file again: %s", strerror(errno)));
}

static void refresh(const struct filemap *map, struct hint *hint, int64_t time)
{
	uint64_t pos = hint->chunk * CHUNK_PAGES << page_shift;
	unsigned char pages[CHUNK_PAGES] = { 0 };

	mincore(map->base + pos, MIN(map->size - pos, (uint64_t)CHUNK_PAGES << page_shift), pages);
	hint->cached = 0;
	for (int i = 0; i < CHUNK_PAGES; i++)
		hint->cached |= (uint64_t)(pages[i] & 1) << i;
	hint->expiry = time + HINT_LIFE;
}

static struct hint *hint_for(const struct filemap *map, uint64_t chunk)
{
	static __thread struct hint *hints;
	static __thread unsigned new_hints;
	struct hint *hint;

	if (!hints) {
		hints = xcalloc(NR_HINTS, sizeof(*hints));
		mlock2(hints, NR_HINTS * sizeof(*hints),
		       MLOCK_ONFAULT); /* swap may be on our disk */
	}
	hint = &hints[chunk % NR_HINTS];
	if (hint->chunk != chunk || !hint->expiry) {
		*hint = (struct hint){ .chunk = chunk, .expiry = 1 };
		if (++new_hints % TABLE_CHECK == 0)
			limit_page_tables(map);
	}
	return hint;
}

/* A hint that says no is checked with the kernel, however new it is. */
static bool is_cached(const struct filemap *map, uint64_t pos, uint32_t len)
{
	int64_t time = now_coarse();

	for_each_word(at, pos, len) {
		struct hint *hint = hint_for(map, at.word);

		if (~hint->cached & at.mask || hint->expiry < time)
			refresh(map, hint, time);
		if (~hint->cached & at.mask)
			return false;
	}
	return true;
}

/*
 * A file system that has shut down fails read(), but its cached pages stay mapped. So read one
 * byte at pos, which is cached, in each PROBE_INTERVAL.
 */
static bool is_readable(const struct filemap *map, uint64_t pos)
{
	static int64_t next_probe_time;
	int64_t time = now_coarse();

	if (time < LOAD_ACQUIRE(next_probe_time))
		return true;
	if (pread(map->fd, &(char){ 0 }, 1, (off_t)pos) != 1)
		return false;
	STORE_RELEASE(next_probe_time, time + PROBE_INTERVAL);
	return true;
}

/* These return a target's verdict for a request at this position in the file. */

/*
 * Once a stream has missed, what it finds in the cache was only just read ahead. To map those
 * pages for one use, and have the kernel unmap them to reclaim them, costs more than a copy.
 */
int filemap_read(const struct filemap *map, struct request *req, uint64_t pos)
{
	static uint64_t cold_end = INT64_MAX; /* how far that stream has come */
	bool large = req->len >= STREAM_READ;

	if (!map->base || req->bulk)
		return REQ_FILE;
	if ((large && pos - LOAD_ACQUIRE(cold_end) < STREAM_GAP) ||
	    !is_cached(map, pos, req->len)) {
		if (large)
			STORE_RELEASE(cold_end, pos + req->len);
		return REQ_FILE;
	}
	if (!is_readable(map, pos))
		return REQ_FILE;
	req->addr = map->base + pos;
	return REQ_MEMORY;
}

int filemap_write(const struct filemap *map, struct request *req, uint64_t pos)
{
	/* To write part of a page, the kernel must have read the rest. */
	req->quick =
		map->base && !req->durable &&
		(!((pos | req->len) & ((1U << page_shift) - 1)) || is_cached(map, pos, req->len));
	return REQ_FILE;
}
