/* SPDX-License-Identifier: MIT */
#ifndef REMOVE_H
#define REMOVE_H

#include "base.h"

struct removal {
	int id;
	int64_t token;		/* that the device must have, or 0 */
	bool all, async, force; /* as for `del` */
	bool pass_claimed;	/* leave a claimed disk in silence, even with force */
	bool is_strict;		/* see stop_report_loss() */
	bool spare_stacked;	/* force no disk out from under swap or another device */
};

int remove_device(struct removal *how);
int remove_own(int id, int64_t token);

#endif
