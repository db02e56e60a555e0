#!/bin/bash
# SPDX-License-Identifier: MIT
# When others shrink or punch a mapped file, reads fail or give zeroes, and never hang.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

mkdir ram
mount -t tmpfs -o size=8M tmpfs ram
noise data 4M
truncate -s 4M ram/image
add -t loop -f ram/image
put data "$DEV"
for file in data ram/image; do fallocate -p -o 8k -l 4k $file; done
refuses 1 'No space left' dd if=/dev/zero of=ram/filler bs=4k
starts_with "$DEV" data

truncate -s 1M ram/image
io_fails dd if="$DEV" of=/dev/null bs=64k skip=1000k count=1 iflag=direct,skip_bytes
io_fails peek "$DEV" skip=600
del
umount ram
