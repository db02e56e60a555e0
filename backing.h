/* SPDX-License-Identifier: MIT */
#ifndef BACKING_H
#define BACKING_H

#include "io.h"

bool backing_start(struct queue *q, struct io *io);
bool backing_continue(struct queue *q, struct io *io, int res);
const char *backing_error(const struct queue *q, const struct io *io);

#endif
