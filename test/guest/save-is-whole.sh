#!/bin/bash
# SPDX-License-Identifier: MIT
# What `save` and `--record` write is complete and private, and harms no other disk.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

btrfs_is_synced() {
	add mem -s 128M
	mkfs.btrfs -q "$DEV" >/dev/null
	mount --mkdir "$DEV" mnt
	echo first >mnt/first
	ublk save "$DEV" first.img
	echo second >mnt/second
	unshare -m sh -ec "umount mnt; ublk save $DEV second.img"

	btrfs -q subvolume create mnt/subvolume
	mkdir mnt/upper mnt/work lower
	UBLK_TIMEOUT=8 refuses 1 'lies on .* itself' ublk save "$DEV" mnt/subvolume/image
	mount --mkdir -t overlay -o "lowerdir=lower,upperdir=$PWD/mnt/upper,workdir=mnt/work" none merged
	UBLK_TIMEOUT=8 refuses 1 'lies on .* itself' ublk save "$DEV" merged/image
	umount merged mnt
	del
	for name in first second; do
		btrfs restore $name.img lower
		same "$(<lower/$name)" $name
		rm lower/*irst
	done

	add loop first.img
	mount "$DEV" mnt
	echo third >mnt/third
	del --force --async
	umount mnt
	btrfs restore first.img lower
	same "$(<lower/third)" third
}

# Nothing says where an upper directory with a relative name is.
destination_cannot_be_mapped() {
	add mem -s 16M
	mkfs.ext4 -q "$DEV"
	mount --mkdir "$DEV" mnt
	mkdir lower mnt/upper mnt/work
	mount --mkdir -t overlay -o lowerdir=lower,upperdir=mnt/upper,workdir=mnt/work none merged
	refuses 1 'lies on .* itself, or on a stalled' ublk save "$DEV" merged/image
	ublk run mem -s 1M -- sh -c 'ublk save $UBLK_DEV merged/image && cmp $UBLK_DEV merged/image'
	umount merged mnt
	del
}

run_finds_users_of_subvolume() {
	modprobe loop
	ublk run mem -s 160M -- sh -ec '
		mkfs.btrfs -q $UBLK_DEV >/dev/null; mount --mkdir $UBLK_DEV mnt
		btrfs -q subvolume create mnt/subvolume; cd mnt/subvolume
		truncate -s 1M file; losetup -f file
		touch swap; chattr +C swap; fallocate -l 4M swap; chmod 600 swap; mkswap -q swap; swapon swap'
	same "$(losetup -a)$(tail -n +2 /proc/swaps)" ''
	no_devices
}

files_in_use_stay() {
	modprobe loop
	add mem -s 1M
	truncate -s 1M backing image kernel_backing
	ublk add loop backing -i -n 11 >/dev/null
	ublk add mem --from image -i -n 12 >/dev/null
	ublk add mem -s 1M --record trace >/dev/null
	losetup /dev/loop0 kernel_backing
	ln -s backing link
	refuses 1 'is the backing of /dev/ublkb11' ublk save "$DEV" link --force
	ID=11 crash
	refuses 1 'is the backing of /dev/ublkb11' ublk save "$DEV" backing --force
	refuses 1 'ublkb12 needs in order to recover' ublk save "$DEV" image --force
	refuses 1 'is being recorded' ublk save "$DEV" trace --force
	refuses 1 'is the backing of /dev/loop0' ublk save "$DEV" kernel_backing --force
	losetup -d /dev/loop0
	ublk del -a
}

# The destination stalls the copy until the lease has timed out and the image has been written.
image_changes_during_save() {
	add mem -s 128M
	local slow=$DEV
	mkfs.ext4 -q "$slow"
	mount --mkdir "$slow" mnt
	head -c 64M /dev/zero | tr '\0' x >image
	add mem --from image
	echo 1 >/proc/sys/fs/lease-break-time
	ublk fault "$slow" hang --on write --range 16M+112M >/dev/null
	ublk save "$DEV" mnt/saved 2>message &
	eventually eval '[[ $(ublk fault "$slow") != *"hits: 0"* ]]'
	put /dev/zero image seek=63 count=1
	echo 45 >/proc/sys/fs/lease-break-time
	ublk fault "$slow" clear
	exits 1 wait $!
	matches "$(<message)" 'opened for writing'
	test ! -e mnt/saved
	umount mnt
	ublk del -a
}

# The first flush is the file's, and the second the directory's.
directory_sync_fails() {
	add mem -s 16M --write-cache on
	local failing=$DEV
	mkfs.ext4 -q -O ^has_journal "$failing"
	mount --mkdir -o noinit_itable "$failing" mnt
	sync -f mnt
	add mem -s 1M
	ublk fault "$failing" error --on flush --after 1 >/dev/null
	refuses 1 'cannot write: I' ublk save "$DEV" mnt/saved
	test -e mnt/saved
	ublk fault "$failing" clear
	umount mnt
	ublk del -a
}

trace_needs_started_command() {
	ublk run mem -s 1M --record trace -- sh -c 'ublk mark $UBLK_DEV old'
	cp trace old
	printf '#!/no/such/interpreter\n' >script
	chmod +x script
	refuses 127 'cannot run' ublk run mem -s 2M --record trace -- ./typo
	refuses 126 'cannot run' ublk run mem -s 2M --record trace -- ./script
	cmp trace old
	refuses 127 'cannot run' ublk run mem --record new -- ./typo
	test ! -e new

	exits 127 ublk run mem -s 1M --record trace -- sh -c 'exit 127'
	lacks old trace
	ublk replay trace --list >/dev/null
	cp old trace
	refuses 1 'server died' ublk run mem -s 1M --record trace -- \
		bash -c '. "$TOP/test/lib.sh"; ID=$UBLK_ID crash'
	refuses 1 'is damaged' ublk replay trace --list
}

copies_are_private() {
	umask 022
	truncate -s 1M secret public
	chmod 600 secret
	touch replaced old_trace
	ublk run mem --from secret --record trace -- sh -ec \
		'ublk save $UBLK_DEV saved; ublk save $UBLK_DEV replaced --force'
	ublk run mem --from secret --record old_trace -- true
	exits 1 ublk replay trace --save-failed failed -- false >/dev/null
	same "$(stat -c %a saved replaced trace old_trace failed/* | sort -u)" 600
	ublk run mem --from public --record public_trace -- sh -c 'ublk save $UBLK_DEV public_saved'
	same "$(stat -c %a public_saved public_trace | sort -u)" 644
}

run_cases btrfs_is_synced destination_cannot_be_mapped run_finds_users_of_subvolume files_in_use_stay \
	image_changes_during_save directory_sync_fails trace_needs_started_command \
	copies_are_private
