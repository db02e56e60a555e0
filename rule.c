// SPDX-License-Identifier: MIT
/*
 * A fault rule: what people type, its text in calls and state files, and how it is listed.
 * That text is records, joined by spaces.
 */
#include "rule.h"
#include "json.h"
#include "log.h"
#include "parse.h"
#include "util.h"

#define MAX_TIME   (86400 * SEC)
#define AT(member) offsetof(struct rule, member)

const char *const fault_names[] = {
	"error", "bad", "corrupt", "drop", "delay", "hang", "cut", NULL
};

static const char *const op_names[] = { "read", "write", "flush", "discard" };

/* By kind: the requests that it strikes by default, and all that it can. */
static const struct {
	unsigned usual, possible;
} reach[] = {
	[FAULT_ERROR] = { ON_ALL, ON_ALL },
	[FAULT_BAD] = { ON_READ, ON_READ | ON_WRITE },
	[FAULT_CORRUPT] = { ON_READ, ON_READ | ON_WRITE },
	[FAULT_DROP] = { ON_WRITE, ON_ALL & ~ON_READ },
	[FAULT_DELAY] = { ON_ALL, ON_ALL },
	[FAULT_HANG] = { ON_ALL, ON_ALL },
	[FAULT_CUT] = { ON_WRITE | ON_FLUSH, ON_ALL },
};

/* clang-format off */
static const struct opt fields[] = {
	{ "id", 0, OPT_NUMBER, AT(id), .max = INT32_MAX },
	{ "kind", 0, OPT_NUMBER, AT(kind), .max = NR_FAULTS - 1 },
	{ "on", 0, OPT_NUMBER, AT(on), .max = ON_ALL },
	{ "after", 0, OPT_NUMBER, AT(after), .max = INT64_MAX },
	{ "times", 0, OPT_NUMBER, AT(times), .max = INT64_MAX },
	{ "chance", 0, OPT_NUMBER, AT(chance), .max = CERTAIN, .initial = CERTAIN },
	{ "seed", 0, OPT_NUMBER, AT(seed), .max = INT64_MAX },
	{ "since", 0, OPT_NUMBER, AT(since), .max = INT64_MAX / 2 },
	{ "for", 0, OPT_NUMBER, AT(lasts), .max = MAX_TIME },
	{ "every", 0, OPT_NUMBER, AT(every), .max = MAX_TIME },
	{ "enospc", 0, OPT_FLAG, .field = AT(no_space) },
	{ "min-delay", 0, OPT_NUMBER, AT(min_delay), .max = MAX_TIME },
	{ "max-delay", 0, OPT_NUMBER, AT(max_delay), .max = MAX_TIME },
	{ "keep", 0, OPT_NUMBER, AT(keep), .max = 100 },
	{ "tear", 0, OPT_NUMBER, AT(tear), .min = 512, .max = GIB, .initial = 4096 },
	{ "range", 0, OPT_TEXT, .field = AT(range) },
	{ "hits", 0, OPT_NUMBER, AT(hits), .max = INT64_MAX },
	{},
};
/* clang-format on */

/* The ON_* bits for a list such as "read,write", or 0. */
unsigned rule_parse_ops(const char *text)
{
	unsigned ops = 0;

	do {
		size_t len = strcspn(text, ","), i = 0;

		while (i < ARRAY_SIZE(op_names) &&
		       (strlen(op_names[i]) != len || strncmp(op_names[i], text, len)))
			i++;
		if (i == ARRAY_SIZE(op_names))
			return 0;
		ops |= 1U << i;
		text += len;
	} while (*text++);
	return ops;
}

/* "20ms" or "10ms..50ms". Returns an exit status. */
int rule_parse_delay(struct rule *rule, const char *text)
{
	if (parse_time_range(text, &rule->min_delay, &rule->max_delay) ||
	    rule->min_delay > rule->max_delay || rule->max_delay > MAX_TIME)
		return misuse(
			"delay '%s': expected a time such as 20ms, or 10..50ms, of at most a day; "
			"the units are " TIME_UNITS,
			text);
	return 0;
}

/* Completes a new rule, and refuses one that no disk could have. Returns an exit status. */
int rule_check(struct rule *rule, bool has_range)
{
	const char *name = fault_names[rule->kind];
	unsigned beyond = rule->on & ~reach[rule->kind].possible;

	if (beyond)
		return misuse("--on %s: %s cannot apply to that", op_names[__builtin_ctz(beyond)],
			      name);
	if (rule->on & ON_FLUSH && has_range)
		return misuse("--on flush: a flush matches no range");
	if (rule->kind == FAULT_BAD && !has_range)
		return misuse("bad: needs --range or --file");
	if (rule->every && (!rule->lasts || rule->lasts > rule->every))
		return misuse("--every: needs --for, with a time that is no longer");
	if (rule->kind == FAULT_CUT && rule->times > 1)
		return misuse("--times: a cut happens once");
	if (rule->kind == FAULT_CUT)
		rule->times = 1;
	if (!rule->on)
		rule->on = reach[rule->kind].usual;
	return 0;
}

