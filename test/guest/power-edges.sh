#!/bin/bash
# SPDX-License-Identifier: MIT
# A flush does not cover a write that is still under way, and a discard frees a full disk.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
noise data 4k
add -t mem -s 4M -q 1 --write-cache on
same "$(field power)" on
kill -STOP "$(field pid)"
put data "$DEV" bs=4k &
eventually grep -qE '0 +1' "$SYS/inflight"
sync "$DEV" &
sync_pid=$!
eventually eval '(($(grep -c . /sys/kernel/debug/block/ublkb$ID/hctx0/busy) >= 2))'
kill -CONT "$(field pid)"
wait $sync_pid
wait
same "$(ublk power off "$ID" --keep 0%)" 'lost 4096 bytes, kept 0 unflushed'
same "$(field power)" off
ublk power on "$DEV"
cmp -n 4096 /dev/zero "$DEV"
del

limited small memory.max 96M
DEV=$(inside small ublk add -t mem --write-cache on -n "$ID")
put /dev/zero "$DEV" count=50 conv=fsync
refuses 1 'No space left' put /dev/zero "$DEV"
for mib in {0..9}; do blkdiscard -o "${mib}M" -l 1M "$DEV"; done
blkdiscard "$DEV"
holds "$(field allocated) < 4 << 20"
put /dev/zero "$DEV" count=50
del
eventually rmdir /sys/fs/cgroup/small
