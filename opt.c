// SPDX-License-Identifier: MIT
/*
 * An option's value has three forms: as typed, as a record, and as a field of a struct.
 * opt_parse() checks the first. Command lines and state files are both lists of records, in which
 * every number is plain decimal. Whoever owns a table moves between those and its own struct.
 */
#include <stdarg.h>

#include "log.h"
#include "opt.h"
#include "parse.h"
#include "util.h"

static const struct {
	const char *placeholder;
	const char *expected;
} kinds[] = {
	[OPT_FLAG] = { "", "" },
	[OPT_NO_FLAG] = { "", "" },
	[OPT_BIT] = { "[0|1]", "0 or 1" },
	[OPT_SWITCH] = { "on|off", "on or off" },
	[OPT_NUMBER] = { "N", "a whole number" },
	[OPT_PERCENT] = { "PERCENT", "a whole percentage, such as 50 or 50%" },
	[OPT_DEVICE] = { "DEVICE", "a whole number, a name such as ublkb0, or a path to the disk" },
	[OPT_MASK] = { "MASK", "a hexadecimal number" },
	[OPT_SIZE] = { "SIZE", "a size in whole bytes, such as 4096, 64k or 1GiB" },
	[OPT_DISK_SIZE] = { "SIZE", "a size, such as 4096, 64k or 1.5GiB" },
	[OPT_NEW_SIZE] = { "[+]SIZE", "a size, such as 4096, 1.5GiB or +64M" },
	[OPT_OFFSET] = { "OFFSET", "a count of sectors such as 2048s, or a size such as 1M" },
	[OPT_TIME] = { "TIME", "a time with its unit (" TIME_UNITS "), such as 20ms" },
	[OPT_POLL] = { "auto|off|USEC", "auto, off or a number of microseconds" },
	[OPT_TEXT] = { "NAME", "a name" },
	[OPT_FILE] = { "FILE", "a file's name" },
	[OPT_CPUS] = { "LIST", "a list of CPUs, such as 0,2-3" },
};

#define FIELD(type, values, opt) (*(type *)((char *)(values) + (opt)->field))

void records_add(struct records *records, const char *fmt, ...)
{
	va_list ap;

	va_start(ap, fmt);
	APPEND(records->items, records->count) = xvformat(fmt, ap);
	va_end(ap);
}

static const char *last_value(const struct records *records, const char *name, size_t len)
{
	for (int i = records->count - 1; i >= 0; i--)
		if (!strncmp(records->items[i], name, len) && records->items[i][len] == '=')
			return records->items[i] + len + 1;
	return NULL;
}

/* NULL if there is none. */
const char *records_get(const struct records *records, const char *name)
{
	return last_value(records, name, strlen(name));
}

/* Removes the last record of that name, and returns it for the caller to free; or NULL. */
char *records_take(struct records *records, const char *name)
{
	const char *value = records_get(records, name);

	for (int i = 0; value && i < records->count; i++) {
		char *record = records->items[i];

		if (record != value - strlen(name) - 1)
			continue;
		memmove(records->items + i, records->items + i + 1,
			(--records->count - i) * sizeof(record));
		return record;
	}
	return NULL;
}

bool records_is_last(const struct records *records, int index)
{
	const char *record = records->items[index];
	size_t len = strcspn(record, "=");

	return last_value(records, record, len) == record + len + 1;
}

void records_free(struct records *records)
{
	while (records->count)
		free(records->items[--records->count]);
	free(records->items);
	records->items = NULL;
}

/* The name of its record. */
const char *opt_key(const struct opt *opt)
{
	return opt->name + (opt->kind == OPT_NO_FLAG ? strlen("no-") : 0);
}

const char *opt_placeholder(const struct opt *opt)
{
	return opt->placeholder ? opt->placeholder : kinds[opt->kind].placeholder;
}

static int parse_value(const struct opt *opt, const char *arg, int64_t *value)
{
	cpu_set_t cpus;
	char *end;

	switch (opt->kind) {
	case OPT_FLAG:
	case OPT_NO_FLAG:
		*value = opt->kind == OPT_FLAG;
		return 0;
	case OPT_BIT:
		*value = !arg || !strcmp(arg, "1");
		return *value || !strcmp(arg, "0") ? 0 : -EINVAL;
	case OPT_SWITCH:
		*value = !strcmp(arg, "on");
		return *value || !strcmp(arg, "off") ? 0 : -EINVAL;
	case OPT_NUMBER:
		return parse_number(arg, value);
	case OPT_PERCENT:
		return parse_percent(arg, value);
	case OPT_DEVICE:
		return parse_device(arg, value);
	case OPT_MASK:
		*value = strtoll(arg, &end, 16);
		return end == arg || *end ? -EINVAL : 0;
	case OPT_SIZE:
	case OPT_DISK_SIZE:
	case OPT_NEW_SIZE:
		return parse_size(arg + (opt->kind == OPT_NEW_SIZE && *arg == '+'),
				  opt->kind != OPT_SIZE, value);
	case OPT_OFFSET:
		return parse_offset(arg, value);
	case OPT_TIME:
		return parse_time(arg, value);
	case OPT_POLL:
		*value = strcmp(arg, "off") ? UNSET : 0;
		return !*value || !strcmp(arg, "auto") ? 0 : parse_number(arg, value);
	case OPT_TEXT:
	case OPT_FILE:
		return *arg ? 0 : -EINVAL;
	case OPT_CPUS:
		return parse_cpus(arg, &cpus);
	}
	return -EINVAL;
}

