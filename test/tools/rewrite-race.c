// SPDX-License-Identifier: MIT
/*
 * Rewrites the first 2 MiB of a disk while a process on another CPU writes its backing file back.
 * Fails if a write, a flush or a sync of the file does. Prints the bytes that were written last.
 *
 *   rewrite-race DISK BACKING SECONDS
 */
#include <sys/wait.h>

#include "tool.h"

int main(int argc, char **argv)
{
	char *contents = aligned_alloc(getpagesize(), 2 * MIB);
	int disk_fd, backing_fd, status;
	int64_t end;

	if (argc != 4)
		errx(2, "usage: rewrite-race DISK BACKING SECONDS");
	disk_fd = open(argv[1], O_RDWR | O_DIRECT);
	backing_fd = open(argv[2], O_RDONLY);
	end = now() + strtol(argv[3], NULL, 10) * SEC;
	for (int round = 0; !round || now() < end; round++) {
		pid_t child = fork();

		if (child < 0)
			err(1, "cannot fork");
		move_to_cpu(!child);
		if (!child) {
			usleep(20000 + round % 10 * 3000);
			_exit(sync_file_range(backing_fd, 0, 0, SYNC_FILE_RANGE_WRITE) ||
			      fsync(backing_fd));
		}
		for (int i = 0; i < 2 || !waitpid(child, &status, WNOHANG); i++) {
			off_t offset = i % 2 * MIB;

			if (pwrite(disk_fd, memset(contents + offset, round + i, MIB), MIB,
				   offset) != MIB)
				err(1, "round %d: cannot write", round);
		}
		if (status)
			errx(1, "round %d: cannot sync %s", round, argv[2]);
		if (fdatasync(disk_fd))
			err(1, "round %d: cannot flush", round);
	}
	return fwrite(contents, MIB, 2, stdout) != 2;
}
