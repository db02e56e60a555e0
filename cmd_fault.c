// SPDX-License-Identifier: MIT
/* `ublk fault`. The server's half is flt_fault.c. */
#include <strings.h>

#include "bounded.h"
#include "cmd.h"
#include "dev.h"
#include "extents.h"
#include "parse.h"
#include "rpc.h"
#include "rule.h"

struct order {
	int id;
	const char *verb, *operand; /* for the server */
	struct rule rule;
	const char *error, *on, *file, *chance;
	bool json;
};

#define AT(member) offsetof(struct order, member)

/* clang-format off */
static const struct opt options[] = {
	{ "on", 0, OPT_TEXT, AT(on), .help = "some of read,write,flush,discard",
	  .placeholder = "LIST" },
	{ "range", 0, OPT_TEXT, AT(rule.range), .help = "only requests that touch these bytes",
	  .placeholder = "START+LENGTH" },
	{ "file", 0, OPT_FILE, AT(file), .help = "the same, for the blocks that this file has now" },
	{ "after", 0, OPT_NUMBER, AT(rule.after), .max = INT64_MAX,
	  .help = "let that many matching requests pass first" },
	{ "times", 0, OPT_NUMBER, AT(rule.times), 1, INT64_MAX, UNSET,
	  .help = "strike at most that often" },
	{ "for", 0, OPT_TIME, AT(rule.lasts), 1, 86400 * SEC, UNSET,
	  .help = "be in force for that long" },
	{ "every", 0, OPT_TIME, AT(rule.every), 1, 86400 * SEC, UNSET,
	  .help = "and again, at that period" },
	{ "chance", 0, OPT_TEXT, AT(chance), .help = "strike that share of them, such as 0.5%",
	  .placeholder = "PERCENT" },
	{ "seed", 0, OPT_NUMBER, AT(rule.seed), 0, INT64_MAX, UNSET,
	  .help = "makes every choice repeatable (default: picked, and listed)" },
	{ "errno", 0, OPT_TEXT, AT(error), .help = "for error: EIO or ENOSPC" },
	{ "keep", 0, OPT_PERCENT, AT(rule.keep), .max = 100, .help = "for cut: as for power off" },
	{ "tear", 0, OPT_SIZE, AT(rule.tear), 512, GIB, 4096, .help = "for cut: as for power off" },
	{ "json", 0, OPT_FLAG, AT(json), .help = "list the rules as JSON" },
	{},
};
/* clang-format on */

static int read_conditions(struct order *order, const struct records *values)
{
	struct rule *rule = &order->rule;

	if (order->error && rule->kind != FAULT_ERROR)
		return misuse("--errno: goes with error");
	if ((records_get(values, "keep") || records_get(values, "tear")) && rule->kind != FAULT_CUT)
		return misuse("--keep and --tear: go with cut");
	rule->no_space = order->error && !strcasecmp(order->error, "ENOSPC");
	if (order->error && !rule->no_space && strcasecmp(order->error, "EIO"))
		return misuse("--errno '%s': expected EIO or ENOSPC", order->error);
	rule->on = order->on ? rule_parse_ops(order->on) : 0;
	if (order->on && !rule->on)
		return misuse("--on '%s': expected some of read,write,flush,discard", order->on);
	rule->chance = CERTAIN;
	if (order->chance && (parse_ppm(order->chance, &rule->chance) || rule->chance > CERTAIN))
		return misuse("--chance '%s': expected a percentage from 0 to 100, such as 0.5%%",
			      order->chance);
	if (rule->range && order->file)
		return misuse("--range and --file: two values for one setting");
	if (rule->range &&
	    (ranges_parse(&rule->ranges, rule->range, 1) || rule->ranges.count > MAX_RANGES))
		return misuse("--range '%s': expected START+LENGTH in bytes, such as 1M+4k",
			      rule->range);
	rule->times = MAX(rule->times, 0);
	rule->lasts = MAX(rule->lasts, 0);
	rule->every = MAX(rule->every, 0);
	SET_DEFAULT(rule->seed, (int64_t)(hash64(now()) >> 34));
	return rule_check(rule, rule->range || order->file);
}

