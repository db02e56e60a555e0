#!/bin/bash
# SPDX-License-Identifier: MIT
# Nothing that a user writes or holds misleads root, or makes it wait.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

chmod 777 .
cp "$TOP/build/fuzz-seeded" .
start_udev
add -t mem -r -n 1
as 1001 ublk add -t mem -n 7 --unprivileged >/dev/null
folder=/run/ublk/user-1001

# A state that names root's device, and claims to be recoverable.
ASAN_OPTIONS='' ./fuzz-seeded resave number=1 user_recovery=1 <$folder/7.state >forged
cat forged >$folder/7.state
exits 143 as 1001 flock $folder sleep 1000 &
eventually eval 'flock -n -E 75 $folder true; (($? == 75))'
matches "$(ublk list -n 7 --json)" '"id":7,.*"allocated":0'
UBLK_TIMEOUT=10 ublk del -n 7 --force
state_is LIVE
pkill -u 1001 -s 0 sleep
wait $!

# A file that has the name of a server's node.
mkdir -m 777 dev
exits 143 as 1001 sh -c 'exec 3>dev/ublkc1 && exec sleep 1000' &
eventually test -e dev/ublkc1
crash_and_recover
del
pkill -u 1001 -s 0 sleep
wait $!
stop_udev
