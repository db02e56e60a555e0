// SPDX-License-Identifier: MIT
/*
 * The undo log that stands for a RAM disk's volatile write cache. It holds what each unflushed
 * write has replaced, sector by sector. A flush empties it, and a power cut plays it back.
 *
 * The log is in the store, so it outlives a server. A kill between any two stores below leaves
 * it sound: at worst, some write counts as written back. Its layout is part of the store's format.
 */
#include <pthread.h>
#include <stddef.h>

#include "durable.h"
#include "undo.h"

#define BLOCK_SIZE  4096ULL
#define SECTORS	    (BLOCK_SIZE / SECTOR_SIZE)
#define ENTRIES	    32768 /* 128 MiB of blocks */
#define SLOTS_START (128 * MIB)
#define SLOT_BATCH  (64 * KIB)
#define SKIP_SIZE   (256 * KIB) /* of holes, at a time */

/* The log holds only what came since the last flush, so these are all the moments that it needs. */
enum { BEFORE, NOW };

struct entry {
	uint64_t block;
	uint64_t older; /* the entry before this one in its bucket */
	uint8_t saved;	/* the sectors to restore... */
	uint8_t zero;	/* ...and those of them that were holes, and are not in the slot */
	bool in_flight; /* only one request has touched the block, and it has not completed */
	uint8_t image;	/* those of the sectors to restore that were the image's */
};

/* Entries are numbered from 1, and live if tail < number <= head. So nothing is ever unlinked. */
struct log {
	uint64_t off;
	uint64_t head, tail;
	uint64_t base; /* the number before that of slot 0, which a flush moves up */
	uint64_t buckets[ENTRIES];
	struct entry entries[ENTRIES];
	uint64_t
		written_back; /* bytes that left the cache for lack of room, since the last flush */
};

_Static_assert(sizeof(struct entry) == 24, "the store's format has changed");
_Static_assert(sizeof(struct log) <= SLOTS_START, "the log overlaps its slots");
_Static_assert(SLOTS_START + ENTRIES * BLOCK_SIZE <= UNDO_AREA, "the slots overlap the disk");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct overlay *overlay;
static struct store *store;
static uint64_t cut_count; /* under this server */
static bool starved;	   /* the last write found no memory */

#define undo ((struct log *)store->base)

int undo_open(const struct overlay *disk)
{
	int err;

	overlay = disk;
	store = disk->store;
	err = store_is_hole(store, 0, 1) ? store_reserve(store, 0, sizeof(*undo)) :
					   store_overdraw(store, 0, sizeof(*undo));

	for (size_t i = 0; !err && undo->head && i < ENTRIES; i++)
		undo->entries[i].in_flight = false;
	return err;
}

/* For a process that has only the store's file. */
bool undo_file_is_powered(int fd)
{
	uint64_t off = 0;

	return pread(fd, &off, sizeof(off), offsetof(struct log, off)) < 0 || !off;
}

bool undo_is_open(void)
{
	return store;
}

/* Refuses a power cut on the disk at this path, unless it has a log. Returns an exit status. */
int undo_require(const char *path)
{
	if (undo_is_open())
		return 0;
	return fail("%s: has no power switch; add a disk with '-t mem --write-cache on', "
		    "and no --record",
		    path);
}

bool undo_is_powered(void)
{
	return !LOAD_ACQUIRE(undo->off);
}

uint64_t undo_get_cut_count(void)
{
	return LOAD_ACQUIRE(cut_count);
}

static struct entry *entry_of(uint64_t number)
{
	return &undo->entries[(number - undo->base - 1) % ENTRIES];
}

static uint64_t slot_of(const struct entry *entry)
{
	return SLOTS_START + (entry - undo->entries) * BLOCK_SIZE;
}

static uint64_t home_of(uint64_t block)
{
	return overlay->start + block * BLOCK_SIZE;
}

static uint64_t *bucket_of(uint64_t block)
{
	return &undo->buckets[hash64(block) % ENTRIES];
}

static struct entry *find(uint64_t block)
{
	for (uint64_t n = *bucket_of(block); n > undo->tail; n = entry_of(n)->older)
		if (entry_of(n)->block == block)
			return entry_of(n);
	return NULL;
}

static int64_t bytes_of(uint8_t sectors)
{
	return (int64_t)__builtin_popcount(sectors) * SECTOR_SIZE;
}

/* A full cache writes its oldest block back, which here means to forget it. */
static struct entry *append(uint64_t block)
{
	struct entry *entry = entry_of(undo->head + 1);

	if (undo->head - undo->tail == ENTRIES) {
		STORE_RELEASE(undo->tail, undo->tail + 1);
		undo->written_back += bytes_of(entry->saved);
	}
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	*entry = (struct entry){ .block = block, .older = *bucket_of(block) };
	STORE_RELEASE(undo->head, undo->head + 1);
	STORE_RELEASE(*bucket_of(block), undo->head);
	return entry;
}

