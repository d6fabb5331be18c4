# shellcheck shell=bash
# What the packaging scripts share: the architectures, and how to build, run and pack a binary. Source it.

shopt -s inherit_errexit

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

need() {
    command -v "$1" >/dev/null || fail "$1 is missing; Debian has it in $2"
}

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
built=$(realpath -m "${CARGO_TARGET_DIR:-$checkout/target}")

# Between releases it counts the commits, so that a package manager takes a later build for an upgrade.
package_version() {
    local version commits
    version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$checkout/Cargo.toml")
    if grep -qx '## Unreleased' "$checkout/CHANGELOG.md" && commits=$(git -C "$checkout" rev-list --count HEAD 2>/dev/null); then
        version+=.$commits
    fi
    echo "$version"
}

# Puts the licences into folder $1.
add_licences() {
    install -D -m 644 -t "$1" "$checkout"/{LICENSE-APACHE,LICENSE-MIT,packaging/copyright}
    local library
    for library in "$checkout"/host/dashboard/page/vendor/*/; do
        install -m 644 "$library/LICENSE" "$1/LICENSE-$(basename "$library")"
    done
}

# Prints the paths that the Markdown page $1 links to, relative to the present folder.
links_of() {
    local links
    # shellcheck disable=SC2016 # The backticks are those of a code block.
    mapfile -t links < <(sed '/^```/,/^```/d' "$1" | grep -oP '\]\(\K[^)#: ]+(?=[)#])' || true)
    ((${#links[@]} == 0)) || realpath -m --relative-to=. "${links[@]/#/$(dirname "$1")/}"
}

# Writes a .tar.gz of what $2 and the rest name in folder $1. The same files give the same bytes.
archive() {
    local time=${SOURCE_DATE_EPOCH:-$(git -C "$checkout" log -1 --format=%ct 2>/dev/null || date +%s)}
    tar --create --format=gnu --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$time" --directory "$@" | gzip -9n
}

# Prints dsm's name for an architecture, given that of Linux, Debian or Rust.
architecture_named() {
    case $1 in
    x86_64 | x86-64 | amd64 | x86_64-unknown-linux-gnu) echo x86_64 ;;
    aarch64 | arm64 | aarch64-unknown-linux-gnu) echo aarch64 ;;
    armv7 | armv7l | armhf | armv7-unknown-linux-gnueabihf) echo armv7 ;;
    *) fail "there is no target '$1'; the targets are x86_64, aarch64 and armv7" ;;
    esac
}

# That of the C library, since a Raspberry Pi can run a 32-bit system on a 64-bit kernel.
this_architecture() {
    architecture_of /bin/sh
}

# Prints the architecture of an ELF file, from the machine in its header.
architecture_of() {
    [[ -f $1 ]] || fail "there is no file $1"
    case $(od -An -tx1 -N4 "$1")$(od -An -tx1 -j18 -N2 "$1" 2>/dev/null) in
    ' 7f 45 4c 46 3e 00') echo x86_64 ;;
    ' 7f 45 4c 46 b7 00') echo aarch64 ;;
    ' 7f 45 4c 46 28 00') echo armv7 ;;
    *) fail "$1 is not a program for x86_64, aarch64 or armv7" ;;
    esac
}

is_static() {
    need readelf binutils
    [[ $(readelf --program-headers "$1") != *INTERP* ]]
}

# Prints the path of the static binary $1, or else of one that it builds with the further options of static.sh.
static_binary() {
    if [[ -z $1 ]]; then
        "$checkout/packaging/static.sh" "${@:2}"
    elif architecture_of "$1" >/dev/null && is_static "$1"; then
        realpath "$1"
    else
        fail "$1 is not static; packaging/static.sh builds one that is"
    fi
}

declare -A rust_target=([x86_64]=x86_64-unknown-linux-gnu [aarch64]=aarch64-unknown-linux-gnu [armv7]=armv7-unknown-linux-gnueabihf)
declare -A gnu_target=([x86_64]=x86_64-linux-gnu [aarch64]=aarch64-linux-gnu [armv7]=arm-linux-gnueabihf)
declare -A emulator=([x86_64]=qemu-x86_64 [aarch64]=qemu-aarch64 [armv7]=qemu-arm)

# Runs the binary $1, under the emulator if it is for another architecture.
run_binary() {
    local architecture
    architecture=$(architecture_of "$1")
    if [[ $architecture == "$(this_architecture)" ]]; then
        "$@"
    else
        need "${emulator[$architecture]}" qemu-user
        "${emulator[$architecture]}" -L "/usr/${gnu_target[$architecture]}" "$@"
    fi
}

# Builds for architecture $1, linked as $2 (static or dynamic), with profile $3 and any further options of cargo.
# It prints the binary's path.
build() {
    local target=${rust_target[$1]} gcc=cc folder=$built flags='' profile=$3
    local variable=${target//-/_} options=("${@:4}") tools=() linking=()
    if [[ $1 != "$(this_architecture)" ]]; then
        gcc=${gnu_target[$1]}-gcc
        need "$gcc" "gcc-${gnu_target[$1]//_/-}"
        tools=("CARGO_TARGET_${variable^^}_LINKER=$gcc" "CC_$variable=$gcc")
    fi
    need cargo 'rustup; dsm needs Rust 1.95 or later'
    need "$gcc" build-essential
    [[ -d $(rustc --print target-libdir --target "$target") ]] || fail "Rust lacks this target; run \`rustup target add $target\`"
    if [[ $2 == static ]]; then
        flags='-C target-feature=+crt-static -C relocation-model=static'
        local lld=(-C link-arg=-fuse-ld=lld -C "link-arg=-B$(rustc --print target-libdir)/../bin/gcc-ld")
        # Past 16 MB of code, GNU ld 2.40 enters glibc's Thumb code as ARM code, and the program dies as it starts.
        [[ $1 != armv7 ]] || linking=("${lld[@]}")
        if [[ $profile == router ]]; then
            flags+=' -C force-unwind-tables=no'
            # The linker shares equal functions and the ends of strings, and puts like things side by side, which compresses better.
            linking=("${lld[@]}" -C 'link-arg=-Wl,--icf=all,-O2,--bp-compression-sort=both')
        fi
    else
        # Otherwise each kind of build would replace the other.
        folder=$built/dynamic
    fi
    # Cargo would take either of the first two in place of the flags for the target.
    env -u RUSTFLAGS -u CARGO_ENCODED_RUSTFLAGS "CARGO_TARGET_${variable^^}_RUSTFLAGS=$flags${RUSTFLAGS:+ $RUSTFLAGS}" \
        "${tools[@]}" cargo rustc --locked --manifest-path "$checkout/Cargo.toml" --target-dir "$folder" -p dsm --bin dsm \
        --target "$target" --profile "$profile" "${options[@]}" -- "${linking[@]}" >&2 || exit
    [[ $profile != dev ]] || profile=debug
    echo "$folder/$target/$profile/dsm"
}
