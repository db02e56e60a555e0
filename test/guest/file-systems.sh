#!/bin/bash
# SPDX-License-Identifier: MIT
# ext4 and XFS keep a tree of files, and check clean.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

mkdir tree mnt
cp "$TOP"/*.[ch] tree/
noise tree/large 5M

check() {
	local fs=$1
	add "${@:2}"
	"mkfs.$fs" -q "$DEV"
	mount -o discard "$DEV" mnt
	cp -r tree mnt/a
	cp -r tree mnt/b
	sync mnt
	rm -r mnt/a
	umount mnt
	if [[ $fs == xfs ]]; then xfs_repair -n "$DEV"; else e2fsck -fn "$DEV"; fi >fsck.log 2>&1
	mount "$DEV" mnt
	diff -r tree mnt/b
	umount mnt
	del
}

mount_disk
for fs in ext4 xfs; do
	truncate -s 320M disk/$fs.img
	check $fs -t mem -s 320M
	check $fs -t loop -f disk/$fs.img
done
umount disk
