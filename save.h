/* SPDX-License-Identifier: MIT */
#ifndef SAVE_H
#define SAVE_H

#include "base.h"

int save_disk(int id, const char *file, bool force, bool is_private);

#endif
