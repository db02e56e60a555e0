// SPDX-License-Identifier: MIT
/*
 * Exits with 0 if the budget grants as many MiB as its argument says. It reads cgroups from ./proc
 * and ./sys, since Debian's kernels have no memory controller of cgroup v1.
 */
#include "budget.h"
#include "util.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for a replacement and the original */
ssize_t __real_read_text(char *buf, size_t size, const char *path_fmt, ...);

ssize_t __wrap_read_text(char *buf, size_t size, const char *path_fmt, ...)
{
	char path[PATH_MAX];
	va_list ap;

	va_start(ap, path_fmt);
	vsnprintf(path, sizeof(path), path_fmt, ap);
	va_end(ap);
	return __real_read_text(buf, size, ".%s", path);
}
/* NOLINTEND(bugprone-reserved-identifier) */

int main(int argc, char **argv)
{
	return !budget_take(strtol(argv[argc - 1], NULL, 10) * MIB, 0);
}
