#!/bin/bash
# SPDX-License-Identifier: MIT
# A trace that is cut short, damaged, foreign, or without its image. A stored one keeps its states.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

model=$TOP/test/tools/crash-model.py

"$model" cut 183
"$model" flip 183

refuses 1 'is not a trace' ublk replay "$TOP/README.md" --list
refuses 1 'is not a regular file' ublk replay . --list
mkfifo pipe
refuses 1 'is not a regular file' ublk replay pipe --list

poke() { printf %b "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; }

"$model" write 2
cp trace later
poke later 12 '\2'
refuses 1 'of version 2, and this release reads version 1' ublk replay later --list
cat trace trace >twice
refuses 1 'is damaged' ublk replay twice --list
refuses 1 'was recorded with no image' ublk replay trace --list --from trace
for state in 7-all 2-keep-512-2.0 2-keep-512-0.9 2-dice-100-1; do
	refuses 1 "has no state $state" ublk replay trace --explain $state
done

# An image is known by its contents, wherever it is and whatever holes it has.
"$model" write 9
ublk replay trace --list --reorder 4 >states
cp --sparse=never image moved
rm image
refuses 1 'cannot open the image.*--from' ublk replay trace --list
ublk replay trace --list --reorder 4 --from moved | cmp - states
for at in 0 20000 36863; do
	cp moved other
	poke other $at x
	refuses 1 'is not the image.*contents differ' ublk replay trace --list --from other
done
{ tail -c 4096 moved; head -c -4096 moved; } >other
refuses 1 'is not the image.*contents differ' ublk replay trace --list --from other
cp moved other
truncate -s +4k other
refuses 1 'is not the image.*size differs' ublk replay trace --list --from other

# People keep traces, and the names of states in them. Never make these two files anew.
stored=$TOP/test/data/v1.trace
for state in $(ublk replay "$stored" --list --each write --reorder 3 --tear 512); do
	echo "$state"
	ublk replay "$stored" --explain "$state"
done | diff - "$TOP/test/data/v1-trace.txt"
