#!/bin/bash
# SPDX-License-Identifier: MIT
# A write fails with ENOSPC. The server lives, earlier data stays, and discard makes room again.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

check() {
	put data "$DEV"
	refuses 1 'No space left' dd if=/dev/zero of="$DEV" bs=1M seek=4 oflag=direct status=none
	holds "$(field allocated) > $1 << 20"
	starts_with "$DEV" data
	blkdiscard -o 4M "$DEV"
	put data "$DEV" seek=2000
	del
}

noise data 4M
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p /sys/fs/cgroup/small/inner
echo 96M >/sys/fs/cgroup/small/memory.max
add -t mem -s 4G
field pid >/sys/fs/cgroup/small/inner/cgroup.procs
check 48
eventually rmdir /sys/fs/cgroup/small/inner /sys/fs/cgroup/small

add -t mem -s 4G
check 400

# With less free than the reserve, a loop still has buffers for its misses to run together.
add -t mem -s 4M
lower=$ID
add -t loop -f "$DEV" --buffered_io -q 1
upper=$DEV
add -t mem -s 4G
refuses 1 'No space left' put /dev/zero "$DEV"
fallocate -l 8M ballast
echo 1 >/proc/sys/vm/drop_caches
ublk fault "$lower" hang >/dev/null
for n in 1 2 3 4; do peek "$upper" bs=64k skip=$((n * 12)) & done
eventually eval '[[ $(xargs <"/sys/block/ublkb$lower/inflight") == "4 0" ]]'
ublk fault "$lower" clear >/dev/null
wait
rm ballast
del
ublk del "$upper"
ublk del "$lower"
