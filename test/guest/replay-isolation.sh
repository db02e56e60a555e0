#!/bin/bash
# SPDX-License-Identifier: MIT
# Nothing that a check does reaches the next, and a replay leaves nothing behind, however it ends.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

noise data 12k
ublk run mem -s 4M --record trace -- dd if=data of=/dev/ublkb0 bs=4k oflag=direct,sync status=none
count=$(ublk replay trace --list | wc -l)
same "$count" 4

# Each check notes what it finds, and then does its worst.
cat >vandal.sh <<'END'
md5sum <$UBLK_DEV >>"$1"
test ! -e ${UBLK_DEV}p1
if mountpoint -q /mnt; then exit 1; fi
test "$(pgrep -cf '^sleep 777')" = 0
test "$(ls /sys/class/ublk-char | wc -l)" = 1
eval "$2"
END
ublk replay trace -- sh -e vandal.sh expected true
same "$(sort -u expected | wc -l)" "$count"
# shellcheck disable=SC2016
for harm in 'echo x >$UBLK_DEV' 'exec 3<>$UBLK_DEV; echo x >&3; setsid sleep 777 &' \
	'mkfs.ext4 -qF $UBLK_DEV; mount $UBLK_DEV /mnt; echo x >/mnt/f' 'blkdiscard -f $UBLK_DEV' \
	'echo , | sfdisk -q $UBLK_DEV' 'ublk add loop $UBLK_DEV' 'ublk fault $UBLK_DEV error' \
	'ublk del $UBLK_DEV' 'blockdev --setro $UBLK_DEV'; do
	rm -f found
	ublk replay trace -- sh -e vandal.sh found "$harm" >report || die "$harm: $(<report)"
	cmp expected found || die "$harm reached the next check"
done

# A verdict does not count if the check lost its server, its trace or its image.
rm found
# shellcheck disable=SC2016
exits 1 ublk replay trace -- sh -e vandal.sh found 'kill -9 $(ublk list --json | jq .[0].pid)
	until ublk list | grep -q DEAD; do :; done' >report 2>message
cmp expected found
matches "$(<report) $(<message)" '^0 states checked.* its server died'
cp trace copy
exits 1 ublk replay copy -- cp trace copy >report 2>message
matches "$(<report) $(<message)" '^0 states checked.* copy: has changed'
ublk run mem --from data --record copy -- ublk mark 0 one
exits 1 ublk replay copy -- sh -c ': >>data' >report 2>message
matches "$(<report) $(<message)" '^0 states checked.*data: was opened for writing'

# A writer to a frozen file system cannot be killed, so only a thaw can end this check.
UBLK_TIMEOUT=1000 exits 1 ublk replay trace --max 1 --timeout 5s --json -- sh -ec "
	mkfs.ext4 -qF \$UBLK_DEV; mount \$UBLK_DEV /mnt; fsfreeze -f /mnt; : >frozen; echo >/mnt/x" >report
test -e frozen
same "$(jq -c '[.states, .failures[0].timed_out]' report)" '[1,true]'

ublk replay trace --jobs 3 -- sh -c "md5sum <\$UBLK_DEV >>together"
same "$(sort together)" "$(sort expected)"

exits 1 ublk replay trace --timeout 100ms --max 2 --json -- sleep 777 >report
same "$(jq -c '[.states, .failed, .failures[0].timed_out]' report)" '[2,2,true]'

# An image is as it was before its check wrote to the disk.
exits 1 ublk replay trace --save-failed saved -- sh -c "echo ruin | tee \$UBLK_DEV; false" >report
same "$(for image in saved/*.img; do md5sum <"$image"; done | sort)" "$(sort expected)"
same "$(cat saved/*.log | uniq)" ruin

refuses 1 'no-such-check' sh -c 'ublk replay trace -- no-such-check >/dev/null'

for signal in TERM KILL; do
	rm -f first second
	ublk replay trace -- sh -c '[ -e first ] || exec touch first; touch second; exec sleep 777' \
		>report &
	eventually test -e second
	kill -$signal $!
	exits $((128 + $(kill -l $signal))) wait $!
	[[ $signal == KILL ]] || matches "$(<report)" '^1 state checked, 0 failed; 3 more not checked'
	[[ $signal == TERM ]] || eventually no_devices
	no_devices
	exits 1 pgrep -f '^sleep 777'
done
