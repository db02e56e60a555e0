/* SPDX-License-Identifier: MIT */
#ifndef STOP_H
#define STOP_H

#include <signal.h>

#include "status.h"
#include "ublk.h"

#define STAND_DOWN_SIGNAL SIGURG /* does to a server what the command STAND_DOWN does */
#define STOP_CLAIMED	  3	 /* a status that leaves the message to the caller */

struct stop {
	bool force;			/* even if the disk is claimed... */
	bool spare_stacked;		/* ...unless by swap or another device */
	bool give_up_data;		/* even if its writes cannot be saved */
	bool is_strict;			/* see stop_report_loss() */
	int (*revive)(struct dev *dev); /* gets it a server; NULL if its server is asking */
};

bool stop_risks_data(const struct dev *dev);
int stop_report_loss(const struct dev *dev, const struct status *status, bool is_strict);
void stop_meddling(const struct dev *dev);
int stop_at_once(struct dev *dev);
int stop_disk(struct dev *dev, const struct stop *how);
int stop_bounded(int (*fn)(void *arg), void *arg);
void stop_forget(const struct dev *dev);
int stop_delete(const struct dev *dev, bool wait);
void stop_forget_stale(int id, bool id_is_ours);

#endif
