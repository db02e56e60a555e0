#!/bin/bash
# SPDX-License-Identifier: MIT
# `save` works where /proc is not mounted.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

[[ -z ${SANITIZED-} ]] || skip 'the sanitizer needs /proc'
add mem -s 1M
unshare -m sh -ec "umount -l /proc; ublk save $DEV saved; ublk save $DEV saved --force"
cmp "$DEV" saved
del
