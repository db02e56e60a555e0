// SPDX-License-Identifier: MIT
/* Maps the first page of a file, closes the file, prints "mapped", and waits for a signal. */
#include "tool.h"

int main(int argc, char **argv)
{
	int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;

	if (mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0) == MAP_FAILED)
		err(1, "cannot map");
	close(fd);
	puts("mapped");
	fflush(stdout);
	return pause();
}
