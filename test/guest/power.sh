#!/bin/bash
# SPDX-License-Identifier: MIT
# A cut loses exactly what was not flushed, and the disk is dead until the power returns.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

add -t mem
refuses 1 "add a disk with '-t mem --write-cache on'" ublk power off -n "$ID"
del

noise old 1M
noise new 1M
add -t mem -s 512M --write-cache on -r
put old "$DEV" conv=fsync
put new "$DEV" bs=4k count=3
blkdiscard -o 512k -l 512 "$DEV"
exec 3<"$DEV"
head -c 4096 <&3 >/dev/null
same "$(ublk power off -n "$ID")" 'lost 12800 bytes, kept 0 unflushed'
refuses 0 'already off' ublk power off -n "$ID"
crash_and_recover
io_fails peek "$DEV"
io_fails put new "$DEV"
cat new 1<>"$DEV" # dirty pages, which `power on` must drop
ublk power on -n "$ID"
cmp -n 1M old "$DEV"
exec 3<&-

# The same seed keeps the same blocks, and another seed others.
cut() {
	put old "$DEV" conv=fsync
	put new "$DEV"
	read -r _ lost _ _ kept _ < <(ublk power off -n "$ID" --keep 25 --seed "$1")
	holds "$lost + $kept == 1 << 20 && $kept > 160 << 10 && $kept < 360 << 10"
	ublk power on -n "$ID"
	head -c 1M "$DEV" | cksum
}
first=$(cut 1)
again=$(cut 1)
other=$(cut 2)
same "$again" "$first"
[[ $other != "$first" ]]

# A full cache writes its oldest blocks back.
put new "$DEV"
put /dev/zero "$DEV" seek=1 count=128
same "$(ublk power off -n "$ID")" "lost $((128 << 20)) bytes, kept $((1 << 20)) unflushed"
ublk power on -n "$ID"
starts_with "$DEV" new

mkdir mnt
mkfs.ext4 -qF "$DEV" 16M >/dev/null
mount "$DEV" mnt
ublk power off -n "$ID" >/dev/null
refuses 1 'is mounted on' ublk power on -n "$ID"
umount mnt
del