static int copy_sectors(uint64_t to, uint64_t from, uint8_t sectors)
{
	/* Slots are used in order, and allocating them one by one would cost more than the copy. */
	bool reserved =
		!sectors || (to < UNDO_AREA && !store_reserve(store, to & -SLOT_BATCH, SLOT_BATCH));
	int err = reserved ? 0 : store_reserve(store, to, BLOCK_SIZE);
	char *base = store->base;

	for (size_t i = 0, run; !err && i < SECTORS; i += run + 1) {
		run = __builtin_ctz(~(sectors >> i));
		memcpy(base + to + i * SECTOR_SIZE, base + from + i * SECTOR_SIZE,
		       run * SECTOR_SIZE);
	}
	return err;
}

static int save(uint64_t block, uint8_t sectors)
{
	struct entry *entry = find(block);
	bool hole;
	int err;

	if (entry)
		STORE_RELEASE(entry->in_flight, false);
	else
		entry = append(block);
	sectors &= ~entry->saved;
	if (!sectors)
		return 0;
	hole = store_is_hole(store, home_of(block), BLOCK_SIZE);
	err = copy_sectors(slot_of(entry), home_of(block), hole ? 0 : sectors);
	if (err)
		return err;
	entry->zero = hole ? entry->zero | sectors : entry->zero & ~sectors;
	entry->image = (entry->image & ~sectors) | (overlay_unowned(overlay, block) & sectors);
	STORE_RELEASE(entry->saved, entry->saved | sectors);
	return 0;
}

#define for_each_block(block, req)                     \
	for (uint64_t block = (req)->pos / BLOCK_SIZE; \
	     block * BLOCK_SIZE < (req)->pos + (req)->len; block++)

static void empty_log(void)
{
	STORE_RELEASE(undo->tail, undo->head);
	STORE_RELEASE(undo->base, undo->head);
}

/* The slots that no entry uses. Returns whether they held any memory. */
static bool free_spare_slots(void)
{
	uint64_t used = MIN(undo->head - undo->base, ENTRIES) * BLOCK_SIZE;
	uint64_t pos = SLOTS_START + used, len = ENTRIES * BLOCK_SIZE - used;

	return len && !store_is_hole(store, pos, len) && !store_zero(store, pos, len);
}

/* Logging a discard would take the memory that it is meant to free. So write everything back. */
static void write_back_with(const struct request *req)
{
	for (uint64_t n = undo->tail + 1; n <= undo->head; n++)
		undo->written_back += bytes_of(entry_of(n)->saved);
	undo->written_back += store_bytes_present(store, overlay->start + req->pos, req->len);
	empty_log();
	free_spare_slots();
}

static void mark_in_flight(uint64_t note, bool in_flight)
{
	for (uint64_t i = 0; i < note / ENTRIES; i++)
		STORE_RELEASE(undo->entries[(note + i) % ENTRIES].in_flight, in_flight);
}

/* Sets *note to the index of the first new entry, and above that, their count. */
static int log_change(const struct request *req, uint64_t *note)
{
	uint64_t before = undo->head, data = 0, data_end = 0; /* the image's next run of data */
	int err = 0;

	for_each_block(block, req) {
		uint64_t pos = block * BLOCK_SIZE;

		if (req->op != UBLK_IO_OP_WRITE && pos >= data_end) {
			data = pos;
			data_end = req->pos + req->len;
			if (!overlay_image_data(overlay, &data, &data_end))
				data = data_end = UINT64_MAX;
		}
		/* Zeroing a hole changes nothing, and mkfs does it to the whole disk. */
		if (req->op == UBLK_IO_OP_WRITE || pos >= data ||
		    !store_is_hole(store, home_of(block), BLOCK_SIZE))
			err = save(block, overlay_sectors(block, req->pos, req->len));
		else if (pos + SKIP_SIZE <= data && store_is_hole(store, home_of(block), SKIP_SIZE))
			block += SKIP_SIZE / BLOCK_SIZE - 1;
		if (err)
			return err;
	}
	*note = (entry_of(before + 1) - undo->entries) +
		MIN(undo->head - before, ENTRIES) * ENTRIES;
	mark_in_flight(*note, true);
	return 0;
}

static int log_and_allocate(const struct request *req, uint64_t *note)
{
	int err;

	pthread_mutex_lock(&lock);
	starved = false;
	err = undo_is_powered() ? log_change(req, note) : -EIO;
	pthread_mutex_unlock(&lock);
	return err ? err : store_prepare_write(store, overlay->start + req->pos, req->len);
}

