#!/usr/bin/env bash
# Builds dsm for aarch64 and armv7, and tries both under qemu-user. docs/install.md says what it needs.
set -euo pipefail

usage() {
    cat >&2 <<'END'
usage: packaging/cross.sh [--profile NAME] [--native BINARY] [build] [resume] [accept]
  --profile NAME   the cargo profile (dist)
  --native BINARY  a dsm for this machine from the same source, to save building one
  build            build TARGET/PROFILE/dsm in cargo's target folder
  resume           have each architecture go on from the state and archive of each other one
  accept           run the acceptance cases, if ../shared has them
Without a step, it does all three.
END
    exit 2
}

fail() {
    echo "cross.sh: $*" >&2
    exit 1
}

profile=dist native='' steps=()
while (($#)); do
    case $1 in
    --profile)
        (($# > 1)) || usage
        profile=$2
        shift
        ;;
    --native)
        [[ -f ${2:-} && -x $2 ]] || fail "--native needs a binary, and '${2:-}' is none"
        native=$(realpath "$2")
        shift
        ;;
    build | resume | accept) steps+=("$1") ;;
    *) usage ;;
    esac
    shift
done
((${#steps[@]})) || steps=(build resume accept)
cd "$(dirname "$0")/.."

arms=(armv7 aarch64)
declare -A rust_target=([aarch64]=aarch64-unknown-linux-gnu [armv7]=armv7-unknown-linux-gnueabihf)
declare -A gnu_target=([aarch64]=aarch64-linux-gnu [armv7]=arm-linux-gnueabihf)
declare -A emulator=([aarch64]=qemu-aarch64 [armv7]=qemu-arm)
built=$(realpath -m "${CARGO_TARGET_DIR:-target}")
folder=$profile
[[ $profile != dev ]] || folder=debug

work=$(mktemp -d)
running=''
trap '[[ -z $running ]] || kill -KILL "$running" 2>/dev/null; rm -rf "$work"' EXIT

need() {
    command -v "$1" >/dev/null || fail "$1 is missing; Debian has it in $2"
}

build() {
    local arm target gcc variable
    for arm in "${arms[@]}"; do
        target=${rust_target[$arm]} gcc=${gnu_target[$arm]}-gcc
        need "$gcc" "gcc-${gnu_target[$arm]}"
        variable=${target//-/_}
        local settings=("CARGO_TARGET_${variable^^}_LINKER=$gcc" "CC_$variable=$gcc") options=()
        if [[ ! -d $(rustc --print target-libdir --target "$target") ]]; then
            [[ -d $(rustc --print sysroot)/lib/rustlib/src/rust/library ]] ||
                fail "Rust has no standard library for $arm; run \`rustup target add $target\`, or install rust-src"
            # Cargo builds the standard library only with an unstable flag, which this variable allows.
            settings+=(RUSTC_BOOTSTRAP=1) options+=(-Zbuild-std)
        fi
        env "${settings[@]}" cargo build --locked --profile "$profile" -p dsm --target "$target" "${options[@]}"
        echo "built $built/$target/$folder/dsm"
    done
}

# Makes $work/ARCH.dsm for each ARM: a command that runs its binary under the emulator.
emulate() {
    local arm binary
    for arm in "${arms[@]}"; do
        need "${emulator[$arm]}" qemu-user
        binary=$built/${rust_target[$arm]}/$folder/dsm
        [[ -x $binary ]] || fail "there is no $binary; run the step \`build\`"
        printf '#!/usr/bin/env bash\nexec %s -L /usr/%s %q "$@"\n' "${emulator[$arm]}" "${gnu_target[$arm]}" "$binary" \
            >"$work/$arm.dsm"
        chmod +x "$work/$arm.dsm"
    done
}

# Invented readings with the numbers from $1 up to $2. They cross the last second that 32 bits can hold.
readings() {
    awk -v from="$1" -v to="$2" 'BEGIN {
        split("hall study küche", rooms)
        for (n = from; n < to; n++)
            printf "{\"ts\":\"2038-01-19T03:%02d:%02dZ\",\"room\":\"%s\",\"co2\":%.1f,\"meter\":%.0f}\n",
                n / 6, n % 6 * 10, rooms[1 + n * n % 7 % 3], 400 + n * 7919 % 11000 / 10, n * 5000000011
    }'
}

# One output starts at this size, nearly all of it a hole, so that positions in it need more than 32 bits.
hole=$((5 << 30))

prepare() {
    mkdir -p "$1/out"
    cp packaging/cross/* "$1"
    readings 0 20 >"$1/earlier.jsonl"
    readings 0 1 >"$1/large.jsonl"
    truncate -s "$((hole - 1))" "$1/large.jsonl"
    echo >>"$1/large.jsonl"
}

# Runs architecture $1 in folder $2 on the readings from $3 up to $4, and sends it signal $5 once it has taken them.
interrupt() {
    local pipe tries status=0
    mkfifo "$2/pipe"
    (cd "$2" && exec "$work/$1.dsm" run network.mdsl --state state <pipe 2>>log) &
    running=$!
    exec {pipe}>"$2/pipe"
    readings "$3" "$4" >&"$pipe"
    for ((tries = 0; ; tries++)); do
        [[ -e $2/out/air.jsonl ]] && (($(wc -l <"$2/out/air.jsonl") == $4)) && break
        if ((tries == 1200)) || ! kill -0 "$running" 2>/dev/null; then
            fail "$1 did not take its readings: $(<"$2/log")"
        fi
        sleep 0.1
    done
    kill "-$5" "$running"
    wait "$running" 2>/dev/null || status=$?
    running=''
    exec {pipe}>&-
    rm "$2/pipe"
    [[ $5 == KILL || $status == 0 ]] || fail "$1 stopped with status $status: $(<"$2/log")"
}

# Runs architecture $1 in folder $2 from reading $3 to the end, and leaves all that is to be compared in `out`.
finish() (
    cd "$2"
    dsm=$work/$1.dsm
    {
        readings "$3" 180 | "$dsm" run network.mdsl --state state &&
            "$dsm" archive verify kept &&
            "$dsm" archive export kept --sequence n >out/archive.jsonl
    } >>log 2>&1 || fail "$1 failed in ${2##*/}: $(<log)"
    ! grep -E 'warning|reset' log || fail "$1 did not take up all the state in ${2##*/}"
    tail -c "+$((hole + 1))" large.jsonl >out/large.jsonl
)

resume() {
    local writer reader output
    emulate
    if [[ -z $native ]]; then
        cargo build --locked --profile "$profile" -p dsm
        native=$built/$folder/dsm
    fi
    ln -sf "$native" "$work/native.dsm"
    prepare "$work/whole"
    finish native "$work/whole" 0
    for output in "$work"/whole/out/*; do
        [[ -s $output ]] || fail "${output##*/} is empty, so it would show nothing"
    done
    for writer in native "${arms[@]}"; do
        # The first run leaves a checkpoint, and the second a journal after it.
        prepare "$work/$writer"
        interrupt "$writer" "$work/$writer" 0 100 TERM
        interrupt "$writer" "$work/$writer" 100 130 KILL
        for reader in native "${arms[@]}"; do
            [[ $reader != "$writer" ]] || continue
            cp -r --sparse=always "$work/$writer" "$work/$writer-to-$reader"
            finish "$reader" "$work/$writer-to-$reader" 130
            diff -r "$work/whole/out" "$work/$writer-to-$reader/out" ||
                fail "$reader, going on from $writer, differs from a run that never stopped"
            echo "$reader goes on from the state and archive of $writer"
        done
    done
}

accept() {
    local arm groups failed=()
    if [[ ! -d ../shared ]]; then
        echo "there is no ../shared, so the acceptance cases are skipped"
        return
    fi
    emulate
    # CI lists the groups that the product covers.
    read -ra groups < <(sed -n 's/^groups=(\(.*\))$/\1/p' .ci/run)
    for arm in "${arms[@]}"; do
        echo "acceptance cases on $arm"
        ../shared/acceptance/run --dsm "$work/$arm.dsm" "${groups[@]}" || failed+=("$arm")
    done
    ((${#failed[@]} == 0)) || fail "acceptance cases failed on ${failed[*]}"
}

for step in "${steps[@]}"; do
    case $step in
    build) build ;;
    resume) resume ;;
    accept) accept ;;
    esac
done
