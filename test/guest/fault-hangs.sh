#!/bin/bash
# SPDX-License-Identifier: MIT
# A held request blocks no other, and never blocks `fault`, `del` or the end of `run`.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

in_flight() { [[ $(xargs <"$SYS/inflight") != '0 0' ]]; }
noise data 1M
truncate -s 16M image

add mem --inline -q 1
ublk fault "$DEV" hang --range 0+4k >/dev/null
peek "$DEV" &
eventually in_flight
peek "$DEV" skip=1
ublk fault "$DEV" delay 1ms --on write >/dev/null
in_flight
ublk fault "$DEV" clear 1
wait $!

# A rule that expires releases its request then, and no sooner.
start_us=${EPOCHREALTIME/./}
ublk fault "$DEV" hang --for 2s >/dev/null
peek "$DEV"
holds "${EPOCHREALTIME/./} - $start_us >= 2000000"
same "$(ublk fault "$DEV" --json | jq -c 'map(select(.kind == "hang").hits)')" '[1]'
del

# A refused del keeps the rules. Any other, and SIGTERM, saves the data in spite of them.
mkdir mnt
add loop image
mkfs.ext4 -q "$DEV"
mount "$DEV" mnt
ublk fault "$DEV" hang --on discard >/dev/null
refuses 1 'is mounted' del
same "$(field faults)" 1
umount mnt
del
for how in del terminate; do
	for kind in hang error; do
		add loop image -i
		ublk fault "$DEV" $kind >/dev/null
		noise data 1M
		hold_dirty data
		if [[ $how == del ]]; then del --async; else kill "$(field pid)"; fi
		eventually gone
		cmp -n 1M data image
		release
	done
done

ublk run loop image -- sh -ec 'mkfs.ext4 -qF $UBLK_DEV; mount $UBLK_DEV mnt; echo x >mnt/f
	ublk fault $UBLK_DEV error
	if sync mnt/f 2>sync.log; then exit 1; fi
	ublk fault $UBLK_DEV hang' >/dev/null
matches "$(<sync.log)" 'error syncing .*(Input/output error|Read-only)'
ublk run mem -- sh -ec 'ublk fault $UBLK_DEV hang; exec 3>$UBLK_DEV; cat data >&3' >/dev/null
ublk run mem -n 0 -- sh -ec 'ublk fault 0 hang; exec dd if=$UBLK_DEV iflag=direct' >/dev/null &
SYS=/sys/block/ublkb0
eventually in_flight
kill $!
exits 143 wait $!

start_udev
DEV=$(as 1001 ublk add mem --unprivileged)
refuses 1 '30 s' as 1001 ublk fault "$DEV" hang
as 1001 ublk fault "$DEV" delay 20s --on discard >/dev/null
refuses 1 '30 s' as 1001 ublk fault "$DEV" delay 20s
refuses 1 'another user' as 1002 ublk fault "$DEV" error
ublk del -a
stop_udev
