#!/bin/bash
# SPDX-License-Identifier: MIT
# Each block of docs/recipes.md, and the examples of the README and the manual, run as written.
# Those that need systemd are left to test/boot/systemd-by-hand.sh, and three more to recipe-*.sh.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

# This guest stands in for the VM.
scp() { cp "$1" "${2#*:}"; }
ssh() { "${@:2}"; }

printf 'check:\n\tmountpoint /mnt && touch checked\n' >Makefile
awk '/^## / {elsewhere = /stays up|In a container|newer binary|bootable image/}
	/^```/ {file = /^```sh/ && !elsewhere ? "block" ++n : ""; next} file {print >file}' \
	"$TOP/docs/recipes.md"

# One at a time, so that the status of each block's last command counts.
for block in block{1..4}; do eval "$(<"$block")"; done
test ! -e block5
test -e checked

run_transcript() { while read -r -u 3 line; do eval "$line"; done 3<<<"$1"; }

run_transcript "$(sed -n '/^```console/,/^```$/s/^# //p' "$TOP/README.md")" >output
grep -q 'state LIVE' output

example=$(sed -n '/^.SH EXAMPLES/,/^.EE/{s/\\-/-/g; s/\\(aq/\x27/g; s/^# //p}' "$TOP/ublk.8")
matches "$example" 'ublk recover'
run_transcript "$example"
