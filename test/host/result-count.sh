#!/bin/bash
# SPDX-License-Identifier: MIT
# test/run fails unless each harness reports one result for each selected test.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

mkdir -p test/{host,guest,boot}
touch test/{host,guest,boot}/{first,second}.sh
cp "$TOP/test/run" test/
ln -s /bin/true test/kernel

# It runs the command here, without the options of test/vm.
install /dev/stdin test/vm <<'END'
#!/bin/bash
while [[ $1 != env ]]; do shift; done
exec "$@"
END

# It passes each test, but runs $ACTION before the one that matches "LABEL SCRIPT".
install /dev/stdin test/harness <<'END'
#!/bin/bash
for script in "${@:3}"; do
	if [[ "$1 $script" == "$TRIGGER" ]]; then eval "$ACTION"; fi
	echo "RESULT PASS [$1] $script"
done
END

# check_run STATUS TRIGGER ACTION PATTERN
check_run() {
	KERNELS='6.12 7.3' TESTS='' REDUCED=${reduced-} TRIGGER=$2 ACTION=$3 exits "$1" timeout 30 test/run >output
	matches "$(<output)" "$4"
}

check_run 0 none : '12 passed, 0 failed, 0 skipped$'
check_run 0 'host test/host/second.sh' 'echo "RESULT SKIP [host] second"; exit' '0 failed, 1 skipped$'
check_run 1 'host test/host/first.sh' 'exit 0' '\[host\] harness: 0 results for 2 selected'
check_run 1 'host test/host/second.sh' 'kill -9 $$' '\[host\] harness: 1 results for 2 selected'
check_run 1 'host test/boot/second.sh' 'exit 0' '\[6.12 boot\] harness: 1 results.*\[7.3 boot\] harness'
check_run 1 '6.12 test/guest/second.sh' 'exit 0' '\[6.12\] test/guest/second.sh: the guest died'
check_run 1 '6.12 test/guest/first.sh' 'exit 3' '\[6.12\] test/guest/first.sh: the guest died'
check_run 1 '7.3 asan test/guest/second.sh' 'echo "RESULT PASS [$1] extra"' \
	'\[7.3 asan\] harness: 3 results for 2 selected'

echo 'kernel_dependent_tests=first sanitizer_tests=second' >test/reduced.sh
reduced=1
check_run 0 none : '9 passed, 0 failed, 0 skipped$'
check_run 1 'host test/boot/first.sh' 'exit 0' '\[6.12 boot\] harness: 0 results for 1 selected'
