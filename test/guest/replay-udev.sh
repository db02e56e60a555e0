#!/bin/bash
# SPDX-License-Identifier: MIT
# A real udev probes an ordinary disk, but not a replay's.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

mkdir -p /run/udev/rules.d
cp "$TOP/contrib/59-ublk-links.rules" /run/udev/rules.d/
start_udev
truncate -s 8M image
mkfs.ext4 -qL probed image
add mem --from image --record trace
udevadm settle
test -e /dev/disk/by-label/probed
ublk mark "$DEV" again
del
udevadm settle

ublk replay trace -- sh -ec "
	blkid -p \$UBLK_DEV | grep probed
	udevadm trigger --settle \$UBLK_DEV
	test ! -e /dev/disk/by-label/probed"
lacks diskseq -r /run/udev/rules.d
stop_udev
