#!/bin/bash
# SPDX-License-Identifier: MIT
# Backings that losetup takes work here, and those that cannot work are refused at once.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

noise image 32M
cp image expected
add -t loop -f image -o 1M -s 8M -r
add -t loop -f image -o 9M -s 16M
refuses 1 'already the backing of /dev/ublkb0' ublk add -t loop -f image -s 2M
UBLK_RUN_DIR=elsewhere refuses 1 'locked by another' ublk add -t loop -f image -o 24M
refuses 1 'Failed to .*lock' qemu-img convert -n -f raw -O raw expected image
cmp -i 0:9M -n 16M "$DEV" expected
if has UPDATE_SIZE; then refuses 1 'already the backing of /dev/ublkb1' ublk resize -n 0 -s 9M; fi
ublk del -a

add -t loop -f /dev/fd/3 3<>image
same "$(field file)" "$PWD/image"
del
ublk run -t loop -f /dev/stdin --read-only -- sh -c 'cmp $UBLK_DEV expected' <image
exec 7<>image
rm image
add -t loop -f /proc/self/fd/7
cmp "$DEV" expected
del
exec 7<&-

mkdir huge
mount -t hugetlbfs none huge
truncate -s 4M huge/image
refuses 1 'hugetlbfs' ublk add -t loop -f huge/image
umount huge
refuses 1 'ulimit -f' prlimit --fsize=1000000 ublk add -t loop -f expected
refuses 1 'ulimit -f' prlimit --fsize=1000000 ublk add -t mem -r

# A discard reaches a block device as a discard.
add -t mem -s 8M
lower=$SYS
add -t loop -f "$DEV"
blkdiscard "$DEV"
same "$(awk '{print $7, $14}' "$lower/stat")" '0 16384'
ublk del -a

add -t null --max-io 32M
same "$(<"$SYS/queue/max_sectors_kb")" 32768
del
