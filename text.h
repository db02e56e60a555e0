/* SPDX-License-Identifier: MIT */
#ifndef TEXT_H
#define TEXT_H

#include "base.h"

size_t text_get_printable_length(const char *text, size_t len);

#endif
