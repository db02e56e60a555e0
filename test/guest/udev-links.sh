#!/bin/bash
# SPDX-License-Identifier: MIT
# udev names root's disks and partitions, never a user's, and its probes get in no command's way.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

leads_to() { [[ $(realpath -e "/dev/disk/$1") == "$2" ]]; }
absent() { [[ ! -L /dev/disk/$1 ]]; }
uuid=6d1f0c52-3b7e-4a19-9c55-0e8a7b2f4d61

mkdir -p /run/udev/rules.d
cp "$TOP/contrib/59-ublk-links.rules" /run/udev/rules.d/
start_udev

add -t mem -s 16M
udevadm settle # udev misses a write that ends between its first probe and the start of its watch
mkfs.ext4 -q -L 'a disk' -U $uuid "$DEV"
eventually leads_to 'by-label/a\x20disk' "$DEV"
eventually leads_to by-uuid/$uuid "$DEV"
udevadm settle
same "$(lsblk -no FSTYPE,LABEL "$DEV" | xargs)" 'ext4 a disk'
e2label "$DEV" renamed
eventually leads_to by-label/renamed "$DEV"
eventually absent 'by-label/a\x20disk'
del
eventually absent by-uuid/$uuid

truncate -s 18M image
sfdisk -q image <<<$'label: gpt\n'"start=1MiB, size=16MiB, name=first, uuid=$uuid"
mkfs.ext4 -qF -L inside -E offset=1048576 image 16M
scans() { dmesg | awk '/ ublkb[0-9]+: p1/ {n++} END {print n + 0}'; }
before=$(scans)
add -t loop -f image
same "$(scans)" $((before + 1)) # a partition that came twice could fail its mount at boot
for link in by-label/inside by-partlabel/first by-partuuid/$uuid; do
	eventually leads_to "$link" "${DEV}p1"
done
del

# Each command here starts while udev is still busy with what the last one did.
for _ in {1..3}; do
	add -t loop -f image -n 3
	test -e "$SYS/ublkb3p1"
	del
	add -t mem -s 18M -n 3 --write-cache on
	put image "$DEV" conv=fsync
	ublk power off -n 3 >/dev/null
	ublk power on -n 3
	eventually leads_to by-label/inside "${DEV}p1"
	del
done

# A copy of another disk leaves that one its links.
mkfs.ext4 -qF -L twin image
cp image copy
modprobe loop
loop=$(losetup -f --show copy)
add -t loop -f image
udevadm settle
leads_to by-label/twin "$loop"
del
losetup -d "$loop"

mkfs.ext4 -qF -L users image
chmod 777 . image
DEV=$(setpriv --reuid 1001 --regid 1001 --clear-groups ublk add -t loop -f image -n 4 --unprivileged)
ID=4
udevadm trigger --settle "$DEV"
absent by-label/users
udevadm info "$DEV" >properties
lacks ID_FS_ properties
del
stop_udev
