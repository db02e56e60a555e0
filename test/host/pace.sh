#!/bin/bash
# SPDX-License-Identifier: MIT
# When a queue thread polls, on timings recorded in an emulated guest: with a CPU to itself at
# depth 1, and sharing one with its client at depth 32.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

cd "$TOP/test/data"
matches "$(pace-replay <pace-alone.txt)" '^s{61}$'
matches "$(pace-replay <pace-shared.txt)" 'zzz'
matches "$(cat pace-shared.txt pace-alone.txt | pace-replay)" 's{40}$'

# One bad sample is no reason to stop, and two in a row are.
matches "$(sed '20s/.*/5000 2000 3000 16 16/' pace-alone.txt | pace-replay)" '^s{61}$'
matches "$(sed '20,21s/.*/5000 2000 3000 16 16/' pace-alone.txt | pace-replay)" '^s{20}z+s+$'
