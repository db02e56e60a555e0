// SPDX-License-Identifier: MIT
/* What `list` and -v print. Scripts read the text with awk, so its lines and fields are ublksrv's. */
#include "listing.h"
#include "bounded.h"
#include "ctrl.h"
#include "dev.h"
#include "flags.h"
#include "status.h"
#include "tables.h"

/* The driver answers at once, or not until a stuck stop has ended. */
#define PARAMS_WAIT SEC

struct listed {
	struct dev dev;
	struct ublk_params params;
	bool has_params;
	char *error;
};

static const char *state_name(const struct dev *dev)
{
	static const char *const names[] = { "DEAD", "LIVE", "QUIESCED", "FAIL_IO" };

	return dev->info.state < ARRAY_SIZE(names) ? names[dev->info.state] : "UNKNOWN";
}

static const char *recovery_name(uint64_t flags)
{
	if (flags & UBLK_F_USER_RECOVERY_REISSUE)
		return "reissue";
	if (flags & UBLK_F_USER_RECOVERY_FAIL_IO)
		return "fail_io";
	return flags & UBLK_F_USER_RECOVERY ? "on" : "off";
}

/* For what only the driver's parameters say. */
static int64_t param(const struct listed *item, int64_t value)
{
	return item->has_params ? value : UNSET;
}

static int64_t size_of(const struct listed *item)
{
	return param(item, (int64_t)(item->params.basic.dev_sectors << SECTOR_SHIFT));
}

static int64_t block_size_of(const struct listed *item)
{
	int shift = item->params.basic.logical_bs_shift;

	return param(item, shift ? 1 << shift : 0);
}

static const char *as_text(char text[24], int64_t value)
{
	sprintf(text, "%" PRId64, value);
	return value == UNSET ? "unknown" : text;
}

/* For what only the state file knows. */
static int64_t saved(const struct dev *dev, int64_t value)
{
	return dev->has_state ? value : UNSET;
}

static void describe(const struct dev *dev, enum view view)
{
	if (dev->tgt && dev->tgt->describe)
		dev->tgt->describe(dev, view);
}

static const char *type_of(const struct dev *dev)
{
	return dev->tgt ? dev->tgt->name : dev->set.type;
}

/* What has gone wrong with a device that no fault rule asked for, or NULL. The caller frees it. */
static char *describe_error(const struct dev *dev)
{
	struct status *status = status_map(dev);
	char *message;

	status_count_unserved_writes(status, dev);
	message = status->is_image_stale ?
			  xformat("its image may have been changed, so reads from the image fail") :
			  status_describe_loss(status, dev);
	status_unmap(status);
	return message;
}

static void json_settings(const struct listed *item)
{
	const struct dev *dev = &item->dev;
	const struct settings *set = &dev->set;
	uint32_t attrs = item->params.basic.attrs;

	json_bool("inline", saved(dev, set->serve_inline));
	json_string("data_path", flags_data_path(dev->info.flags));
	json_bool("batch", !!(dev->info.flags & UBLK_F_BATCH_IO));
	json_number("threads", saved(dev, set->threads));
	if (dev->has_state && set->poll_us <= 0)
		json_string("poll", set->poll_us ? "auto" : "off");
	else
		json_number("poll", saved(dev, set->poll_us));
	json_string("cpus", set->cpus);
	json_bool("read_only", param(item, attrs & UBLK_ATTR_READ_ONLY));
	json_bool("write_cache", param(item, attrs & UBLK_ATTR_VOLATILE_CACHE));
	json_bool("rotational", param(item, attrs & UBLK_ATTR_ROTATIONAL));
	json_bool("discard", param(item, !!item->params.discard.max_discard_sectors));
	json_number("physical_block_size", param(item, 1 << item->params.basic.physical_bs_shift));
	json_string("recovery", recovery_name(dev->info.flags));
	json_bool("unprivileged", !!(dev->info.flags & UBLK_F_UNPRIVILEGED_DEV));
	json_bool("debug", saved(dev, set->debug));
	describe(dev, VIEW_SETTINGS);
	for_each_filter(flt)
		if ((*flt)->describe)
			(*flt)->describe(dev);
}

static void print_json(const struct listed *item)
{
	const struct dev *dev = &item->dev;

	json_begin(NULL, '{');
	json_number("id", dev->info.dev_id);
	json_string("path", dev->path);
	json_string("type", type_of(dev));
	json_string("state", state_name(dev));
	json_string("error", item->error);
	json_number("pid", dev->server ? dev->server : UNSET);
	json_number("size", size_of(item));
	json_number("block_size", block_size_of(item));
	json_number("queues", dev->info.nr_hw_queues);
	json_number("depth", dev->info.queue_depth);
	json_number("max_io", dev->info.max_io_buf_bytes);
	json_number("owner", dev->info.owner_uid);
	json_settings(item);
	describe(dev, VIEW_OBJECT);
	json_end('}');
}

