#!/bin/bash
# SPDX-License-Identifier: MIT
# Many RAM disks in one cgroup fail with ENOSPC, and get nobody killed.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

limited small memory.max 256M
for n in {0..12}; do
	inside small ublk add -t mem -n "$n" >/dev/null
	put /dev/zero "/dev/ublkb$n" bs=4k count=1
done
refuses 1 'No space left' put /dev/zero /dev/ublkb0
for n in {1..12}; do
	refuses 1 'No space left' put /dev/zero "/dev/ublkb$n" bs=64k
done

# All at once, from empty.
for n in {0..12}; do blkdiscard "/dev/ublkb$n"; done
for n in {0..12}; do
	refuses 1 'No space left' put /dev/zero "/dev/ublkb$n" &
	writers+=($!)
done
wait "${writers[@]}"
grep -qx 'max 0' /sys/fs/cgroup/small/memory.events
ublk del -a
eventually rmdir /sys/fs/cgroup/small
