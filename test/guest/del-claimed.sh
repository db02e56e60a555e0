#!/bin/bash
# SPDX-License-Identifier: MIT
# A disk in use is refused at once, by name. With --force its file system is synced first.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

mkdir 'mount point'
noise data 1M
truncate -s 32M image
echo , | sfdisk -q image
add -t loop -f image -r
mkfs.ext4 -q "${DEV}p1"
mount "${DEV}p1" 'mount point'
refuses 1 "is mounted on $PWD/mount point; release it first" del
refuses 1 'is mounted on' ublk del -a
cp data 'mount point'/
del --force --async
gone
umount 'mount point'
add -t loop -f image
mount "${DEV}p1" 'mount point'
cmp data 'mount point/data'
umount 'mount point'
del

# `del -a` works down a stack, whatever its ids.
add -t mem -n 1
add -t loop -f "$DEV" -n 0
refuses 1 "claimed, and open in pid $(field pid)" ublk del -n 1
ublk del -a
