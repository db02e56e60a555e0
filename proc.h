/* SPDX-License-Identifier: MIT */
#ifndef PROC_H
#define PROC_H

#include "base.h"

void proc_pin(void);
void proc_unpin(void);
FILE *proc_fopen(const char *name);
pid_t proc_self(void);
bool proc_sees_all(void);
bool proc_holds(pid_t pid, const char *name);
const char *proc_holders(const char *name, pid_t *first);
const char *proc_find_mappers(const char *name);
int proc_list_holders(const char *name, pid_t **pids);
void proc_ignore_own_files(void);
bool proc_has_inherited(const char *name);
int64_t proc_get_status_field(pid_t pid, const char *key, int base);
bool proc_is_doomed(pid_t pid);
bool proc_descends_from(pid_t pid, pid_t ancestor);
void proc_children(pid_t pid, pid_t **list, int *count);
bool proc_signal(pid_t pid, int sig);
bool proc_running(pid_t pid);
bool proc_is_exiting(pid_t pid);

#endif