/* Touches nothing. The caller frees the rule's ranges. */
static int read_order(struct order *order, const struct args *args)
{
	const char *kind = args->words[0], *operand = kind ? args->words[1] : NULL;
	struct rule *rule = &order->rule;
	int64_t number;

	*order = (struct order){ .id = args->nr_ids ? args->ids[0] : 0,
				 .verb = "add",
				 .operand = operand };
	opt_read(options, order, &args->values);
	if (order->json && kind)
		return misuse("--json: is for the list of rules");
	if (!kind || !strcmp(kind, "clear")) {
		order->verb = kind ? kind : order->json ? "json" : "list";
		for_each_opt(opt, options)
			if (records_get(&args->values, opt->name) && opt->field != AT(json))
				return misuse("--%s: needs a kind of fault; see 'ublk help fault'",
					      opt->name);
		return operand && parse_number(operand, &number) ?
			       misuse("clear '%s': expected a rule's number", operand) :
			       0;
	}
	while (fault_names[rule->kind] && strcmp(fault_names[rule->kind], kind))
		rule->kind++;
	if (rule->kind == NR_FAULTS)
		return misuse("%s: expected error, bad, corrupt, drop, delay, hang, cut or clear",
			      kind);
	if (rule->kind == FAULT_DELAY && rule_parse_delay(rule, operand ? operand : ""))
		return EXIT_USAGE;
	if (rule->kind != FAULT_DELAY && operand)
		return misuse("%s: unexpected argument", operand);
	return read_conditions(order, &args->values);
}

/* A rule for requests that the disk never gets would silently test nothing. */
static int check_reach(const struct order *order, const struct dev *dev)
{
	unsigned named = order->on ? order->rule.on : 0;

	if (named & ON_FLUSH && !dev->set.write_cache)
		return fail("%s: gets no flushes, since its write cache is off", dev->path);
	if (dev->set.read_only && !(order->rule.on & ON_READ))
		return fail("%s: is read-only, and gets only reads", dev->path);
	if (named & ON_DISCARD && dev->set.no_discard)
		return fail("%s: gets no discards, since it has --no-discard", dev->path);
	return 0;
}

static int ask(void *arg)
{
	struct order *order = arg;
	struct rule *rule = &order->rule;
	struct extent_query query;
	char *text = NULL;
	struct dev dev;
	size_t len;
	FILE *out;

	if (dev_require(&dev, order->id))
		return EXIT_FAILURE;
	if (strcmp(order->verb, "add"))
		return rpc_call(&dev,
				(const char *[]){ "fault", order->verb, order->operand, NULL }, -1);
	query = (struct extent_query){ order->file, dev_name(&dev), rule->on & ON_READ,
				       rule->on & ON_WRITE, MAX_RANGES };
	step("finding the blocks of %s", order->file ? order->file : "the rule");
	if ((dev.has_state && check_reach(order, &dev)) ||
	    (order->file && extents_find(&query, &rule->ranges)))
		return EXIT_FAILURE;
	if (rule->ranges.count) {
		rule->range = ranges_format(&rule->ranges);
		rule->on &= ~ON_FLUSH;
	}
	if (!dev.set.write_cache)
		rule->on &= ~ON_FLUSH;
	out = open_memstream(&text, &len);
	if (!out)
		return fail("out of memory");
	rule_write(rule, out);
	fclose(out);
	return rpc_call(&dev, (const char *[]){ "fault", "add", text, NULL }, -1);
}

static int check(const struct args *args)
{
	struct order order;
	int status = read_order(&order, args);

	free(order.rule.ranges.items);
	return status;
}

static int run(struct args *args)
{
	static struct order order;
	int status = read_order(&order, args);

	return status ? status : bounded(ask, &order);
}

const struct command cmd_fault = {
	.name = "fault",
	.usage =
		"DEVICE [error|bad|corrupt|drop|delay TIME[..TIME]|hang|cut [OPTIONS] | clear [NUMBER]]",
	.summary = "Make a live disk fail on demand, or list or clear its rules",
	.takes = TAKES_DEVICE,
	.options = { options },
	.max_words = 2,
	.check = check,
	.run = run,
};