/* Whatever this returns, rule_free() must follow. Returns 0 or -EINVAL. */
int rule_parse(struct rule *rule, const char *text, size_t len)
{
	*rule = (struct rule){ .id = 0 };
	for (const char *end = text + len; text < end; text += len + 1) {
		len = MIN(strcspn(text, " "), (size_t)(end - text));
		records_add(&rule->records, "%.*s", (int)len, text);
	}
	if (opt_read(fields, rule, &rule->records) || rule->min_delay > rule->max_delay ||
	    rule->on & ~reach[rule->kind].possible || (rule->kind == FAULT_BAD && !rule->range))
		return -EINVAL;
	return rule->range ? ranges_parse(&rule->ranges, rule->range,
					  rule->kind == FAULT_BAD ? 1 << SECTOR_SHIFT : 1) :
			     0;
}

void rule_free(struct rule *rule)
{
	records_free(&rule->records);
	free(rule->ranges.items);
}

void rule_write(const struct rule *rule, FILE *out)
{
	struct records records = { NULL, 0 };

	opt_write(fields, rule, &records);
	for (int i = 0; i < records.count; i++)
		fprintf(out, "%s%s", i ? " " : "", records.items[i]);
	records_free(&records);
}

static const char *format_ops(char text[32], unsigned ops)
{
	char *end = text;

	*end = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(op_names); i++)
		if (ops >> i & 1)
			end += sprintf(end, "%s%s", end == text ? "" : ",", op_names[i]);
	return text;
}

/* A file's ranges can be thousands, so only a few are spelt out. */
static const char *format_ranges(char text[256], const struct rule *rule)
{
	if (!rule->range || strlen(rule->range) < 256)
		return rule->range;
	sprintf(text, "%.*s,...", (int)strcspn(rule->range, ","), rule->range);
	return text;
}

static void print_time(const char *before, int64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;

	for (; unit < ARRAY_SIZE(units) - 1 && ns % 1000 == 0; unit++)
		ns /= 1000;
	printf("%s%" PRId64 "%s", before, ns, units[unit]);
}

/* As one would type it. */
void rule_print(const struct rule *rule)
{
	char text[256];

	printf("%" PRId64 ": %s", rule->id, fault_names[rule->kind]);
	if (rule->kind == FAULT_DELAY)
		print_time(" ", rule->min_delay);
	if (rule->max_delay > rule->min_delay)
		print_time("..", rule->max_delay);
	if (rule->kind == FAULT_CUT)
		printf(" --keep %" PRId64 " --tear %" PRId64, rule->keep, rule->tear);
	printf("%s --on %s", rule->no_space ? " --errno ENOSPC" : "", format_ops(text, rule->on));
	if (rule->range)
		printf(" --range %s", format_ranges(text, rule));
	if (rule->after)
		printf(" --after %" PRId64, rule->after);
	if (rule->times)
		printf(" --times %" PRId64, rule->times);
	if (rule->lasts)
		print_time(" --for ", rule->lasts);
	if (rule->every)
		print_time(" --every ", rule->every);
	if (rule->chance < CERTAIN)
		printf(" --chance %g%%", 100.0 * (double)rule->chance / CERTAIN);
	printf(" --seed %" PRId64 " (hits: %" PRId64 ")\n", rule->seed, rule->hits);
}

void rule_print_json(const struct rule *rule)
{
	bool delay = rule->kind == FAULT_DELAY, cut = rule->kind == FAULT_CUT;
	char text[256];

	json_begin(NULL, '{');
	json_number("id", rule->id);
	json_string("kind", fault_names[rule->kind]);
	json_number("hits", rule->hits);
	json_string("on", format_ops(text, rule->on));
	json_string("range", format_ranges(text, rule));
	json_number("after", rule->after);
	json_number("times", rule->times ? rule->times : UNSET);
	json_number("for_ns", rule->lasts ? rule->lasts : UNSET);
	json_number("every_ns", rule->every ? rule->every : UNSET);
	json_fraction("chance", 100.0 * (double)rule->chance / CERTAIN);
	json_number("seed", rule->seed);
	json_string("errno", rule->kind != FAULT_ERROR ? NULL : rule->no_space ? "ENOSPC" : "EIO");
	json_number("min_delay_ns", delay ? rule->min_delay : UNSET);
	json_number("max_delay_ns", delay ? rule->max_delay : UNSET);
	json_number("keep", cut ? rule->keep : UNSET);
	json_number("tear", cut ? rule->tear : UNSET);
	json_end('}');
}