/* Returns 0 or a negative errno. The note is for undo_after_change(). */
int undo_before_change(const struct request *req, uint64_t *note)
{
	bool write = req->op == UBLK_IO_OP_WRITE, freed = false;
	int err = write ? log_and_allocate(req, note) : 0;

	if (write && !err)
		return 0;
	pthread_mutex_lock(&lock);
	if (!undo_is_powered()) {
		err = -EIO;
	} else if (write) {
		freed = free_spare_slots();
	} else if (starved || log_change(req, note)) {
		write_back_with(req);
		starved = true;
	}
	pthread_mutex_unlock(&lock);
	if (freed)
		err = log_and_allocate(req, note);
	if (err)
		STORE_RELEASE(starved, true);
	return err;
}

/* A rule on another queue may cut the power at any time. From then on, nothing becomes durable. */
void undo_after_change(const struct request *req, uint64_t note, bool fua)
{
	/* A flush may have reused these. Then another's write counts as flushed, which it may be. */
	mark_in_flight(note, false);
	if (!is_durable(NOW, fua, BEFORE))
		return;
	pthread_mutex_lock(&lock);
	for_each_block(block, req) {
		struct entry *entry = find(block);

		if (entry && undo_is_powered())
			entry->saved &= ~overlay_sectors(block, req->pos, req->len);
	}
	pthread_mutex_unlock(&lock);
}

/*
 * A flush covers only the writes that have completed. The entries of others move to the front of
 * the emptied log, each to a slot no later than its own, and are not spared a second time.
 */
static void flush_log(void)
{
	uint64_t used = MIN(undo->head - undo->base, ENTRIES);

	empty_log();
	undo->written_back = 0;
	for (const struct entry *old = undo->entries; old < undo->entries + used; old++) {
		struct entry copy, *entry;

		if (is_durable(LOAD_ACQUIRE(old->in_flight) ? IN_FLIGHT : BEFORE, false, NOW))
			continue;
		copy = *old;
		entry = append(copy.block);
		if (entry != old &&
		    copy_sectors(slot_of(entry), slot_of(old), copy.saved & ~copy.zero))
			continue;
		entry->zero = copy.zero;
		entry->image = copy.image;
		STORE_RELEASE(entry->saved, copy.saved);
	}
}

void undo_flush(void)
{
	pthread_mutex_lock(&lock);
	if (undo_is_powered())
		flush_log();
	pthread_mutex_unlock(&lock);
}

/* Returns the bytes lost. Each aligned piece of tear bytes survives or not as a whole. */
int64_t undo_power_off(unsigned keep_percent, uint64_t seed, uint64_t tear, int64_t *kept)
{
	int64_t lost = 0;

	pthread_mutex_lock(&lock);
	*kept = (int64_t)undo->written_back;
	for (uint64_t n = undo->off ? UINT64_MAX : undo->tail + 1; n <= undo->head; n++) {
		struct entry *entry = entry_of(n);
		uint8_t spared = 0;

		for (unsigned i = 0; keep_percent && i < SECTORS; i++) {
			uint64_t piece = (entry->block * BLOCK_SIZE + i * SECTOR_SIZE) / tear;

			spared |= piece_survives(seed, piece, keep_percent, 100) << i;
		}
		*kept += bytes_of(entry->saved & spared);
		entry->saved &= ~spared;
		lost += bytes_of(entry->saved);
	}
	STORE_RELEASE(undo->off, true);
	STORE_RELEASE(cut_count, cut_count + 1);
	pthread_mutex_unlock(&lock);
	return lost;
}

/* To undo a discard takes memory, even if there is none to spare. Its slot then pays for it. */
static int restore(struct entry *entry)
{
	uint64_t home = home_of(entry->block);
	uint8_t zero = entry->saved & entry->zero, data = entry->saved & ~zero;
	bool refill = data && store_is_hole(store, home, BLOCK_SIZE);
	int err = refill ? store_overdraw(store, home, BLOCK_SIZE) : 0;

	if (overlay->size)
		overlay_disown(overlay, entry->block, entry->saved & entry->image);
	if (zero == UINT8_MAX)
		return store_zero(store, home, BLOCK_SIZE);
	if (!err)
		err = copy_sectors(home, slot_of(entry), data);
	for (size_t i = 0; !err && i < SECTORS; i++)
		if (zero >> i & 1)
			err = store_zero(store, home + i * SECTOR_SIZE, SECTOR_SIZE);
	if (err || !refill)
		return err;
	STORE_RELEASE(entry->saved, 0);
	return store_zero(store, slot_of(entry), BLOCK_SIZE);
}

/* Forgets the log, as if all were flushed, and frees its memory. No request may be under way. */
void undo_forget(void)
{
	empty_log();
	undo->written_back = 0;
	free_spare_slots();
}

/* Undoes what a cut has lost, with no request under way. If cut short, it can be done again. */
int undo_play_back(void)
{
	int err = 0;

	if (undo_is_powered())
		return 0;
	for (uint64_t n = undo->tail + 1; !err && n <= undo->head; n++)
		err = restore(entry_of(n));
	if (!err)
		undo_forget();
	return err;
}

/* After undo_play_back() or undo_forget(). */
void undo_power_on(void)
{
	STORE_RELEASE(undo->off, false);
}
