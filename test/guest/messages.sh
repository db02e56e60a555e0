#!/bin/bash
# SPDX-License-Identifier: MIT
# A reply holds only its own messages, none is lost in silence, and none drives a terminal.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

debug_lines_stay_in_log() {
	ublk add mem --debug --foreground -n 5 >path 2>/dev/null &
	local server=$!
	eventually test -s path
	dd if=/dev/ublkb5 of=/dev/null bs=512 iflag=direct status=none &
	for _ in {1..10}; do same "$(ublk fault 5 2>&1)" ''; done
	kill $!
	exits 143 wait $!
	kill $server
	wait $server
}

dropped_lines_are_counted() {
	truncate -s 1M image
	ublk add loop image --read-only --foreground -n 5 >path 2>log &
	eventually test -s path
	truncate -s 0 image
	exits 0 dd if=/dev/ublkb5 of=/dev/null bs=4k count=14 iflag=direct conv=noerror,sync 2>/dev/null
	kill $!
	wait $!
	same "$(grep -c 'failed: ' log) $(grep 'more errors' log)" '10 ublk: 4 more errors were not logged'
}

control_characters() {
	local csi=$'\xc2\x9b'
	ublk run mem -s 1M --record "trace$csi" -- sh -c 'ublk mark $UBLK_DEV "$0"' "é${csi}2J"
	exits 1 ublk replay "trace$csi" -- sh -c 'echo "$0"; false' "${csi}2J" >output 2>&1
	eval "exits 1 $(grep -m 1 '^  ublk replay' output)" >/dev/null
	exits 1 ublk replay "trace$csi" --json -- sh -c 'echo "$0"; false' "${csi}2J" >>output 2>&1
	exits 1 ublk add loop "missing$csi" 2>>output
	grep -qF 'é\xc2\x9b2J' output
	grep -qF 'é\u009b2J' output
	lacks "$csi" output
}

run_cases debug_lines_stay_in_log dropped_lines_are_counted control_characters
