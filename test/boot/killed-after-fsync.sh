#!/bin/bash
# SPDX-License-Identifier: MIT
# A guest that dies outright after an fsync on a default loop has that data in the backing file.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

if [[ ${1-} ]]; then
	mount /dev/vda /mnt
	DEV=$("$BINARY" add loop /mnt/image)
	# The third pass goes through the mapping.
	for file in /dev/zero /dev/zero data; do put $file "$DEV" bs=4k count=256; done
	sync "$DEV"
	dmesg -n 7
	echo b >/proc/sysrq-trigger
fi

mkdir root
truncate -s 4M root/image
truncate -s 32M vda
mkfs.ext4 -qF -d root vda
noise data 1M
exits 124 "$TOP/test/vm" -k "$KERNEL" -m 512 -t 100 -1 -d vda -w . -l console \
	env TOP="$TOP" BINARY="$BINARY" bash "$0" guest 2>/dev/null
grep -q 'sysrq: Resetting' console
# lint: allow optional-status: e2fsck exits with 1 if it had to correct the file system
e2fsck -y -E journal_only vda >fsck.log 2>&1 || (($? == 1))
debugfs -R 'cat image' vda 2>/dev/null >image
cmp -n 1M image data
