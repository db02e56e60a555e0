#!/bin/bash
# SPDX-License-Identifier: MIT
# Kill the servers under load, lose the state, and the driver can still be unloaded.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

truncate -s 16M image
for options in '-t null' '-t mem -r' '-t loop -f image -i'; do
	# shellcheck disable=SC2086
	add $options
	(while put /dev/zero "$DEV" count=16; do :; done 2>/dev/null) &
	sleep 0.2
	crash
done
rm -r /run/ublk
ublk del -a
wait
eventually rmmod ublk_drv
modprobe ublk_drv
