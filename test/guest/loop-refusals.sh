#!/bin/bash
# SPDX-License-Identifier: MIT
# A backing that cannot work is refused with its cause.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

loop() { ublk add -t loop -f "$@"; }
: >empty
mkfifo fifo
truncate -s 1M image
ln image link
refuses 1 '/missing: cannot open: No such file' loop /missing
refuses 1 'empty: is empty' loop empty
refuses 1 'neither a regular file nor' loop .
refuses 1 'neither a regular file nor' loop fifo
refuses 1 'too small' loop image -s 2M
refuses 1 'too small' loop image -o 1M
refuses 1 'No such file' loop /dev/ublkb3 -n 3

mount_disk
refuses 1 "/dev/vda: is mounted on $PWD/disk" loop /dev/vda
cp image disk/
mount -o remount,ro disk
refuses 1 'Read-only file system; try --read-only' loop disk/image
umount disk

add -t loop -f image
refuses 1 "already the backing of $DEV" loop link
UBLK_RUN_DIR=elsewhere refuses 1 'locked by another' loop link
add -t loop -f link --read-only
refuses 1 'read-only device' loop "$DEV"
ublk del -a
add -t loop -f image -r
crash
refuses 1 "already the backing of $DEV" loop link
del
