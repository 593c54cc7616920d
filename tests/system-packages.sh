#!/bin/sh
# fcwt needs Debian's single-precision FFTW, and one test opens a report in Chromium.
# Root on Debian gets them installed; anyone else is told the command.
set -eu
command -v apt-get >/dev/null || exit 0
missing=""
ls /usr/lib/*/libfftw3f.so.3 >/dev/null 2>&1 || missing="libfftw3-single3"
command -v chromium >/dev/null || missing="$missing chromium"
[ -n "$missing" ] || exit 0
if [ "$(id -u)" = 0 ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
else
    echo "Some tests are skipped until you run: sudo apt-get install $missing" >&2
fi
