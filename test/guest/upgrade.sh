#!/bin/bash
# SPDX-License-Identifier: MIT
# This binary takes over the disks of the first and the last release, whether their servers are
# dead or alive. That covers each stored format but the trace, which is in upgrade-traces.sh.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

for version in oldest released; do
	[[ -x $TOP/build/$version/ublk ]] || skip "no build/$version/ublk: git history lacks the release"
	install -D "$TOP/build/$version/ublk" $version/ublk
done

# Runs a command with the binary of $version.
released() { PATH=$PWD/$version:$PATH "$@"; }

# What must not change. A later release may list more.
settings() {
	ublk list -n "$ID" --json |
		grep -oE '"(type|size|block_size|queues|depth|write_cache|recovery|file|offset|direct)":[^,}]*' |
		sort
}

add_released() {
	released add "$@"
	cmp "/proc/$(field pid)/exe" "$version/ublk"
	before=$(released settings)
	same "$(settings)" "$before"
}

take_over() {
	crash
	eventually state_is QUIESCED
	same "$(settings)" "$before"
	ublk recover -n "$ID"
	state_is LIVE
	same "$(settings)" "$before"
}

nothing_left() {
	gone
	same "$(find /run/ublk ! -type d)$(tail -n +2 /proc/sysvipc/shm)" ''
}

noise first 256k
noise second 256k
noise third 256k
truncate -s 256k zeroes
cat first second >both

# loop DIRECT OFFSET FILE OPTION...
loop() {
	truncate -s 4M "$3"
	add_released -t loop -f "${@:3}"
	put first "$DEV" bs=256k
	take_over
	same "$(field direct)" "$1"
	starts_with "$DEV" first
	put second "$DEV" bs=256k seek=1
	del
	cmp -i "$2:0" -n 512k "$3" both
	rm "$3"
	nothing_left
}

mount_disk
version=oldest
loop true 0 disk/image -r
loop false 0 disk/image -i --buffered_io
loop false 0 image -r
loop true $((2048 * 512)) disk/image -i -o 2048 -s 1M
version=released
loop false 0 disk/image -r
loop true $((2048 * 512)) disk/image -i -o 2048 -s 1M --direct-io
umount disk

# Unflushed: a write over flushed data, a discard of a sector, and a write into a hole.
add_cached() {
	add_released -t mem -s 8M --write-cache on -i
	put both "$DEV" conv=fsync
	put third "$DEV" bs=256k # dd would sync a short block
	blkdiscard -o 256k -l 512 "$DEV"
	put third "$DEV" bs=256k seek=16
}
cut_report="lost $(((512 << 10) + 512)) bytes, kept 0 unflushed"
{ cat third; head -c 512 zeroes; tail -c +513 second; } >unflushed

holds_all() {
	starts_with "$DEV" unflushed
	starts_with "$DEV" third 4M
}

holds_only_flushed() {
	starts_with "$DEV" both
	starts_with "$DEV" zeroes 4M
}

for version in oldest released; do
	add_cached
	take_over
	holds_all
	same "$(ublk power off -n "$ID")" "$cut_report"
	ublk power on -n "$ID"
	holds_only_flushed
	del
	nothing_left

	add_cached
	same "$(released ublk power off -n "$ID")" "$cut_report"
	take_over
	io_fails peek "$DEV"
	ublk power on -n "$ID"
	holds_only_flushed
	del
	nothing_left
done

# A store with an image: whole and partial blocks that differ from it, a discard, an unflushed write.
version=released
noise golden 1M
cp golden initial
truncate -s 2M initial
cp initial flushed
dd if=first of=flushed bs=512 seek=3 conv=notrunc status=none
fallocate -p -o 512k -l 9k flushed
cp flushed written
dd if=second of=written bs=256k seek=3 conv=notrunc status=none

add_released mem --from golden -s 2M --write-cache on -i
put first "$DEV" seek=1536 oflag=seek_bytes
blkdiscard -f -o 512k -l 9k "$DEV" 2>/dev/null
sync "$DEV"
put second "$DEV" bs=256k seek=3
take_over
same "$(field from)" "$PWD/golden"
starts_with "$DEV" written
same "$(ublk power off "$DEV")" "lost $((256 << 10)) bytes, kept 0 unflushed"
ublk power on "$DEV"
starts_with "$DEV" flushed
ublk reset "$DEV"
starts_with "$DEV" initial
del
nothing_left

