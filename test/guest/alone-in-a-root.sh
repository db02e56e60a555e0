#!/bin/bash
# SPDX-License-Identifier: MIT
# The binary needs nothing beside it.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

[[ -z ${SANITIZED-} ]] || skip 'the sanitized build is not static'
mkdir -p root/{dev,proc,sys,run}
cp "$BINARY" root/
for dir in dev proc sys run; do mount --bind /$dir root/$dir; done
DEV=$(env -i /usr/sbin/chroot root /ublk add -t mem -r)
ID=${DEV#/dev/ublkb}
noise data 1M
put data "$DEV"
crash
chroot root /ublk recover -n "$ID"
starts_with "$DEV" data
chroot root /ublk list >/dev/null
umount root/*/
del
