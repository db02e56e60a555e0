// SPDX-License-Identifier: MIT
/* The targets and filters that are compiled in. No other file names one. */
#include "tables.h"
#include "settings.h"

/* clang-format off */
#define TARGETS(ROW) \
	ROW(tgt_null) \
	ROW(tgt_mem) \
	ROW(tgt_loop)

/* A request meets them from the top down, and its completion from the bottom up. */
#define FILTERS(ROW) \
	ROW(flt_delay) \
	ROW(flt_fault) \
	ROW(flt_record) \
	ROW(flt_power) \
	ROW(flt_replay)
/* clang-format on */

#define DECLARE_TARGET(name) extern const struct target name;
#define DECLARE_FILTER(name) extern const struct filter name;
#define ADDRESS(name)	     &name,

TARGETS(DECLARE_TARGET)
FILTERS(DECLARE_FILTER)

const struct target *const targets[] = { TARGETS(ADDRESS) NULL };
const struct filter *const filters[] = { FILTERS(ADDRESS) NULL };

/* NOLINTNEXTLINE(bugprone-sizeof-expression) */
_Static_assert(ARRAY_SIZE(filters) - 1 <= MAX_FILTERS, "raise MAX_FILTERS");

const struct target *target_by_name(const char *name)
{
	for_each_target(tgt)
		if (name && !strcmp((*tgt)->name, name))
			return *tgt;
	return NULL;
}

/* "null, mem or loop" */
const char *target_names(void)
{
	static char text[256];
	char *end = text;

	for_each_target(tgt)
		end += sprintf(end, "%s%s",
			       tgt == targets ? "" :
			       tgt[1]	      ? ", " :
						" or ",
			       (*tgt)->name);
	return text;
}

/* The row for a record of a device's settings, whichever table has it; or NULL. */
const struct opt *tables_find_setting(const char *record)
{
	const struct opt *opt = opt_find(settings_options, record);

	for_each_target(tgt)
		opt = opt ? opt : opt_find((*tgt)->options, record);
	for_each_filter(flt)
		opt = opt ? opt : opt_find((*flt)->options, record);
	return opt;
}

/* Whether any filter may hold or fail the device's requests on purpose. */
bool tables_has_meddler(const struct settings *set)
{
	for_each_filter(flt)
		if ((*flt)->has_meddled && (*flt)->has_meddled(set))
			return true;
	return false;
}

bool tables_has_file(const struct settings *set)
{
	for_each_filter(flt)
		if ((*flt)->has_file && (*flt)->has_file(set))
			return true;
	return false;
}
