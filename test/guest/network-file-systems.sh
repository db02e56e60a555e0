#!/bin/bash
# SPDX-License-Identifier: MIT
# Loops and images work on NFS and SMB, served by the guest's own kernel on its loopback.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

busybox ip link set lo up
mount_new_file_system ext4 export
export=$PWD/export
noise data 1M
data=$PWD/data

# check_image DIRECTORY: a chmod on the server changes nothing, and a write there ends the reads.
check_image() {
	cp "$data" "$export/golden"
	add mem --from "$1/golden"
	chmod 444 "$export/golden"
	sleep 1.1
	starts_with "$DEV" "$data"
	put /dev/zero "$export/golden" count=1
	sleep 1.1
	io_fails peek "$DEV"
	matches "$(field error)" 'image may have been changed'
	del
	rm "$export/golden"
}

# check_loop DIRECTORY OPTION...
check_loop() {
	truncate -s 2M "$1/image"
	add loop "$1/image" -i "${@:2}"
	refuses 1 'already the backing' ublk add loop "$1/image"
	put "$data" "$DEV" conv=fsync
	crash_and_recover
	put "$data" "$DEV" seek=1
	del
	cat "$data" "$data" | cmp - "$export/image"
	rm "$1/image"
}

caches=/proc/net/rpc expiry=2147483647

# What exportfs and mountd would tell the kernel. Its grace period passes during the SMB case.
start_nfs_server() {
	local options=$((0x2402)) # fsid, no subtree check, insecure
	modprobe -a nfsd nfsv4
	mount -t nfsd nfsd /proc/fs/nfsd
	echo "nfsd 127.0.0.1 $expiry local" >$caches/auth.unix.ip/channel
	echo "local $export $expiry $options 0 0 0" >$caches/nfsd.export/channel
	printf '%s\n' "local 1 \\x00000000 $expiry $export" >$caches/nfsd.fh/channel
	echo "0 $expiry 0" >$caches/auth.unix.gid/channel
	echo -3 +4 >/proc/fs/nfsd/versions
	echo 10 | tee /proc/fs/nfsd/nfsv4{grace,lease}time >/dev/null
	echo 'tcp 2049' >/proc/fs/nfsd/portlist
	echo 2 >/proc/fs/nfsd/threads
}

nfs() {
	mount -i --mkdir -t nfs4 -o vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1 127.0.0.1:/ mnt
	check_image mnt
	check_loop mnt
	check_loop mnt --direct-io
	umount mnt
	echo 0 >/proc/fs/nfsd/threads
	echo $expiry | tee $caches/nfsd.{export,fh}/flush >/dev/null
	umount /proc/fs/nfsd
}

smb() {
	local root=$TOP/build/smb-server
	export LD_LIBRARY_PATH=$root/usr/lib/$HOSTTYPE-linux-gnu
	modprobe -a ksmbd cifs
	mkdir -p /etc/ksmbd
	printf '[share]\npath = %s\nread only = no\nguest ok = yes\nforce user = root\n' "$export" >configuration
	"$root/usr/sbin/ksmbd.adduser" -i users -a root -p test >/dev/null
	"$root/usr/sbin/ksmbd.mountd" -n -c configuration -u users >log 2>&1 &
	# With a lease, the client would keep its locks to itself.
	eventually mount -i --mkdir -t cifs -o vers=3.0,nolease,user=root,pass=test,ip=127.0.0.1 //127.0.0.1/share mnt
	check_loop mnt
	check_image mnt
	umount mnt
	"$root/usr/sbin/ksmbd.control" -s >/dev/null
}

[[ -e $TOP/build/smb-server ]] || { umount export; skip "the SMB server needs Debian's packages"; }
start_nfs_server
run_cases smb nfs
eventually umount export
