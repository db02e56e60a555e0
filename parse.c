// SPDX-License-Identifier: MIT
/* Numbers as people type them. All return 0, -EINVAL, or -ERANGE for one that is too large. */
#include <ctype.h>
#include <strings.h>

#include "parse.h"
#include "sysfs.h"

/* Reads decimal digits, with no sign or space before them, and moves *text past them. */
static int take_digits(const char **text, int64_t *value)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return -EINVAL;
	errno = 0;
	*value = strtoll(*text, &end, 10);
	*text = end;
	return errno == ERANGE ? -ERANGE : 0;
}

int parse_number(const char *text, int64_t *value)
{
	int err = take_digits(&text, value);

	return *text ? -EINVAL : err;
}

/* Reads a number such as 1.5 and its unit. The product must be whole, unless it may be rounded. */
static int parse_scaled(const char *text, int64_t (*unit_of)(const char *), int64_t bare_unit,
			bool round_down, int64_t *value)
{
	int64_t whole, fraction = 0, scale = 1, unit;
	int err = take_digits(&text, &whole);
	__int128 product;

	if (err)
		return err;
	if (*text == '.') {
		for (text++; isdigit((unsigned char)*text) && scale < SEC * SEC;
		     text++, scale *= 10)
			fraction = fraction * 10 + *text - '0';
		if (scale == 1)
			return -EINVAL;
	}
	unit = *text ? unit_of(text + (*text == ' ')) : bare_unit;
	product = (__int128)fraction * unit;
	if (!unit || (product % scale && (!round_down || unit == 1)))
		return -EINVAL;
	product = product / scale + (__int128)whole * unit;
	if (product > INT64_MAX)
		return -ERANGE;
	*value = (int64_t)product;
	return 0;
}

static int64_t size_unit(const char *suffix)
{
	static const char letters[] = "bkmgtpe";
	const char *letter = *suffix ? strchr(letters, tolower((unsigned char)*suffix)) : NULL;

	if (!letter)
		return 0;
	if (suffix[1] &&
	    (letter == letters || (strcasecmp(suffix + 1, "b") && strcasecmp(suffix + 1, "ib"))))
		return 0;
	return 1LL << (10 * (letter - letters));
}

int parse_size(const char *text, bool round_down, int64_t *bytes)
{
	return parse_scaled(text, size_unit, 1, round_down, bytes);
}

static int64_t offset_unit(const char *suffix)
{
	return strcasecmp(suffix, "s") ? size_unit(suffix) : 1 << SECTOR_SHIFT;
}

/* A bare number counts sectors. */
int parse_offset(const char *text, int64_t *bytes)
{
	return parse_scaled(text, offset_unit, 1 << SECTOR_SHIFT, false, bytes);
}

int parse_percent(const char *text, int64_t *value)
{
	int err = take_digits(&text, value);

	return *text && strcmp(text, "%") ? -EINVAL : err;
}

static int64_t percent_unit(const char *suffix)
{
	return strcmp(suffix, "%") ? 0 : 10000;
}

/* A percentage that may have a fraction, in parts per million. */
int parse_ppm(const char *text, int64_t *value)
{
	return parse_scaled(text, percent_unit, percent_unit("%"), false, value);
}

/* "ublkb0", or "ublkc0". -EXDEV for a partition. */
static int parse_node_name(const char *name, int64_t *id)
{
	int err;

	if (strncmp(name, "ublkb", 5) && strncmp(name, "ublkc", 5))
		return -EINVAL;
	name += 5;
	err = take_digits(&name, id);
	if (err || !*name)
		return err;
	return *name == 'p' && !parse_number(name + 1, id) ? -EXDEV : -EINVAL;
}

/* An id, a node's name or path, or a link to a node. -ENOTBLK for some other file. */
int parse_device(const char *text, int64_t *id)
{
	char name[DISK_NAME_SIZE];
	int err = parse_number(text, id);
	struct stat st;

	if (err == -EINVAL)
		err = parse_node_name(strncmp(text, "/dev/", 5) ? text : text + 5, id);
	if (err != -EINVAL || stat(text, &st))
		return err;
	if (!S_ISBLK(st.st_mode) || !sysfs_name_of(st.st_rdev, name))
		return -ENOTBLK;
	err = parse_node_name(name, id);
	return err == -EINVAL ? -ENOTBLK : err;
}

static int64_t time_unit(const char *suffix)
{
	/* clang-format off */
	static const struct {
		int64_t ns;
		const char *names[5];
	} units[] = {
		{ 1, { "ns", "nsec" } },
		{ USEC, { "us", "µs", "μs", "usec" } },
		{ MSEC, { "ms", "msec" } },
		{ SEC, { "s", "sec", "secs", "second", "seconds" } },
		{ 60 * SEC, { "m", "min", "mins", "minute", "minutes" } },
		{ 3600 * SEC, { "h", "hr", "hrs", "hour", "hours" } },
		{ 86400 * SEC, { "d", "day", "days" } },
	};
	/* clang-format on */

	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		for (size_t j = 0; j < ARRAY_SIZE(units[i].names) && units[i].names[j]; j++)
			if (!strcasecmp(suffix, units[i].names[j]))
				return units[i].ns;
	return 0;
}

/* Only zero needs no unit. */
int parse_time(const char *text, int64_t *ns)
{
	return parse_scaled(text, time_unit, !strcmp(text, "0"), false, ns);
}

/* "20ms", "1ms..2s", or "5..50ms" with one unit for both ends. */
int parse_time_range(const char *text, int64_t *min_ns, int64_t *max_ns)
{
	const char *dots = strstr(text, ".."), *last = dots ? dots + 2 : text;
	const char *unit = last + strspn(last, "0123456789. ");
	char first[64];

	if (snprintf(first, sizeof(first), "%.*s", dots ? (int)(dots - text) : INT_MAX, text) >=
	    (int)sizeof(first))
		return -EINVAL;
	return parse_time(last, max_ns) ?:
		       parse_scaled(first, time_unit, time_unit(unit) ?: !strcmp(first, "0"), false,
				    min_ns);
}

/* "0,2-3" or "[0, 2-3]" */
int parse_cpus(const char *text, cpu_set_t *cpus)
{
	bool bracket = *text == '[';

	CPU_ZERO(cpus);
	text += bracket;
	for (;; text++) {
		int64_t first = 0, last;
		int err;

		text += strspn(text, " ");
		err = take_digits(&text, &first);
		last = first;
		if (!err && *text == '-') {
			text++;
			err = take_digits(&text, &last);
		}
		if (err || first > last)
			return err ? err : -EINVAL;
		if (last >= MAX_CPUS)
			return -ERANGE;
		for (; first <= last; first++)
			CPU_SET(first, cpus);
		text += strspn(text, " ");
		if (*text != ',')
			return strcmp(text, bracket ? "]" : "") ? -EINVAL : 0;
	}
}
