#!/bin/bash
# SPDX-License-Identifier: MIT
# A loop through the page cache keeps its promises on each file system, with pages hot or cold.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

modprobe btrfs
mkdir fs lower upper
check() {
	truncate -s 4M "$1/image" expected
	add loop "$1/image" -r
	model "$DEV" expected 1 60
	verify --name=hot --filename="$DEV" --rw=randwrite --bsrange=512-64k --size=4M --loops=2 --iodepth=8
	cat "$DEV" >expected
	crash_and_recover
	sync "$1/image"
	echo 1 >/proc/sys/vm/drop_caches
	model "$DEV" expected 2 40
	cmp expected "$1/image"

	put /dev/zero "$DEV" bs=128k count=32
	peek "$DEV" skip=1000
	truncate -s 1M "$1/image"
	io_fails peek "$DEV" skip=1000
	io_fails put /dev/zero "$DEV" bs=4k count=1 seek=1000
	del_after_loss
	rm "$1/image" expected
}

# Cached pages may come in large folios, but small writes take no more room than with losetup.
stays_sparse() {
	truncate -s 32M "$1/image"
	add loop "$1/image"
	cat "$1/image" "$DEV" >/dev/null
	verify --name=scattered --filename="$DEV" --rw=write:124k --bs=4k --size=32M --io_size=1M
	for _ in 1 2 3; do put /dev/zero "$DEV" bs=64k count=18 seek=1; done
	del
	holds "$(du -k "$1/image" | cut -f1) < 2400"
	rm "$1/image"
}

# Adds a loop whose pages are all cached and dirty.
add_hot() {
	truncate -s 4M "$1/image"
	add loop "$1/image"
	put /dev/zero "$DEV" bs=128k count=32
}

moves_mtime() {
	add_hot "$1"
	touch -d yesterday "$1/image"
	put /dev/urandom "$DEV" bs=4k count=1
	holds "$(stat -c %Y "$1/image") > $(date +%s) - 3600"
	del
	rm "$1/image"
}

moves_mtime .
for fs in ext4 xfs btrfs; do
	add mem -s 320M
	"mkfs.$fs" -q "$DEV" >/dev/null
	mount "$DEV" fs
	check fs
	stays_sparse fs
	moves_mtime fs
	if [[ $fs == ext4 ]]; then
		mkdir fs/upper fs/work
		mount -t overlay -o lowerdir=lower,upperdir=fs/upper,workdir=fs/work none upper
		check upper
		umount upper
	fi
	umount fs
	ublk del -a
done

# 9p stands for the network. It has no discard, so the model does not apply.
truncate -s 2M /run/job/image
add loop /run/job/image
verify --name=far --filename="$DEV" --rw=randwrite --bsrange=512-64k --size=2M --iodepth=8
cat "$DEV" >expected
del
cmp expected /run/job/image
rm /run/job/image expected

# A full file system, under pages that are cached.
mkfs.ext4 -qF /dev/vda 12M >/dev/null
mount /dev/vda fs
truncate -s 32M fs/image
add loop fs/image
cat "$DEV" "$DEV" >/dev/null
for size in 4k 64k 1M; do refuses 1 'No space left' put /dev/zero "$DEV" bs=$size; done
del_after_loss
rm fs/image

# And under pages that have just been rewritten.
add_hot fs
refuses 1 'No space left' fallocate -l 12M fs/filler
for _ in 1 2 3; do put /dev/zero "$DEV" bs=128k count=32; done
fallocate -p -l 1M fs/image
sync fs
refuses 1 'No space left' fallocate -l 12M fs/filler
refuses 1 'No space left' put /dev/zero "$DEV" bs=128k count=8
del_after_loss
rm fs/image fs/filler

# One that has shut down takes no more writes.
add_hot fs
xfs_io -x -c shutdown fs
io_fails put /dev/zero "$DEV" bs=4k count=1
refuses 1 'not all writes reached the backing' del --force
umount fs
