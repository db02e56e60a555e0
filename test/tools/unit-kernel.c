// SPDX-License-Identifier: MIT
/* Exits as kernel_check() does on the kernel release that is its argument. */
#include <sys/utsname.h>

#include "kernel.h"

static const char *release;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name for a replacement */
int __wrap_uname(struct utsname *uts)
{
	snprintf(uts->release, sizeof(uts->release), "%s", release);
	return 0;
}

int main(int argc, char **argv)
{
	release = argv[argc - 1];
	return kernel_check();
}
