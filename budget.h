/* SPDX-License-Identifier: MIT */
#ifndef BUDGET_H
#define BUDGET_H

#include "base.h"

bool budget_take(int64_t bytes, int64_t margin);
bool budget_take_buffer(int64_t bytes, bool from_reserve);
int64_t budget_total(void);
int64_t budget_cgroup_limit(void);
bool budget_is_small(void);
void budget_guard(const char *disk);
void budget_watch(void);

#endif
