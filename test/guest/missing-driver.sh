#!/bin/bash
# SPDX-License-Identifier: MIT
# `add` loads the module, or says what is lacking.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

eventually rmmod ublk_drv
modprobe=$(</proc/sys/kernel/modprobe)
echo /bin/false >/proc/sys/kernel/modprobe
refuses 1 CONFIG_BLK_DEV_UBLK ublk add -t null
same "$(ublk list --json)$(ublk del -a 2>&1)" '[]'
echo "$modprobe" >/proc/sys/kernel/modprobe
add -t null
del

echo 2 >/proc/sys/kernel/io_uring_disabled
refuses 1 'kernel.io_uring_disabled is 2' ublk add -t mem -r
echo 0 >/proc/sys/kernel/io_uring_disabled
refuses 1 'Permission denied; run as root' setpriv --reuid 1001 ublk add -t null

has AUTO_BUF_REG || refuses 1 'needs Linux 6.16' ublk add -t null -z
has PER_IO_DAEMON || refuses 1 'needs Linux 6.16' ublk add -t null --threads 2
has BATCH_IO || refuses 1 'needs Linux 7.0' ublk add -t null -b
has USER_RECOVERY_FAIL_IO || refuses 1 'needs Linux 6.13' ublk add -t mem -e
