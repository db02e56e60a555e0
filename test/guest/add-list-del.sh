#!/bin/bash
# SPDX-License-Identifier: MIT
# The main example, and the output that scripts rely on.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

same "$(ublk list)$(ublk list --json)$(ublk del -a 2>&1)" '[]'
same "$(ublk add -t mem -q 2 -d 64 --inline 2>&1)" /dev/ublkb0
ID=0
mapfile -t lines < <(ublk list)
same "${lines[0]}" 'dev id 0: nr_hw_queues 2 queue_depth 64 block size 512 dev_capacity 2097152'
same "${lines[1]}" $'\tmax rq size 1048576 daemon pid '"$(pgrep -x -r S ublk) state LIVE"
matches "${lines[2]}" $'^\tflags 0x[0-9a-f]+ \\[ .*NEED_GET_DATA.* \\]$'
same "${lines[3]}" $'\t'"ublkc: $(</sys/class/ublk-char/ublkc0/dev) ublkb: $(</sys/block/ublkb0/dev) owner: 0:0"
matches "${lines[5]}" $'^\tqueue 1: tid [0-9]+ affinity\\([01 ]+\\)$'
same "${lines[6]}" $'\ttarget {"name":"mem","dev_size":1073741824}'
same "$(printf '%s\n' "${lines[@]}" | grep -cE 'pid|state')" 1

refuses 1 'device 0: that id is in use' ublk add -t null -n 0
refuses 1 'device 9: no such device' ublk list -n 9
matches "$(ublk add -t null -n 1000 -v -u 1 -g 0 --usercopy --debug_mask 0x3 -r 0)" $'^/dev/ublkb1000\ndev id 1000:'

# A relative name with a quote, a newline, a backslash, UTF-8 and a byte that is not.
name=$'a "b\n\\ é \xff.img'
truncate -s 1M "$name"
add --type=loop --file "$name"
{ ublk list --json && ublk features --json; } | jq -es --arg file "$PWD/${name/$'\xff'/�}" '
	(.[1].features | index("NEED_GET_DATA")) and (.[0] |
	map(.id) == [0, 1, 1000] and .[0].allocated == 0 and .[0].inline and .[0].recovery == "off" and
	.[1].file == $file and .[1].offset == 0 and .[1].direct == false and .[1].size == 1048576 and
	.[2].type == "null" and .[2].path == "/dev/ublkb1000" and .[2].read_only == false)' >/dev/null
matches "$(ublk list -n "$ID")" $'\ttarget \\{"backing_file":"/scratch/'

del --async
refuses 0 'no such device' del
rawctl add 5
ID=5
same "$(field type) $(field state) $(field pid)" 'null DEAD null'
ublk del -a
same "$(ls /sys/class/ublk-char)" ublkc5
refuses 1 'another program' ublk recover -n 5
ublk del -a --force
