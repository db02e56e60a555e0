// SPDX-License-Identifier: MIT
/*
 * Faults on demand. Each request meets the rules in order, until one fails or drops it.
 * The list changes only while the queues are paused, so they read it without a lock.
 */
#include <pthread.h>

#include "parse.h"
#include "pause.h"
#include "rule.h"
#include "state.h"
#include "undo.h"

#define UNPRIVILEGED_HOLD (25 * SEC)  /* the driver kills such a server at 30 s */
#define MAX_TEXT	  (512 * KIB) /* of all rules, which the state file must hold */

/* A request's note. */
#define LAST_RULE(note) ((int64_t)((note)&INT32_MAX)) /* the id of the rule that holds it */
#define FLIPS		(1ULL << 31)		      /* and above that, which bit of its data */

struct saved {
	const char *rules; /* each one's text, and ';'. Just "-" once all have been cleared */
	int64_t last_id;
};

static const struct opt options[] = {
	{ "faults", 0, OPT_TEXT, .field = offsetof(struct saved, rules) },
	{ "last-fault", 0, OPT_NUMBER, offsetof(struct saved, last_id), .max = INT32_MAX },
	{},
};

/* An entry of the log that follows struct status: a write that made bad sectors good. */
struct healed_range {
	int64_t last_rule_id; /* later rules are not affected */
	struct range range;
};

static const char *path;
static bool is_recoverable;
static struct rule rules[MAX_RULES];
static int count;
static int64_t last_id;

/* All that most requests need to see, close together. */
static struct glance {
	unsigned on;
	struct range span;
} glances[MAX_RULES];
static bool any_bad;
static pthread_mutex_t healing = PTHREAD_MUTEX_INITIALIZER; /* for the ranges of bad rules */

#define for_each_rule(rule) for (struct rule *rule = rules; rule < rules + count; rule++)

static unsigned kind_of(const struct request *req)
{
	static const unsigned kinds[] = { [UBLK_IO_OP_READ] = ON_READ,
					  [UBLK_IO_OP_WRITE] = ON_WRITE,
					  [UBLK_IO_OP_FLUSH] = ON_FLUSH,
					  [UBLK_IO_OP_DISCARD] = ON_DISCARD,
					  [UBLK_IO_OP_WRITE_ZEROES] = ON_WRITE };

	return kinds[req->op];
}

/* When the rule is next out of force, or 0 if it is so now. */
static int64_t in_force_until(const struct rule *rule)
{
	int64_t time = rule->lasts ? now() : 0, age = time - rule->since;

	if (!rule->lasts)
		return INT64_MAX;
	if (rule->every)
		age %= rule->every;
	return age < rule->lasts ? time - age + rule->lasts : 0;
}

/* Narrows part to where the rule applies. */
static bool covers(const struct rule *rule, struct range *part)
{
	bool found;

	if (rule->kind != FAULT_BAD)
		return !rule->range || ranges_clip(&rule->ranges, part);
	pthread_mutex_lock(&healing);
	found = ranges_clip(&rule->ranges, part);
	pthread_mutex_unlock(&healing);
	return found;
}