# Fault rules in the state file: each kind and condition. The last rule is cleared, but keeps its id.
add_released mem -s 8M --write-cache on -i
while read -ra rule; do released ublk fault "$DEV" "${rule[@]}" >/dev/null; done <<'RULES'
error --on write --errno ENOSPC --range 1M+4k,2M+4k
bad --range 3M+512
corrupt --range 4M+1 --seed 7
drop --range 5M+256k
delay 1ms..2ms --on discard --chance 50 --seed 9 --after 2 --times 3
hang --on discard --for 1s --every 5s
cut --on write --range 6M+4k --keep 50 --tear 512 --seed 1
error
RULES
released ublk fault "$DEV" clear 8
released ublk fault "$DEV" --json >old-rules
take_over
ublk fault "$DEV" --json >new-rules
same "$(jq -sc 'transpose | map(.[1] + .[0] == .[1])' old-rules new-rules)" \
	'[true,true,true,true,true,true,true]' # a later release may list more fields
refuses 1 'No space left' put first "$DEV" bs=256k seek=8
io_fails peek "$DEV" skip=768
dd if="$DEV" of=corrupted bs=256k skip=16 count=1 iflag=direct status=none
matches "$(exits 1 cmp -l corrupted zeroes)" '^ *1 +[0-7]+ +0$'
put first "$DEV" bs=256k seek=20
starts_with "$DEV" zeroes 5M
io_fails put first "$DEV" bs=256k seek=24
same "$(field power) $(ublk fault "$DEV" error)" 'off 9'
del
nothing_left

# From here on the release's server stays alive.
get_affinity() { taskset -cp "$(ublk list -n "$ID" | awk '/queue 0/ {print $4}')" | sed 's/.* //'; }

# That of the last release obeys each command.
add_cached
ublk save "$DEV" saved
cmp -n 512k saved unflushed
del
add_cached
same "$(ublk power off "$DEV")" "$cut_report"
io_fails peek "$DEV"
ublk power on "$DEV"
holds_only_flushed
same "$(ublk fault "$DEV" error --on read)" 1
io_fails peek "$DEV"
same "$(ublk fault "$DEV" --json | jq -c 'map([.kind, .hits])')" '[["error",1]]'
ublk fault "$DEV" clear
ublk reset "$DEV"
starts_with "$DEV" zeroes
for cpu in 1 0; do
	ublk set_affinity "$DEV" -q 0 --cpuset $cpu
	same "$(get_affinity)" $cpu
done
if has UPDATE_SIZE; then
	ublk resize "$DEV" -s 16M
	same "$(blockdev --getsize64 "$DEV") $(field size)" "$((16 << 20)) $((16 << 20))"
	peek "$DEV" skip=4095
fi
del
nothing_left

# assert_commands_refused PATTERN: and that they change nothing.
assert_commands_refused() {
	refuses 1 "$1" ublk power off "$DEV"
	holds_all
	refuses 1 "$1" ublk set_affinity "$DEV" -q 0 --cpuset 0
	same "$(get_affinity)" 1
	if has UPDATE_SIZE; then refuses 1 "$1" ublk resize "$DEV" -s 16M; fi
	same "$(blockdev --getsize64 "$DEV") $(field size)" "$((8 << 20)) $((8 << 20))"
}

# The first release has another protocol, and no server can be reached without its socket.
for version in oldest released; do
	add_cached
	released ublk set_affinity -n "$ID" -q 0 --cpuset 1
	[[ $version == released ]] || assert_commands_refused 'another release'
	rm "/run/ublk/$ID.sock"
	assert_commands_refused 'cannot reach its server'
	del
	nothing_left
done

# The backing's power is cut after `del`, so the dirty pages must have been synced too.
add -t mem -s 8M --write-cache on
lower=$DEV lower_id=$ID
for scenario in {oldest,released}' '{present,removed}' '{'-r 0',-i}; do
	read -r version socket mode <<<"$scenario"
	noise data 256k
	# shellcheck disable=SC2086
	add_released -t loop -f "$lower" $mode
	[[ $socket == present ]] || rm "/run/ublk/$ID.sock"
	hold_dirty data
	del --async
	gone
	ublk power off -n "$lower_id" >/dev/null
	release
	eventually ublk power on -n "$lower_id" # once the old server has let go
	starts_with "$lower" data
done
ublk del -n "$lower_id"
nothing_left
