// SPDX-License-Identifier: MIT
/*
 * How much memory a RAM disk may still take. The kernel does not refuse a page; it kills someone.
 * So we look at the machine and at our cgroups, keep a reserve, and refuse in its place.
 *
 * Servers share nothing but what the kernel counts. Between two looks each takes only a small
 * share of what was spare, and only for a moment, so that hundreds cannot overdraw the reserve.
 */
#include <pthread.h>

#include "budget.h"
#include "parse.h"
#include "util.h"

#define RESERVE_MIN	     (16 * MIB)
#define RESERVE_MAX	     (256 * MIB)
#define SMALL_CGROUP	     (512 * MIB)
#define TIGHT_SHARE	     3 /* of memory: with less available, dirty pages could fill the rest */
#define DIRTY_SHARE	     8 /* of memory, for the dirty pages of a disk that is limited */
#define CGROUP_DIRTY_PERCENT "25" /* the same in a cgroup, of its dirty threshold */
#define SHARES		     256
#define CREDIT_TIME	     (50 * MSEC)

struct outlook {
	int64_t spare; /* beyond the reserve */
	int64_t available, total;
	bool tight;
};

/* Where each version of cgroups keeps what we need. */
static const struct hierarchy {
	const char *line; /* in /proc/self/cgroup, before the path */
	const char *root;
	const char *limits[2], *usages[2];
	const char *cached[2], *unclean[2]; /* in memory.stat */
} hierarchies[] = {
	{ ":memory:",
	  "/sys/fs/cgroup/memory",
	  { "limit_in_bytes", "memsw.limit_in_bytes" },
	  { "usage_in_bytes", "memsw.usage_in_bytes" },
	  { "\ntotal_active_file ", "\ntotal_inactive_file " },
	  { "\ntotal_dirty ", "\ntotal_writeback " } },
	/* Past memory.high we would be throttled forever, since a store cannot be reclaimed. */
	{ "0::",
	  "/sys/fs/cgroup",
	  { "max", "high" },
	  { "current", "current" },
	  { "\nactive_file ", "\ninactive_file " },
	  { "\nfile_dirty ", "\nfile_writeback " } },
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct outlook last;
static int64_t machine;		   /* its size */
static int64_t credit, credit_end; /* may be taken without another look, until then */
static const char *guarded;	   /* our disk, until its dirty pages are limited */

static int64_t field(const char *text, const char *key)
{
	int64_t value = find_field(text, key, 10);

	return MAX(value, 0);
}

static void narrow(struct outlook *outlook, int64_t size, int64_t available)
{
	int64_t reserve = MIN(MAX(size / 16, RESERVE_MIN), RESERVE_MAX);

	outlook->spare = MIN(outlook->spare, available - reserve);
	outlook->available = MIN(outlook->available, available);
	outlook->total = MIN(outlook->total, size);
	outlook->tight |= available < size / TIGHT_SHARE;
}

static int64_t read_bytes(const struct hierarchy *h, const char *group, const char *name)
{
	char text[32];
	int64_t value;

	read_text(text, sizeof(text), "%s%s/memory.%s", h->root, group, name);
	return parse_number(text, &value) ? INT64_MAX : value;
}

/*
 * The dentries of a file on tmpfs count as reclaimable, but stay as long as it does. Its inode is
 * larger and counts as unreclaimable, so that figure bounds them.
 */
static int64_t get_reclaimable_slab(const char *stat)
{
	int64_t bytes = field(stat, "\nslab_reclaimable ") - field(stat, "\nslab_unreclaimable ");

	return MAX(bytes, 0);
}

static void narrow_to_cgroup(struct outlook *outlook, const struct hierarchy *h, const char *group)
{
	int64_t limit = INT64_MAX, unused = INT64_MAX, clean = 0;
	static char stat[8192];

	for (int i = 0; i < 2; i++) {
		int64_t value = read_bytes(h, group, h->limits[i]), usage;

		if (value > MAX_DISK_SIZE) /* version 1 writes "none" as a huge number */
			continue;
		usage = read_bytes(h, group, h->usages[i]);
		limit = MIN(limit, value);
		unused = MIN(unused, value - usage);
	}
	if (limit == INT64_MAX)
		return;
	read_text(stat, sizeof(stat), "%s%s/memory.stat", h->root, group);
	for (int i = 0; i < 2; i++)
		clean += field(stat, h->cached[i]) - field(stat, h->unclean[i]);
	narrow(outlook, limit, unused + MAX(clean, 0) + get_reclaimable_slab(stat));
}

/* A container may have its own cgroup mounted as the root. Going up the path finds that too. */
static void narrow_to_cgroups(struct outlook *outlook)
{
	static char text[2 * PATH_MAX];

	read_text(text, sizeof(text), "/proc/self/cgroup");
	for (const struct hierarchy *h = hierarchies; h < hierarchies + ARRAY_SIZE(hierarchies);
	     h++) {
		char *group = strstr(text, h->line);

		if (!group)
			continue;
		group += strlen(h->line);
		for (char *end = strchrnul(group, '\n'); end; end = strrchr(group, '/')) {
			*end = '\0';
			if (strcmp(group, "/"))
				narrow_to_cgroup(outlook, h, group);
		}
		return;
	}
}

static bool is_small(int64_t total)
{
	return total < LOAD_ACQUIRE(machine) && total <= SMALL_CGROUP;
}

/*
 * The kernel throttles writers by a limit that sinks only slowly when memory is taken, and in a
 * cgroup by counts that lag. So our disk's dirty pages can fill all that is left, and we would
 * have no page to clean them with. A strict limit on one disk follows the true figures. It also
 * slows a new disk's first writers, so it is set only when needed.
 */
static void limit_dirty_pages(int64_t total)
{
	char bytes[24];

	sprintf(bytes, "%" PRId64, total / DIRTY_SHARE);
	/* max_bytes is stored as a ratio of the machine's threshold, but applied to the cgroup's. */
	if (total < machine)
		write_text(CGROUP_DIRTY_PERCENT, "/sys/block/%s/bdi/max_ratio", guarded);
	else
		write_text(bytes, "/sys/block/%s/bdi/max_bytes", guarded);
	write_text("1", "/sys/block/%s/bdi/strict_limit", guarded);
	guarded = NULL;
}

/* With no memory left, opening a file could wait for the very swap that we serve. */
static void look(void)
{
	static int meminfo = -1;
	struct outlook outlook = { .spare = INT64_MAX, .available = INT64_MAX, .total = INT64_MAX };
	char text[256] = "";

	if (meminfo < 0)
		meminfo = open_path(O_RDONLY, "/proc/meminfo");
	if (pread(meminfo, text, sizeof(text) - 1, 0) > 0)
		narrow(&outlook, field(text, "MemTotal:") * KIB,
		       field(text, "MemAvailable:") * KIB);
	machine = outlook.total;
	if (outlook.spare >= 0 || !last.total)
		narrow_to_cgroups(&outlook);
	else
		outlook.total = last.total;
	STORE_RELEASE(last.spare, outlook.spare);
	STORE_RELEASE(last.available, outlook.available);
	STORE_RELEASE(last.total, outlook.total);
	credit = outlook.spare / SHARES;
	STORE_RELEASE(credit_end, now() + CREDIT_TIME);
	if (guarded && (outlook.tight || is_small(outlook.total)))
		limit_dirty_pages(outlook.total);
}

/*
 * Whether the caller may allocate this much, and would still leave the margin. Any thread may ask.
 * Others may be granted the same bytes at the same moment, so ask for little or with a margin.
 */
bool budget_take(int64_t bytes, int64_t margin)
{
	bool granted;

	pthread_mutex_lock(&lock);
	if (credit < bytes || now() > credit_end)
		look();
	granted = last.spare - bytes >= margin;
	if (granted)
		credit -= bytes;
	pthread_mutex_unlock(&lock);
	return granted;
}

/* The size of the machine or of our cgroup, as of the last look. */
int64_t budget_total(void)
{
	if (!LOAD_ACQUIRE(last.total))
		budget_take(0, 0);
	return LOAD_ACQUIRE(last.total);
}

/* The size of our cgroup, or 0 if only the machine limits us. */
int64_t budget_cgroup_limit(void)
{
	budget_take(0, 0);
	return budget_total() < LOAD_ACQUIRE(machine) ? budget_total() : 0;
}

/* Whether we are in a cgroup that a burst of writes can fill. */
bool budget_is_small(void)
{
	return is_small(budget_total());
}

/* From now on, any look that finds memory tight limits the dirty pages of this disk. */
void budget_guard(const char *disk)
{
	pthread_mutex_lock(&lock);
	guarded = disk;
	look();
	pthread_mutex_unlock(&lock);
}

/* For a caller whose writes take memory without asking, as the page cache does. */
void budget_watch(void)
{
	if (now_coarse() > LOAD_ACQUIRE(credit_end))
		budget_take(0, 0);
}

/*
 * As budget_take(), for a buffer that a request can wait for, and so without a new look for each
 * refusal. The few that keep a queue busy may come out of the reserve.
 */
bool budget_take_buffer(int64_t bytes, bool from_reserve)
{
	budget_watch();
	if (from_reserve)
		return LOAD_ACQUIRE(last.available) - bytes >= RESERVE_MIN;
	return LOAD_ACQUIRE(last.spare) >= bytes && budget_take(bytes, 0);
}
