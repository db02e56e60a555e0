#!/bin/bash
# SPDX-License-Identifier: MIT
# A loop loses no write while another process writes its backing file back.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

race_in() {
	noise "$1/image" 2M
	add loop "$1/image"
	rewrite-race "$DEV" "$1/image" "$(scale 2 60)" >expected
	starts_with "$DEV" expected
	del
	echo 1 >/proc/sys/vm/drop_caches
	cmp expected "$1/image"
}

for type in ext4 xfs btrfs; do
	mount_new_file_system $type fs
	race_in fs
	[[ $type == btrfs ]] || umount fs
done
mkdir lower fs/upper fs/work
mount --mkdir -t overlay -o lowerdir=lower,upperdir=fs/upper,workdir=fs/work none merged
race_in merged
umount merged fs
