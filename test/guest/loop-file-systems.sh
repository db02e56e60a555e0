#!/bin/bash
# SPDX-License-Identifier: MIT
# A loop gives the answers that losetup gives, whatever its file system does.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

overlay_copy_up() {
	mount_new_file_system ext4 fs
	mkdir fs/{lower,upper,work}
	noise fs/lower/image 1M
	noise new 1M
	mount --mkdir -t overlay -o lowerdir=fs/lower,upperdir=fs/upper,workdir=fs/work none merged
	add loop merged/image --read-only
	cmp "$DEV" merged/image
	dd if=new of=merged/image bs=1M conv=notrunc status=none
	for size in 4k 256k; do dd if="$DEV" bs=$size iflag=direct status=none | cmp - new; done
	del

	# In a cgroup, the server must write the upper file back, or its dirty pages would fill that.
	truncate -s 64M merged/large
	limited overlay memory.max 256M
	DEV=$(inside overlay ublk add loop merged/large)
	local before
	before=$(awk '{print $7}' /sys/block/vda/stat)
	sysctl -q vm.dirty_background_ratio=90 vm.dirty_ratio=95
	put /dev/zero "$DEV" count=20
	holds "$(awk '{print $7}' /sys/block/vda/stat) - $before >= 16 * 2048"
	sysctl -q vm.dirty_background_ratio=10 vm.dirty_ratio=20
	ublk del "$DEV"
	eventually rmdir /sys/fs/cgroup/overlay
	umount merged fs
}

cached_reads_after_shutdown() {
	mount_new_file_system ext4 fs
	noise fs/image 1M
	add loop fs/image --read-only
	local image_disk
	image_disk=$(ublk add mem --from fs/image)
	peek "$DEV"
	peek "$image_disk"
	xfs_io -x -c shutdown fs
	sleep 0.5
	io_fails peek "$DEV"
	io_fails peek "$image_disk"
	ublk del -a
	umount fs
}

direct_io_on_btrfs() {
	mount_new_file_system btrfs fs
	truncate -s 4M fs/image expected
	add loop fs/image --direct-io
	same "$(field direct)" true
	model "$DEV" expected 1 40
	del
	cmp expected fs/image
	umount fs
}

fixed_vhd() {
	qemu-img create -qf vpc -o subformat=fixed,force_size=on disk.vhd 4M
	tail -c 512 disk.vhd >footer
	refuses 1 'is too small' ublk add loop disk.vhd -s $(((4 << 20) + 512))
	add loop disk.vhd -i
	printf 'label: gpt\n,\n' | sfdisk -q "$DEV"
	crash_and_recover
	if has UPDATE_SIZE; then ublk resize "$DEV"; fi
	same "$(field size)" $((4 << 20))
	del
	tail -c 512 disk.vhd | cmp - footer
}

# Each command that is advised must work, and must not overwrite its input.
archives() {
	local file message
	noise image 64k
	tar -czf image.tar.gz image
	for file in image.tar.gz disk.raw; do
		message=$(exits 1 ublk add loop $file 2>&1)
		eval "${message#*convert it: }"
	done
	cmp image disk2.raw

	mkdir extracted
	tar --format=v7 -cf several.tar image disk2.raw
	echo image | cpio -o -H newc --quiet >image.cpio
	ar rc image.ar image
	cd extracted
	for file in ../several.tar ../image.cpio ../image.ar; do
		message=$(exits 1 ublk add mem --from $file 2>&1)
		eval "${message#*extract its files: }" >/dev/null
		cmp image ../image
		rm image
	done
	cd ..
	xz -0 -F lzma image
	refuses 1 'lzma format' ublk add loop image.lzma
}

run_cases overlay_copy_up cached_reads_after_shutdown direct_io_on_btrfs fixed_vhd archives
