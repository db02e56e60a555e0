#!/bin/bash
# SPDX-License-Identifier: MIT
# The benchmark's arithmetic, on known answers.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

python3 -B "$TOP/test/bench/test_stats.py"
