#!/bin/bash
# SPDX-License-Identifier: MIT
# Help, the manual and completion know the same commands and options.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

groff -man -ww -z "$TOP/ublk.8" 2>warnings
same "$(<warnings)" ''
sed 's/\\-/-/g' "$TOP/ublk.8" >manual

# shellcheck source=contrib/ublk.bash
. "$TOP/contrib/ublk.bash"
complete_words() {
	COMP_WORDS=(ublk "$@") COMP_CWORD=$#
	_ublk ublk "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
	printf '%s\n' "${COMPREPLY[@]}"
}

for command in $(complete_words ''); do
	grep -q "^.B ublk $command" manual || die "the manual lacks $command"
	complete_words "$command" x --
done >options
echo --version >>options
diff <(sort -u options) <(sed '/^.SH EXAMPLES/,$d' manual | grep -oE -- '--[a-z][a-z_-]+' | sort -u)
same "$(complete_words add -t m) $(complete_words add m)" 'mem mem'
same "$(complete_words help m | xargs) $(complete_words power of)" 'mark mem off'
same "$(complete_words add loop '')" ''
same "$(complete_words fault 0 '' | paste -sd'|')" \
	"$(ublk help fault | sed -nE 's/^Usage.* \[(error.*) TIME\[..TIME](.*) \[OPTIONS] \| (clear).*/\1\2|\3/p')"
refuses 2 "is not a target.*'ublk add loop FILE'" ublk add disk.img
matches "$(ublk help -t loop)" --buffered_io
lacks --offset <(ublk help -t null)
same "$(ublk help mem)" "$(ublk help -t mem)"
