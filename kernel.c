// SPDX-License-Identifier: MIT
/*
 * Kernels whose driver follows a null pointer in the first ADD_DEV. They have the commit "ublk:
 * implement NUMA-aware memory allocation" without the one that sets up the tag set before it.
 */
#include <sys/utsname.h>

#include "kernel.h"
#include "log.h"

#define OVERRIDE "UBLK_ALLOW_BROKEN_KERNEL"

/* A release is the prefix, a number in the range, and the suffix or, for NULL, anything. */
static const struct broken_kernel {
	const char *prefix;
	unsigned long first, last;
	const char *suffix;
} broken_kernels[] = {
	{ "6.18.", 4, 5, NULL },
	{ "6.17.0-", 35, 40, "-generic" },
	{ "6.17.0-", 1019, 1019, "-aws" },
	{ "6.17.0-", 1015, 1020, "-azure" },
};

static bool is_affected(const char *release, const struct broken_kernel *broken)
{
	unsigned long number;
	char *rest;

	if (strncmp(release, broken->prefix, strlen(broken->prefix)))
		return false;
	number = strtoul(release + strlen(broken->prefix), &rest, 10);
	return number >= broken->first && number <= broken->last &&
	       (!broken->suffix || !strncmp(rest, broken->suffix, strlen(broken->suffix)));
}

/* Refuses to add a device on such a kernel. Returns an exit status. */
int kernel_check(void)
{
	const char *override = getenv(OVERRIDE);
	struct utsname uts;

	if ((override && !strcmp(override, "1")) || uname(&uts))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(broken_kernels); i++) {
		const struct broken_kernel *broken = &broken_kernels[i];

		if (is_affected(uts.release, broken))
			return fail(
				"Linux %s: its ublk driver crashes the kernel when a device is added; "
				"boot %s%lu%s or later, or set " OVERRIDE "=1 if yours is patched",
				uts.release, broken->prefix, broken->last + 1,
				broken->suffix ? broken->suffix : "");
	}
	return 0;
}
