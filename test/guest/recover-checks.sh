#!/bin/bash
# SPDX-License-Identifier: MIT
# `recover` serves only the same backing, and no failure of it costs the device.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

noise image 1M
add -t loop -f image -i -q 2 -d 4
crash
refuses 1 'is of type loop, not mem' ublk recover -n "$ID" -t mem
mv image moved
refuses 1 'No such file' ublk recover -n "$ID"
cp moved image
refuses 1 'is not the backing' ublk recover -n "$ID"
ublk recover -n "$ID" -t loop -f moved
starts_with "$DEV" image

crash
report_recovery() { if ublk recover -n "$ID" 2>&1; then echo won; else echo "status $?"; fi; }
report_recovery >first &
report_recovery >second
wait $!
matches "$(sort first second | xargs)" '^status 1 .*already has a server.* won$'

# Each limit fails a later step than the last.
crash
for ((files = 6; ; files++)); do
	! prlimit -n$files ublk recover -n "$ID" 2>message || break
	matches "$(<message)" '^ublk: .*(descriptors|open files)'
done
holds "$files > 6"
starts_with "$DEV" image

# One that dies after the driver has begun it, with no queue fetched and then with one of two.
survives_half_a_recovery() {
	for fetch in false true; do
		# The driver of Linux 6.18 never lets go of a server that died with only some tags fetched.
		if $fetch && has PER_IO_DAEMON && ! has BATCH_IO; then continue; fi
		crash
		mv "/dev/ublkc$ID" /dev/hidden
		refuses 1 'cannot open' ublk recover -n "$ID"
		mv /dev/hidden "/dev/ublkc$ID"
		! $fetch || rawctl fetch "$ID"
		ublk recover -n "$ID"
		starts_with "$DEV" image
	done
	del
}

same "$(field data_path)" user_copy
survives_half_a_recovery
add -t mem -s 1M -i -q 2 -d 4
put image "$DEV"
survives_half_a_recovery

# A file that its own disk has been mounted over.
mkdir mnt
truncate -s 16M mnt/image
add -t loop -f mnt/image -i
mkfs.ext4 -q "$DEV"
ln mnt/image outside
mount "$DEV" mnt
crash
refuses 1 'its own disk is mounted' ublk recover -n "$ID"
ublk recover -n "$ID" -f outside
umount mnt
del
