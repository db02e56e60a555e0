#!/bin/bash
# SPDX-License-Identifier: MIT
# An image's partitions are there when `add` returns, with the bytes that losetup shows.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

noise image 12M
dd if=/dev/zero of=image bs=1M count=1 conv=notrunc status=none
printf 'label: gpt\n,3M\n,5M\n' | sfdisk -q --wipe-partitions never image
add -t loop -f image --read-only
[[ -b ${DEV}p1 && -b ${DEV}p2 ]]
modprobe loop
loop=$(losetup -rPf --show image)
for part in '' p1 p2; do cmp "$DEV$part" "$loop$part"; done
same "$(blockdev --getss --getpbsz --getro "$DEV")" "$(blockdev --getss --getpbsz --getro "$loop")"
losetup -d "$loop"
del

# A bare offset counts sectors.
for offset in 2049 1049088b; do
	add -t loop -f image -o $offset -s 1M
	same "$(blockdev --getsize64 "$DEV")" 1048576
	cmp -i 0:1049088 -n 1M "$DEV" image
	del
done
truncate -s +100 image
matches "$(ublk add -t loop -f image -n 0 2>&1)" 'last 100 bytes are left out'
same "$(blockdev --getsize64 /dev/ublkb0)" $((12 << 20))
ublk del -a
