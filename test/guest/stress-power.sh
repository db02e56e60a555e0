#!/bin/bash
# SPDX-License-Identifier: MIT
# File systems survive cuts under load: fsynced files are intact, and fsck is clean after replay.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

# Names a file in ./synced once it and its folder are durable.
writer() {
	local n
	for ((n = 0; ; n++)); do
		dd if=data of="mnt/$1.$n" bs=20k conv=fsync status=none && sync mnt || return 0
		echo "$1.$n" >>synced
		cp data "mnt/scratch.$1" && mv "mnt/scratch.$1" "mnt/loose.$1" || return 0
	done
}

RANDOM=1
mkdir mnt
noise data 50k
add -t mem -s 320M --write-cache on
for fs in ext4 xfs; do
	blkdiscard -f "$DEV" 2>/dev/null
	"mkfs.$fs" -q "$DEV"
	for ((cut = 0; cut < $(scale 2 50); cut++)); do
		mount "$DEV" mnt
		rm -f synced
		for name in a b; do writer $name$cut 2>/dev/null & done
		eventually test -s synced
		sleep "0.$((RANDOM % 5))"
		ublk power off -n "$ID" --keep $((cut % 2 * RANDOM % 100)) --seed $cut >/dev/null
		wait
		umount mnt
		ublk power on -n "$ID"
		mount "$DEV" mnt
		while read -r name; do cmp data "mnt/$name"; done <synced
		umount mnt
		if [[ $fs == xfs ]]; then xfs_repair -n "$DEV"; else e2fsck -fn "$DEV"; fi >fsck.log 2>&1 ||
			die "$fs, cut $cut: $(<fsck.log)"
	done
done
del
