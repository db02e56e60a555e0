#!/bin/bash
# SPDX-License-Identifier: MIT
# The binaries are small and static; builds are identical; install and uninstall mirror each other.
# What is installed from the tarball, and from a git URL, does the main job.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

grep -qx ID=debian /etc/os-release || skip "make dist needs Debian's packages"
unset MAKEFLAGS
export UBLK_TEST_CACHE=${UBLK_TEST_CACHE:-$TOP/.cache}
mkdir source
tar -C "$TOP" -c --exclude=./{.git,.cache,build,dist,ublk,bench-out} . | tar -C source -x
git -C source init -q
git -C source add -A
git -C source -c user.name=test -c user.email=test@invalid commit -qm test
git clone -q "file://$PWD/source" 'another folder'
make -sC source dist >/dev/null
(cd source/dist && sha256sum --quiet -c SHA256SUMS)
same "$(wc -l <source/dist/SHA256SUMS)" 3

holds "$(stat -c %s source/dist/ublk-x86_64) <= 320 * 1024"
matches "$(readelf -h source/dist/ublk-x86_64)" 'Machine: .*X86-64'
matches "$(readelf -h source/dist/ublk-aarch64)" 'Machine: +AArch64'
lacks INTERP <(readelf -l source/dist/ublk-{x86_64,aarch64})

make -j"$(nproc)" -sC 'another folder' install DESTDIR="$PWD/root" PREFIX=/usr >/dev/null
cmp "source/dist/ublk-$HOSTTYPE" root/usr/bin/ublk
same "$(find root -type f | wc -l)" 9
grep -q '"/usr/bin/ublk udev' root/usr/lib/udev/rules.d/90-ublk.rules
lacks /usr/local -rI root
test -x root/usr/libexec/ublk-service
make -sC 'another folder' uninstall DESTDIR="$PWD/root" PREFIX=/usr
same "$(find root ! -type d)" ''

# With no DESTDIR, the programs that the unit names are there to be checked.
make -sC 'another folder' install PREFIX="$PWD/from-git"
systemd-analyze verify --man=no "$PWD/from-git/lib/systemd/system/ublk@.service:ublk@7.service" \
	>verify.log 2>&1 || die "$(<verify.log)"
lacks ublk verify.log

tar -xf source/dist/ublk-*.tar.gz
make -j"$(nproc)" -sC ublk-*/ install PREFIX="$PWD/from-tarball"
rm -rf source 'another folder' ublk-*/
kernels=${KERNELS:-7.3}
"$TOP/test/vm" -k "${kernels##* }" -m 1024 -t 150 -1 env TOP="$TOP" bash -ec '
	for prefix; do
		cd "$(mktemp -d)"
		PATH=$prefix/bin:/usr/sbin:/usr/bin:/sbin:/bin bash "$TOP/test/guest/main-job.sh"
	done' - "$PWD"/from-{git,tarball}
