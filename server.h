/* SPDX-License-Identifier: MIT */
#ifndef SERVER_H
#define SERVER_H

#include "ublk.h"

int server_open(struct dev *device, bool foreground, bool size_has_fraction);
const struct backing *server_backing(void);
char *server_saved_cpus(unsigned q_id);
int server_set_affinity(unsigned q_id, const cpu_set_t *cpus);
void server_cancel_filters(void);
int server_prepare(void);
int server_open_char(void);
int server_attach(void);
int server_pause(void);
void server_resume(void);
void server_set_commands(int (*serve)(struct dev *dev, struct call *call));
int server_run(bool abandoned);

#endif
