/* SPDX-License-Identifier: MIT */
#ifndef FILEMAP_H
#define FILEMAP_H

#include "ublk.h"

/* A file's page cache, mapped. A process has at most one. */
struct filemap {
	int fd;
	char *base; /* NULL if the file cannot be served so */
	uint64_t size;
};

void filemap_open(struct filemap *map, int fd, uint64_t size);
int filemap_read(const struct filemap *map, struct request *req, uint64_t pos);
int filemap_write(const struct filemap *map, struct request *req, uint64_t pos);

#endif