static bool in_range(const struct opt *opt, int64_t value)
{
	if (opt->kind < OPT_NUMBER || opt->kind >= OPT_TEXT)
		return value == 0 || value == 1;
	return (value >= opt->min && value <= opt->max) || value == opt->initial;
}

static const char *format_limit(char *buf, const struct opt *opt, int64_t value)
{
	const char *unit = "";

	if (opt->kind == OPT_TIME) {
		static const char *const units[] = { "ns", "us", "ms", "s" };
		size_t i = 0;

		for (; i + 1 < ARRAY_SIZE(units) && value % 1000 == 0; i++)
			value /= 1000;
		sprintf(buf, "%" PRId64 "%s", value, units[i]);
		return buf;
	}
	if (opt->kind >= OPT_SIZE && opt->kind <= OPT_OFFSET) {
		for (unit = "BKMGTPE"; value && value % KIB == 0; unit++)
			value /= KIB;
	}
	sprintf(buf, "%" PRId64 "%.1s", value, unit);
	return buf;
}

/* losetup counts a bare offset in bytes. 32256 is where the first partition of an old disk lies. */
static bool could_be_bytes(const char *arg)
{
	int64_t number;

	return !parse_number(arg, &number) && number >= 32256 && number % 512 == 0;
}

/* Checks a value as it was typed, and unless it is text, sets *value. Returns an exit status. */
int opt_parse(const struct opt *opt, const char *arg, int64_t *value)
{
	int err = parse_value(opt, arg, value);
	char min[24], max[24];

	if (opt->kind == OPT_OFFSET && could_be_bytes(arg))
		return misuse("--%s %s: could be sectors or bytes; write %ss or %sb", opt->name,
			      arg, arg, arg);
	if (err == -EXDEV)
		return misuse("%s: is a partition; name its whole disk", arg);
	if (err == -ENOTBLK)
		return misuse("%s: is not a ublk disk", arg);
	if (err == -EINVAL && opt->kind == OPT_DEVICE)
		return misuse("device '%s': expected %s", arg, kinds[opt->kind].expected);
	if (err == -EINVAL)
		return misuse("--%s '%s': expected %s", opt->name, arg, kinds[opt->kind].expected);
	if (err || !in_range(opt, *value))
		return misuse(
			"--%s '%s': must be from %s to %s", opt->name, arg,
			format_limit(min, opt, opt->min),
			format_limit(max, opt, opt->kind == OPT_CPUS ? MAX_CPUS - 1 : opt->max));
	return 0;
}

/* The row for a record, or for a bare name. NULL if the table has none. */
const struct opt *opt_find(const struct opt *table, const char *record)
{
	size_t len = strcspn(record, "=");

	for_each_opt(opt, table)
		if (strlen(opt->name) == len && !strncmp(opt->name, record, len))
			return opt;
	return NULL;
}

/* Sets every field of the table's struct. Its texts point into the records. */
int opt_read(const struct opt *table, void *values, const struct records *records)
{
	int err = 0;

	for_each_opt(opt, table) {
		const char *text = records_get(records, opt_key(opt));
		int64_t value = opt->initial;

		if (opt->field == OPT_IGNORED)
			continue;
		if (text &&
		    (opt->kind >= OPT_TEXT ? parse_value(opt, text, &value) :
					     parse_number(text, &value) || !in_range(opt, value))) {
			err = -EINVAL;
			text = NULL;
			value = opt->initial;
		}
		if (opt->kind >= OPT_TEXT)
			FIELD(const char *, values, opt) = text;
		else if (opt->kind >= OPT_NUMBER)
			FIELD(int64_t, values, opt) = value;
		else
			FIELD(bool, values, opt) = value;
	}
	return err;
}

/* Brings the records up to date with every field that is set. */
void opt_write(const struct opt *table, const void *values, struct records *records)
{
	for_each_opt(opt, table) {
		const char *before = records_get(records, opt_key(opt)), *text;
		char number[24];

		if (opt->kind >= OPT_TEXT) {
			text = FIELD(const char *, values, opt);
		} else {
			int64_t value = opt->kind >= OPT_NUMBER ? FIELD(int64_t, values, opt) :
								  FIELD(bool, values, opt);

			sprintf(number, "%" PRId64, value);
			text = value == UNSET ? NULL : number;
		}
		if (text && (!before || strcmp(before, text)))
			records_add(records, "%s=%s", opt_key(opt), text);
	}
}
