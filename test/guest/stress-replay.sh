#!/bin/bash
# SPDX-License-Identifier: MIT
# ext4 and XFS mount, keep what was synced and pass their checkers in every state of a mixed
# workload, with reordering.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

cat >workload.sh <<'END'
mount -o discard $UBLK_DEV /mnt
cd /mnt
for i in $(seq "$1"); do
	mkdir d$i
	seq 20000 >d$i/a &
	dd if=/dev/urandom of=d$i/b bs=64k count=2 oflag=direct status=none
	wait $!
	ln d$i/a d$i/c
	mv d$i/b b
	fallocate -p -o 8k -l 16k d$i/a
	rm -rf d$((i - 2))
	echo $i >n$i
	sync n$i .
	ublk mark $UBLK_DEV $i
done
END
cat >check.sh <<'END'
mount $UBLK_DEV /mnt
[ -z "$UBLK_MARK" ] || grep -x $UBLK_MARK /mnt/n$UBLK_MARK
umount /mnt
"$@" $UBLK_DEV
END

truncate -s 32M ext4.img
mkfs.ext4 -q -b 4096 ext4.img
truncate -s 300M xfs.img
mkfs.xfs -q xfs.img
for case in 'ext4 e2fsck -fn' 'xfs xfs_repair -n -P -o bhash=64'; do
	read -r type checker <<<"$case"
	ublk run mem --from "$type.img" --record trace -- sh -e workload.sh "$(scale 2 8)"
	# shellcheck disable=SC2086
	ublk replay trace --reorder "$(scale 1 8)" -- sh -e check.sh $checker >report ||
		die "$(<report)"
	cat report
	matches "$(<report)" '^[0-9]{2,} states checked, 0 failed$'
done
