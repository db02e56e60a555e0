#!/bin/bash
# SPDX-License-Identifier: MIT
# `run` takes down swap and devices that stand wholly on its disks, and leaves shared ones.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

modprobe -a loop dm_mod raid1 btrfs
export DM_DISABLE_UDEV=1 MDADM_NO_UDEV=1
no_layers() {
	same "$(tail -n +2 /proc/swaps)$(losetup -a)$(dmsetup table)" 'No devices found'
	lacks ^md /proc/mdstat
}
run() {
	ublk run "${@:2}" -- sh -ec "$1" >log 2>&1 || die "$(<log)"
	no_devices
	no_layers
}

mkdir a b
truncate -s 32M image
run 'mkswap $UBLK_DEV; swapon $UBLK_DEV' mem -s 16M
run 'mkfs.ext4 -q $UBLK_DEV; mount $UBLK_DEV a; head -c 2M /dev/zero >a/s; mkswap a/s; swapon a/s' mem -s 16M
run 'l=$(losetup -f --show $UBLK_DEV); dmsetup create top --table "0 32768 linear $l 0"
	mkfs.ext4 -qF /dev/mapper/top; mount /dev/mapper/top a; echo stacked >a/f' loop image
same "$(file_in image f)" stacked
test ! -e /dev/mapper/top
run 'mdadm -C /dev/md7 -R -e 1.2 -l 1 -n 2 --assume-clean --bitmap=none $UBLK_DEV $(ublk add mem -s 16M)
	mkswap /dev/md7; swapon /dev/md7' mem -s 16M
for fs in ext4 btrfs; do
	run "mkfs.$fs -q"' $UBLK_DEV; mount $UBLK_DEV a; truncate -s 4M a/i; l=$(losetup -f --show a/i)
		mkfs.ext4 -q $l; mount $l b' mem -s 128M
done

run 'dmsetup create top --table "0 32768 linear $UBLK_DEV 0"; mount /dev/mapper/top a; echo frozen >a/f
	fsfreeze -f a; dmsetup suspend --nolockfs top' loop image
same "$(file_in image f)" frozen

# A process that waits for either gets to end in its own way.
for stall in 'fsfreeze -f a' 'dmsetup suspend --nolockfs top'; do
	rm -f ended
	run 'dmsetup create top --table "0 32768 linear $UBLK_DEV 0"; mount /dev/mapper/top a; '"$stall"'
		(trap ": >ended; exit" TERM; echo late >a/f; sync a/f; sleep 1000) &
		until [ "$(ps -o state= -p $! --ppid $! | grep -c D)" = 1 ]; do sleep 0.1; done' loop image
	test -e ended
done

add -t mem -s 16M -n 9
refuses 1 'shared.*not made under this run.*ublkb0: is left in place' ublk run mem -s 16M -- sh -ec \
	'printf "0 8 linear $UBLK_DEV 0\n8 8 linear /dev/ublkb9 0\n" | dmsetup create shared'
dd if=/dev/mapper/shared of=/dev/null iflag=direct status=none
dmsetup remove shared
ublk del 0 9
