#!/usr/bin/env bash
# Unpacks a .deb outside the checkout, and tries what it holds. It installs nothing.
# Usage: packaging/check-deb.sh PACKAGE
set -euo pipefail
# shellcheck source=packaging/checking.sh
source "$(dirname "$0")/checking.sh"
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
dpkg-deb --raw-extract "${1:?usage: packaging/check-deb.sh PACKAGE}" "$root"
cd "$root"
PATH=$root/usr/bin:$PATH

grep -q '^Depends: .*libc6' DEBIAN/control
grep -q '^ExecStart=/usr/bin/dsm ' lib/systemd/system/dsm.service
grep -q 'MIT License' usr/share/doc/dsm/LICENSE-MIT
grep -q 'Apache License' usr/share/doc/dsm/LICENSE-APACHE
test -s usr/share/doc/dsm/copyright
sh -n DEBIAN/postinst
sh -n DEBIAN/prerm

find usr/share/doc/dsm -name '*.md' | while read -r page; do
    links_of "$page" | while read -r link; do
        [[ -e $link ]] || fail "$page links to $link, which the package lacks"
    done
done

# The README's example prints the rows that the README shows.
dsm run usr/share/doc/dsm/examples/office/stuffy.mdsl >rows
diff <(head -n 2 rows) <(grep -m 2 '^{"ts"' usr/share/doc/dsm/README.md)

man --warnings -l usr/share/man/man1/dsm.1.gz >page 2>warnings
diff /dev/null warnings
grep -q -e '--state' page

# shellcheck source=/dev/null
source usr/share/bash-completion/completions/dsm
COMP_WORDS=(dsm run --rej) COMP_CWORD=2
_dsm dsm --rej run
[[ ${COMPREPLY[*]} == --rejects ]]
grep -q '^#compdef dsm' usr/share/zsh/vendor-completions/_dsm
grep -q '^complete -c dsm' usr/share/fish/vendor_completions.d/dsm.fish
