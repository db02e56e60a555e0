/* SPDX-License-Identifier: MIT */
#ifndef PAUSE_H
#define PAUSE_H

#include "base.h"

int pause_init(int wake_fd);
int pause_fd(void);
bool pause_wanted(void);
void pause_enter(void);
void pause_park(void);
void pause_leave(void);
void pause_wake_threads(void);
void pause_end(void);
int pause_begin(int64_t timeout);

#endif
