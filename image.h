/* SPDX-License-Identifier: MIT */
#ifndef IMAGE_H
#define IMAGE_H

#include "base.h"

int image_open(const char *file, bool *has_lease);
bool image_is_remote(int fd);
bool image_is_leased(int fd);
void image_release(int fd);
char *image_stamp(int fd);

#endif
