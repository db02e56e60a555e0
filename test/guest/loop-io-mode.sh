#!/bin/bash
# SPDX-License-Identifier: MIT
# Direct I/O where the backing allows it, and `list` says which. Discard reaches the file.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

is_direct() {
	local pid fd
	pid=$(field pid)
	fd=$(find "/proc/$pid/fd" -lname "*$1" -printf %f)
	same "$(field direct)" "$2"
	holds "($(awk '/^flags/ {print $2}' "/proc/$pid/fdinfo/$fd") & 040000) == $3"
	del
}

mount_disk
noise disk/image 4M
add -t loop -f disk/image
same "$(field data_path)" "$(has AUTO_BUF_REG && echo zero_copy || echo get_data)"
is_direct image false 0
refuses 1 'cannot use --direct-io: the offset' ublk add loop disk/image -o 100b --direct-io
truncate -s 1M image
refuses 1 'cannot use --direct-io: its file system' ublk add loop image --direct-io
add -t loop -f disk/image --direct-io
blkdiscard "$DEV"
holds "$(stat -c %b disk/image) < 64"
is_direct image true 040000
add -t loop -f disk/image --buffered-io
is_direct image false 0
add -t loop -f disk/image -o 100b -s 1M
is_direct image false 0
umount disk

add -t mem -s 8M --block-size 4096
lower=$DEV
add -t loop -f "$lower"
same "$(<"$SYS/queue/logical_block_size")" 4096
is_direct "$lower" true 040000
add -t loop -f "$lower" --block-size 512
noise data 4096
put data "$DEV"
blkdiscard -z -o 512 -l 1024 "$DEV"
dd if=/dev/zero of=data bs=512 seek=1 count=2 conv=notrunc status=none
starts_with "$DEV" data
is_direct "$lower" false 0
ublk del -a