/* Counts a request that matches. The dice depend only on the seed and on that count. */
static bool fires(struct rule *rule, uint64_t *dice)
{
	int64_t number = __atomic_fetch_add(&rule->counters->match_count, 1, __ATOMIC_RELAXED);
	int64_t hits = LOAD_ACQUIRE(rule->counters->hit_count);

	*dice = hash64(hash64(rule->seed) ^ number);
	if (number < rule->after || (int64_t)(*dice % CERTAIN) >= rule->chance)
		return false;
	*dice = hash64(*dice);
	do
		if (rule->times && hits >= rule->times)
			return false;
	while (!__atomic_compare_exchange_n(&rule->counters->hit_count, &hits, hits + 1, false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	return true;
}

/* Returns FILTER_PASS for the request to meet the next rule. */
static int apply(struct rule *rule, struct request *req, uint64_t *note)
{
	struct range part = { req->pos, req->pos + req->len };
	bool only_fua = !(rule->on & kind_of(req));
	int64_t until, kept;
	uint64_t dice;

	if ((only_fua && !req->durable) ||
	    (rule->kind == FAULT_CORRUPT && (*note & FLIPS || req->op == UBLK_IO_OP_WRITE_ZEROES)))
		return FILTER_PASS;
	until = in_force_until(rule);
	if (!until || !covers(rule, &part) || !fires(rule, &dice))
		return FILTER_PASS;
	log_limited("%s: fault %" PRId64 " (%s) strikes a request of %u bytes at %" PRIu64, path,
		    rule->id, fault_names[rule->kind], req->len, req->pos);

	if (rule->kind != FAULT_DELAY && rule->kind != FAULT_HANG)
		STORE_RELEASE(server_status->has_injected_fault, true);

	switch (rule->kind) {
	case FAULT_CORRUPT:
		*note |= FLIPS |
			 ((part.start - req->pos) * 8 + dice % ((part.end - part.start) * 8)) << 32;
		return FILTER_PASS;
	case FAULT_DROP:
		req->durable = false;
		return only_fua ? FILTER_PASS : FILTER_DONE;
	case FAULT_DELAY:
		until = now() + rule->min_delay +
			(int64_t)(dice % (rule->max_delay - rule->min_delay + 1));
		/* fall through */
	case FAULT_HANG:
		req->until = until;
		*note = (*note & ~(uint64_t)INT32_MAX) | rule->id;
		return FILTER_HOLD;
	case FAULT_CUT:
		undo_power_off(rule->keep, rule->seed, rule->tear, &kept);
		pause_wake_threads();
		req->is_injected = true;
		return -EIO;
	default:
		req->is_injected = true;
		return rule->no_space ? -ENOSPC : -EIO;
	}
}

static int fault_start(struct request *req, uint64_t *note)
{
	uint64_t start = req->pos, end = start + MAX(req->len, 1U);
	unsigned kind = kind_of(req);
	int i = 0;

	for (; LAST_RULE(*note) && i < count && rules[i].id <= LAST_RULE(*note); i++)
		if (rules[i].id == LAST_RULE(*note) && now() < req->until)
			return FILTER_HOLD;
	for (; i < count; i++) {
		const struct glance *glance = &glances[i];
		int res;

		if (!(glance->on & kind) || end <= glance->span.start || start >= glance->span.end)
			continue;
		res = apply(&rules[i], req, note);
		if (res != FILTER_PASS)
			return res;
	}
	return *note & FLIPS ? FILTER_SEE : FILTER_PASS;
}

static int fault_see(struct request *req, uint64_t note)
{
	uint64_t bit = note >> 32;

	req->addr[bit / 8] ^= (char)(1 << bit % 8);
	return 0;
}

/* Returns whether the range had a bad sector. */
static bool heal_range(const struct healed_range *healed)
{
	bool was_bad = false;

	for_each_rule(rule) {
		struct range part = healed->range;

		if (rule->kind != FAULT_BAD || rule->id > healed->last_rule_id ||
		    !ranges_clip(&rule->ranges, &part))
			continue;
		ranges_remove(&rule->ranges, healed->range.start, healed->range.end);
		was_bad = true;
	}
	return was_bad;
}

static off_t get_healed_range_offset(uint64_t index)
{
	return (off_t)(STATUS_FILE_SIZE + index * sizeof(struct healed_range));
}

static void log_healed_range(const struct healed_range *healed)
{
	uint64_t index = server_status->healed_range_count;

	if (pwrite(server_status_fd, healed, sizeof(*healed), get_healed_range_offset(index)) ==
	    sizeof(*healed))
		STORE_RELEASE(server_status->healed_range_count, index + 1);
	else
		log_limited(
			"%s: %s is full, so rewritten sectors will be bad again after a recovery",
			path, state_root());
}

/* A bad sector is good again once it has been written. */
static int fault_end(struct request *req, UNUSED uint64_t note, int err)
{
	struct healed_range healed = { last_id, { req->pos, req->pos + req->len } };

	if (!any_bad || err || kind_of(req) != ON_WRITE)
		return err;
	pthread_mutex_lock(&healing);
	if (heal_range(&healed) && is_recoverable)
		log_healed_range(&healed);
	pthread_mutex_unlock(&healing);
	return 0;
}

static struct rule *find_rule(int64_t id)
{
	for_each_rule(rule)
		if (rule->id == id)
			return rule;
	return NULL;
}

/* Gives a rule of the list the counters that it had under the last server, or else unused ones. */
static void attach_counters(struct rule *rule)
{
	struct rule_counters *all = server_status->rules;

	for (int i = 0; i < MAX_RULES; i++) {
		if (all[i].rule_id == rule->id) {
			rule->counters = &all[i];
			return;
		}
		if (!find_rule(all[i].rule_id))
			rule->counters = &all[i];
	}
	*rule->counters = (struct rule_counters){ .rule_id = rule->id, .hit_count = rule->hits };
}

static void update_glances(void)
{
	any_bad = false;
	for_each_rule(rule) {
		struct glance *glance = &glances[rule - rules];
		const struct ranges *ranges = &rule->ranges;

		*glance = (struct glance){ rule->on, { 0, rule->range ? 0 : UINT64_MAX } };
		if (ranges->count)
			glance->span = (struct range){ ranges->items[0].start,
						       ranges->items[ranges->count - 1].end };
		/* A disk that lies about flushes ignores FUA too. */
		if (rule->kind == FAULT_DROP && rule->on & ON_FLUSH)
			glance->on |= ON_WRITE;
		any_bad |= rule->kind == FAULT_BAD;
	}
}

static int save(struct dev *dev)
{
	char *text = NULL, *before = records_take(&dev->set.records, "faults");
	size_t len = 0;
	FILE *out = open_memstream(&text, &len);
	int status;

	for_each_rule(rule) {
		if (!out)
			break;
		rule_write(rule, out);
		fputc(';', out);
	}
	if (!out || fclose(out) || len > MAX_TEXT) {
		status = fail("%s: its rules have too many ranges in all", dev->path);
	} else {
		free(records_take(&dev->set.records, "last-fault"));
		opt_write(options, &(struct saved){ len ? text : "-", last_id }, &dev->set.records);
		status = state_save(dev);
	}
	if (status)
		free(records_take(&dev->set.records, "faults"));
	if (status && before)
		records_add(&dev->set.records, "%s", before);
	free(before);
	free(text);
	return status;
}

/* The longest that a request could be held, or more than an unprivileged server may. */
static int64_t longest_hold(const struct dev *dev)
{
	const char *fixed = records_get(&dev->set.records, "delay");
	int64_t total = 0;

	if (fixed)
		parse_number(fixed, &total);
	for_each_rule(rule)
		total += rule->kind == FAULT_HANG ?
				 (rule->lasts ? rule->lasts : 2 * UNPRIVILEGED_HOLD) :
				 rule->max_delay;
	return total;
}

/* For the last rule in the list. */
static int check_against_disk(const struct dev *dev, struct rule *rule)
{
	uint64_t flags = dev->info.flags;

	if (rule->ranges.count &&
	    rule->ranges.items[rule->ranges.count - 1].end > (uint64_t)dev->set.size)
		return fail("%s: the range goes past its end, at %" PRId64 " bytes", dev->path,
			    dev->set.size);
	if (rule->kind == FAULT_CUT && undo_require(dev->path))
		return EXIT_FAILURE;
	if (rule->kind == FAULT_CUT && rule->tear % dev->set.block_size)
		return misuse("--tear: must be a multiple of the block size, %" PRId64,
			      dev->set.block_size);
	if (rule->kind == FAULT_CORRUPT && flags & UBLK_F_AUTO_BUF_REG &&
	    !(flags & UBLK_F_USER_COPY))
		return fail("%s: its server cannot get at the data; delete it and add it again",
			    dev->path);
	if (flags & UBLK_F_UNPRIVILEGED_DEV && longest_hold(dev) > UNPRIVILEGED_HOLD)
		return fail(
			"%s: the driver kills an unprivileged server that holds a request for 30 s; "
			"delays and hangs (see --for) may add up to 25 s",
			dev->path);
	return 0;
}

static int add_rule(struct dev *dev, const char *text)
{
	struct rule *rule = &rules[count];
	int status;

	if (count == MAX_RULES)
		return fail("%s: has %d rules, which is the limit", dev->path, MAX_RULES);
	count++;
	status = rule_parse(rule, text, strlen(text)) ?
			 fail("%s: its server does not understand the rule", dev->path) :
			 check_against_disk(dev, rule);
	rule->id = ++last_id;
	rule->since = now();
	attach_counters(rule);
	if (!status)
		status = save(dev);
	if (status) {
		rule_free(&rules[--count]);
		last_id--;
		return status;
	}
	printf("%" PRId64 "\n", rule->id);
	return 0;
}

/* With UNSET, all of them. */
static void drop_rules(int64_t id)
{
	int left = 0;

	for_each_rule(rule) {
		if (id == UNSET || rule->id == id)
			rule_free(rule);
		else
			rules[left++] = *rule;
	}
	count = left;
}

static void discard_healed_ranges(void)
{
	STORE_RELEASE(server_status->healed_range_count, 0);
	if (ftruncate(server_status_fd, STATUS_FILE_SIZE))
		fail("%s: cannot truncate its status file: %s", path, strerror(errno));
}

/* Even if the state cannot be saved, the rules go: a request that they hold may be why. */
static int clear_rules(struct dev *dev, const char *number)
{
	int64_t id = UNSET;
	int before = count;

	if (number && parse_number(number, &id))
		return UNSET;
	drop_rules(id);
	if (count == before)
		return number ? fail("%s: has no rule %s", dev->path, number) : 0;
	return save(dev);
}

static int list_rules(bool json)
{
	if (json)
		json_begin(NULL, '[');
	for_each_rule(rule)
		(json ? rule_print_json : rule_print)(rule);
	if (json)
		json_end(']');
	return 0;
}

/* "fault add RULE", "fault clear [NUMBER]", "fault list" or "fault json"; and "stand-down". */
static int fault_command(struct dev *dev, struct call *call)
{
	char **words = call->words;
	int status = UNSET;

	for_each_rule(rule)
		rule->hits = rule->counters->hit_count;
	if (!strcmp(words[0], STAND_DOWN) || !strcmp(words[0], REWIND))
		clear_rules(dev, NULL);
	else if (strcmp(words[0], "fault") || !words[1])
		return UNSET;
	else if (!strcmp(words[1], "add") && words[2])
		status = add_rule(dev, words[2]);
	else if (!strcmp(words[1], "clear"))
		status = clear_rules(dev, words[2]);
	else
		status = list_rules(!strcmp(words[1], "json"));
	update_glances();
	if (!any_bad && server_status->healed_range_count)
		discard_healed_ranges();
	return status;
}

static struct saved saved_in(const struct settings *set)
{
	struct saved saved;

	opt_read(options, &saved, &set->records);
	return saved;
}

static int fault_open(struct dev *dev, UNUSED struct backing *backing)
{
	struct saved saved = saved_in(&dev->set);

	path = dev->path;
	is_recoverable = dev->set.recovery;
	last_id = saved.last_id;
	for (const char *text = saved.rules, *end; text && (end = strchr(text, ';'));
	     text = end + 1)
		if (count == MAX_RULES || rule_parse(&rules[count++], text, end - text))
			return fail("%s: its saved faults are damaged", dev->path);
	update_glances();
	return 0;
}

static void fault_restore(UNUSED const struct dev *dev)
{
	struct healed_range healed;

	for_each_rule(rule)
		attach_counters(rule);
	for (uint64_t i = 0; i < server_status->healed_range_count; i++)
		if (pread(server_status_fd, &healed, sizeof(healed), get_healed_range_offset(i)) ==
		    sizeof(healed))
			heal_range(&healed);
}

static bool fault_is_active(void)
{
	return count;
}

static bool fault_has_meddled(const struct settings *set)
{
	const char *text = saved_in(set).rules;

	return text && strchr(text, ';');
}

static void fault_describe(const struct dev *dev)
{
	int64_t total = 0;

	for (const char *text = saved_in(&dev->set).rules; text && *text; text++)
		total += *text == ';';
	json_number("faults", dev->has_state ? total : UNSET);
}

const struct filter flt_fault = {
	.name = "fault",
	.options = options,
	.open = fault_open,
	.restore = fault_restore,
	.is_active = fault_is_active,
	.command = fault_command,
	.start = fault_start,
	.see = fault_see,
	.end = fault_end,
	.has_meddled = fault_has_meddled,
	.describe = fault_describe,
};
