/* SPDX-License-Identifier: MIT */
#ifndef EXTENTS_H
#define EXTENTS_H

#include "ranges.h"

struct extent_query {
	const char *file;
	const char *disk;	    /* its name, such as ublkb0 */
	bool for_reads, for_writes; /* the requests that are to be matched */
	int limit;		    /* of ranges */
};

int extents_find(const struct extent_query *query, struct ranges *ranges);

#endif
