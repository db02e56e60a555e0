#!/bin/bash
# SPDX-License-Identifier: MIT
# A mem disk takes the memory that its cgroup can reclaim from dentries, and gets nobody killed.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

[[ -z ${SANITIZED-} ]] || skip 'a sanitized server takes most of the cgroup'
# Negative dentries with long names fill the cgroup.
mount_new_file_system ext4 fs
limited dentries memory.max max
inside dentries python3 -IS -c '
import os
for n in range(40000): os.access("fs/%0250d" % n, 0)'
holds "$(awk '/^slab_reclaimable/ {print $2}' /sys/fs/cgroup/dentries/memory.stat) > 18 << 20"
echo 32M >/sys/fs/cgroup/dentries/memory.max
DEV=$(inside dentries ublk add mem -q 1)
put /dev/zero "$DEV" count=8
ublk del "$DEV"
grep -qx 'oom_kill 0' /sys/fs/cgroup/dentries/memory.events
eventually rmdir /sys/fs/cgroup/dentries
umount fs
