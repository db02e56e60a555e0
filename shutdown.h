/* SPDX-License-Identifier: MIT */
#ifndef SHUTDOWN_H
#define SHUTDOWN_H

#include "base.h"

bool shutdown_is_systemd(pid_t pid);
bool shutdown_is_final_stage(void);
void shutdown_leave_unit(void);
bool shutdown_is_service_waiting(void);
int shutdown_release_disk(const char *name, bool is_final_stage);

#endif
