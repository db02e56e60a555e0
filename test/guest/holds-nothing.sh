#!/bin/bash
# SPDX-License-Identifier: MIT
# A server keeps no descriptor, terminal, folder or mount of its caller's.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

ublk add -t null 3>&1 | cat >/dev/null
ublk add -t null <&- >&- 2>&-
ublk del -a

# Started from a binary on another disk, and in a folder there.
mkdir mnt
add -t mem
lower=$ID
mkfs.ext4 -q "$DEV"
mount "$DEV" mnt
cp "$BINARY" mnt/
ID=$(cd mnt && ./ublk add -t null -q 2 7<ublk | tr -dc 0-9)
umount mnt
same "$(ublk del -n "$lower" 2>&1)" ''

pid=$(field pid)
same "$(readlink "/proc/$pid"/{cwd,fd/0,fd/1,fd/2} | xargs)" '/ /dev/null /dev/null /dev/null'
same "$(ps -o sid=,tty=,comm= -p "$pid" | xargs)" "$pid ? ublk"
for task in "/proc/$pid"/task/*; do
	holds "($(awk '{print $9}' "$task/stat") & 0x180000) == 0x180000"
done
del

# The last process of a namespace that has the disk mounted.
unshare -m sh -ec 'dev=$(ublk add -t mem -n 4); mkfs.ext4 -q $dev; mount $dev mnt; echo kept >mnt/file'
mount /dev/ublkb4 mnt
same "$(<mnt/file)" kept
umount mnt
unshare -mpf sh -ec 'dev=$(ublk add -t mem); mkfs.ext4 -q $dev; mount $dev mnt; echo x >mnt/file'
ublk del -a
