#!/bin/bash
# SPDX-License-Identifier: MIT
# The MBR and GPT images of docs/recipes.md boot under SeaBIOS. One guest builds both, since the
# result does not depend on the kernel.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

sed -n '/^## A bootable image/,/^## /{/^```sh/,/^```/{/^```/!p}}' "$TOP/docs/recipes.md" >recipe.sh
cat >grub.cfg <<'END'
serial
terminal_output serial
probe --set=table --partmap $root
echo "booted from $table"
halt
END

# The guest works on its tmpfs, which is faster than 9p.
kernels=${KERNELS:-7.3}
"$TOP/test/vm" -k "${kernels##* }" -m 512 -t 180 -1 -w . bash -ec '
	install "$0" /usr/local/bin/ublk
	cp grub.cfg /scratch/
	cd /scratch
	bash -e "$OLDPWD/recipe.sh"
	cp mbr.img gpt.img "$OLDPWD"' "$BINARY"

for image_and_table in mbr.img:msdos gpt.img:gpt; do
	image=${image_and_table%:*}
	timeout 30 qemu-system-x86_64 -accel tcg -m 64 -nodefaults -display none -no-reboot \
		-serial "file:$image.log" -drive "file=$image,format=raw" ||
		die "$image: GRUB did not reach the halt command of grub.cfg"
	grep -a "booted from ${image_and_table#*:}" "$image.log"
done
