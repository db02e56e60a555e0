#!/bin/bash
# SPDX-License-Identifier: MIT
# The container of docs/recipes.md runs under crun, and its disk goes when it is stopped.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

[[ -z ${SANITIZED-} ]] || skip 'the sanitized binary is not static'

mkdir -p rootfs/{bin,mnt}
cp "$(command -v busybox)" rootfs/bin/
for applet in sh mount df sleep; do ln -s busybox "rootfs/bin/$applet"; done
mkfs=$(command -v mkfs.ext4)
ldd "$mkfs" | grep -o '/[^ ]*' | xargs cp --parents -t rootfs "$mkfs"

rmmod ublk_drv
eval "$(sed -n '/^## In a container/,/^## /{/^```sh/,/^```/{/^```/!p}}' "$TOP/docs/recipes.md")" >output
matches "$(<output)" '/dev/ublkb0 .* /mnt$'
no_devices

sed -i 's|df /mnt|: >/mounted \&\& sleep 1000|' config.json
stop_with() {
	rm -f rootfs/mounted
	exits $((128 + $1)) crun run disk-test &
	eventually test -e rootfs/mounted
	crun kill disk-test "$1"
	wait $!
}

stop_with 15
no_devices

stop_with 9
matches "$(ublk list)" '^dev id 0:'
ublk del -n 0
no_devices
