#!/bin/bash
# SPDX-License-Identifier: MIT
# A backing that is full, shrinks or fails costs that request only.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

check() {
	truncate -s 64M "$1/image"
	add -t loop -f "$1/image" "${@:2}"
	put data "$DEV" conv=fsync
	refuses 1 'No space left' dd if=/dev/zero of="$DEV" bs=1M seek=2 oflag=direct status=none
	starts_with "$DEV" data
	truncate -s 1000k "$1/image"
	io_fails peek "$DEV" skip=400
	io_fails put data "$DEV"
	io_fails put data "$DEV" seek=1
	same "$(stat -c %s "$1/image")" 1024000
	peek "$DEV"
	del_after_loss
	rm "$1/image"
}

noise data 2M
mkdir ram ext4
mount -t tmpfs -o size=8M tmpfs ram
mkfs.ext4 -qF /dev/vda 12M >/dev/null
mount /dev/vda ext4
check ram
check ram --no-inline
check ext4
check ext4 --direct-io
umount ext4

# Someone else frees the pages behind the mapping, and fills the file system.
cp data ram/image
add -t loop -f ram/image
fallocate -p -o 4096 -l 2M ram/image
refuses 1 'No space left' dd if=/dev/zero of=ram/filler bs=1M
io_fails put data "$DEV"
io_fails put data "$DEV" seek=1 count=1
rm ram/filler
put data "$DEV"
cmp data ram/image
del_after_loss
umount ram
