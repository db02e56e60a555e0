#!/bin/bash
# SPDX-License-Identifier: MIT
# `del` reports a lost write-back, leaves a stuck disk as it was, and removes a read-only one.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

noise data 64k

add -t mem -s 8M --write-cache on
lower=$DEV lower_pid=$(field pid)

# The backing fails a write-back, someone else hears of it first, and then it works again.
modprobe dm_mod
export DM_DISABLE_UDEV=1
retable() { dmsetup reload flaky --table "0 16384 $1" && dmsetup resume --nolockfs flaky; }
dmsetup create flaky --table "0 16384 linear $lower 0"
add -t loop -f /dev/mapper/flaky --buffered_io
put data "$DEV" bs=64k
retable error
refuses 1 'error syncing .*Input/output error' sync /dev/mapper/flaky
retable "linear $lower 0"
refuses 1 'not all writes reached the backing: .*the disk stays' del
del_after_loss
dmsetup remove flaky

add -t loop -f "$lower"
put data "$DEV" bs=64k
kill -STOP "$lower_pid"
UBLK_TIMEOUT=3 refuses 1 'timed out' del
same "$(blockdev --getro "$DEV")" 0
kill -CONT "$lower_pid"
put data "$DEV" bs=64k conv=fsync
ublk del -a

mkdir tree squashed
cp data tree/
mksquashfs tree squash.img -quiet -no-progress >/dev/null
add -t loop -f squash.img --read-only
mount -r "$DEV" squashed
ublk run -t loop -f squashed/data --read-only -- sh -c 'cmp $UBLK_DEV data && sync $UBLK_DEV'
umount squashed
del