static void print_thread(int tid)
{
	cpu_set_t cpus;

	printf(" tid %d affinity(", tid);
	if (!sched_getaffinity(tid, sizeof(cpus), &cpus))
		for (int cpu = 0; cpu < MAX_CPUS; cpu++)
			if (CPU_ISSET(cpu, &cpus))
				printf("%d ", cpu);
	putchar(')');
}

static void print_queues(const struct dev *dev)
{
	char path[32], name[20];
	int *tids, *q_ids, count;

	sprintf(path, "/proc/%d/task", dev->server);
	count = list_numbered(path, "", "", &tids);
	q_ids = xcalloc(count + 1, sizeof(int));
	for (int i = 0; i < count; i++) {
		read_text(name, sizeof(name), "%s/%d/comm", path, tids[i]);
		if (sscanf(name, "ublk-q%d", &q_ids[i]) != 1)
			q_ids[i] = UNSET;
	}
	for (int q_id = 0; q_id < dev->info.nr_hw_queues; q_id++) {
		printf("\tqueue %d:", q_id);
		for (int i = 0; i < count; i++)
			if (q_ids[i] == q_id)
				print_thread(tids[i]);
		putchar('\n');
	}
	free(q_ids);
	free(tids);
}

static void print_target(const struct listed *item)
{
	const struct dev *dev = &item->dev;

	fputs("\ttarget ", stdout);
	json_begin(NULL, '{');
	describe(dev, VIEW_TARGET);
	json_string("name", type_of(dev));
	json_number("dev_size", size_of(item));
	json_end('}');

	fputs("\tsettings ", stdout);
	json_begin(NULL, '{');
	json_settings(item);
	json_end('}');
}

static void print_text(const struct listed *item)
{
	const struct dev *dev = &item->dev;
	const struct ublksrv_ctrl_dev_info *info = &dev->info;
	char pid[16] = "none"; /* never -1 or 0: scripts hand this to kill */
	char block[24], sectors[24];

	if (dev->server)
		sprintf(pid, "%d", dev->server);
	printf("dev id %u: nr_hw_queues %u queue_depth %u block size %s dev_capacity %s\n",
	       info->dev_id, info->nr_hw_queues, info->queue_depth,
	       as_text(block, block_size_of(item)),
	       as_text(sectors, param(item, (int64_t)item->params.basic.dev_sectors)));
	printf("\tmax rq size %u daemon pid %s state %s\n\t", info->max_io_buf_bytes, pid,
	       state_name(dev));
	flags_print(info->flags);
	printf("\tublkc: %u:%u ublkb: %u:%u owner: %u:%u\n", item->params.devt.char_major,
	       item->params.devt.char_minor, item->params.devt.disk_major,
	       item->params.devt.disk_minor, info->owner_uid, info->owner_gid);
	if (dev->ours && dev->server)
		print_queues(dev);
	if (dev->ours)
		print_target(item);
	if (item->error)
		printf("\terror: %s\n", item->error);
}

static int print_one(const struct listing *how, int id)
{
	struct listed item;
	int err;

	step("looking up device %d", id);
	err = dev_lookup(&item.dev, id);
	if (!err) {
		err = ctrl_get_params(&item.dev, &item.params, PARAMS_WAIT);
		item.has_params = !err;
		err = err == -ENODEV ? err : 0;
	}
	if (!how->nr_ids && (err == -ENODEV || err == -EPERM || err == -EACCES))
		return 0;
	if (err)
		return dev_lookup_failed(id, err);

	item.error = describe_error(&item.dev);
	if (!how->json)
		print_text(&item);
	if (!how->json && how->verbose)
		putchar('\t');
	if (how->json || how->verbose)
		print_json(&item);
	free(item.error);
	records_free(&item.dev.set.records);
	return 0;
}

/* Takes a struct listing, under bounded(). */
int listing_print(void *arg)
{
	const struct listing *how = arg;
	int *ids = how->ids, count = how->nr_ids ? how->nr_ids : ctrl_ids(&ids), status = 0;

	if (count < 0 || (count && ctrl_open()))
		return EXIT_FAILURE;
	if (how->json)
		json_begin(NULL, '[');
	for (int i = 0; i < count; i++)
		status |= print_one(how, ids[i]);
	if (how->json)
		json_end(']');
	return status;
}

int listing_show(int id)
{
	return bounded(listing_print, &(struct listing){ .ids = &id, .nr_ids = 1 });
}
