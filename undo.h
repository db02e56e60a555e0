/* SPDX-License-Identifier: MIT */
#ifndef UNDO_H
#define UNDO_H

#include "overlay.h"

#define UNDO_AREA (256 * MIB) /* at the start of the store, before the bytes of the disk */

int undo_open(const struct overlay *disk);
bool undo_file_is_powered(int fd);
bool undo_is_open(void);
int undo_require(const char *path);
bool undo_is_powered(void);
uint64_t undo_get_cut_count(void);
int undo_before_change(const struct request *req, uint64_t *note);
void undo_after_change(const struct request *req, uint64_t note, bool fua);
void undo_flush(void);
int64_t undo_power_off(unsigned keep_percent, uint64_t seed, uint64_t tear, int64_t *kept);
void undo_forget(void);
int undo_play_back(void);
void undo_power_on(void);

#endif
