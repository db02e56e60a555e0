// SPDX-License-Identifier: MIT
/* Where on its disk a file's bytes lie. */
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>

#include "extents.h"
#include "log.h"
#include "parse.h"
#include "sysfs.h"
#include "util.h"

#define BATCH	  256
#define NOT_PLAIN (FIEMAP_EXTENT_UNKNOWN | FIEMAP_EXTENT_ENCODED | FIEMAP_EXTENT_NOT_ALIGNED)

struct file_map {
	uint64_t start; /* of the file system, on the disk */
	uint64_t size;	/* of the file */
	uint64_t reachable_bytes, unwritten_bytes, shared_bytes;
};

/* A read of an unwritten extent never reaches the disk, and a write to a shared one goes elsewhere. */
static void add_extent(const struct extent_query *query, const struct fiemap_extent *extent,
		       struct file_map *map, struct ranges *ranges)
{
	bool is_unwritten = extent->fe_flags & FIEMAP_EXTENT_UNWRITTEN;
	bool is_shared = extent->fe_flags & FIEMAP_EXTENT_SHARED;
	uint64_t start = map->start + extent->fe_physical, len = extent->fe_length;

	if (!is_unwritten && extent->fe_logical < map->size)
		len = MIN(len, map->size - extent->fe_logical);
	map->unwritten_bytes += is_unwritten ? len : 0;
	map->shared_bytes += is_shared ? len : 0;
	if ((query->for_reads && !is_unwritten) || (query->for_writes && !is_shared))
		map->reachable_bytes += len;
	ranges_add(ranges, start, start + len);
}

/* Returns what went wrong, or NULL. */
static const char *map_file(const struct extent_query *query, int fd, struct file_map *map,
			    struct ranges *ranges)
{
	struct fiemap *batch = xcalloc(1, sizeof(*batch) + BATCH * sizeof(*batch->fm_extents));
	const char *problem = NULL;
	bool is_last = false;

	for (uint64_t pos = 0; !is_last && !problem;) {
		*batch = (struct fiemap){ .fm_start = pos,
					  .fm_length = FIEMAP_MAX_OFFSET - pos,
					  .fm_flags = FIEMAP_FLAG_SYNC,
					  .fm_extent_count = BATCH };
		if (ioctl(fd, (int)FS_IOC_FIEMAP, batch))
			problem = strerror(errno);
		is_last = batch->fm_mapped_extents < BATCH;
		for (unsigned i = 0; i < batch->fm_mapped_extents && !problem; i++) {
			const struct fiemap_extent *extent = &batch->fm_extents[i];

			pos = extent->fe_logical + extent->fe_length;
			/* XFS reserves blocks past the end, and has not chosen them yet. */
			if (extent->fe_flags & FIEMAP_EXTENT_DELALLOC &&
			    extent->fe_logical >= map->size)
				continue;
			if (extent->fe_flags & NOT_PLAIN)
				problem = "they are compressed, or kept inside its inode";
			else
				add_extent(query, extent, map, ranges);
			if (ranges->count > query->limit)
				problem = "it is in too many pieces";
		}
	}
	free(batch);
	return problem || ranges->count ? problem : "it has none";
}

/* Refuses a rule that no request for the file could match, or says which would not. */
static int check_reach(const struct extent_query *query, int fd, const struct file_map *map)
{
	bool moves_writes = get_file_system_type(fd) == F2FS_SUPER_MAGIC;

	if (!map->reachable_bytes && query->for_writes)
		return fail("%s: its blocks are shared, so its writes go to new ones", query->file);
	if (!map->reachable_bytes && query->for_reads)
		return fail("%s: its blocks are only preallocated, so no read reaches the disk; "
			    "write the file first",
			    query->file);
	if (query->for_reads && map->unwritten_bytes)
		notice("%s: %" PRIu64
		       " bytes are only preallocated, so their reads do not reach the disk",
		       query->file, map->unwritten_bytes);
	if (query->for_writes)
		notice("%s: the rule covers only the blocks that it has now, and not writes that append%s",
		       query->file,
		       moves_writes || map->shared_bytes ? ", fill a hole or are copied on write" :
							   " or fill a hole");
	return 0;
}

/* A read of a cached page would not reach the disk either. */
static void drop_cached_pages(const char *file, int fd, const struct stat *st)
{
	struct kcachestat cache = { .cached = 0 };

	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	syscall(SYS_cachestat, fd, (uint64_t[]){ 0, 0 }, &cache, 0);
	if (cache.cached || S_ISDIR(st->st_mode))
		notice("%s: is %s, so reads of its cached blocks do not reach the disk until it is mounted again",
		       file, cache.cached ? "mapped by a process" : "a directory");
}

/* For a file on the disk or on a partition of it. Returns an exit status. */
int extents_find(const struct extent_query *query, struct ranges *ranges)
{
	int fd = open(query->file, O_RDONLY | O_NONBLOCK | O_CLOEXEC), status;
	struct file_map map = { .start = 0 };
	struct fsxattr attributes;
	char text[DISK_NAME_SIZE];
	const char *problem;
	int64_t start = 0;
	struct stat st;

	if (fd < 0 || fstat(fd, &st))
		return fail("%s: cannot open: %s", query->file, strerror(errno));
	if (!major(st.st_dev)) {
		problem =
			"it is not on that disk, or its file system does not say, as btrfs does not";
	} else if (!sysfs_disk_of(st.st_dev, text) || strcmp(text, query->disk)) {
		problem = "its file system is not directly on that disk";
	} else if (!ioctl(fd, (int)FS_IOC_FSGETXATTR, &attributes) &&
		   attributes.fsx_xflags & FS_XFLAG_REALTIME) {
		problem = "they are on the realtime device of its file system";
	} else {
		read_text(text, sizeof(text), "/sys/dev/block/%u:%u/start", major(st.st_dev),
			  minor(st.st_dev));
		parse_number(text, &start);
		map = (struct file_map){ .start = start << SECTOR_SHIFT, .size = st.st_size };
		problem = map_file(query, fd, &map, ranges);
	}
	status = problem ? fail("%s: cannot find its blocks on /dev/%s: %s", query->file,
				query->disk, problem) :
			   check_reach(query, fd, &map);
	if (!status && query->for_reads)
		drop_cached_pages(query->file, fd, &st);
	close(fd);
	return status;
}
