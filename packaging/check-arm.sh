#!/usr/bin/env bash
# Tries the static binaries for armv7 and aarch64 under qemu-user, which shows whether results agree and says nothing of speed.
set -euo pipefail
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"

usage() {
    cat >&2 <<'END'
usage: packaging/check-arm.sh [resume] [accept] [BINARY...]
  resume  have each architecture go on from the state and archive of each other one
  accept  run the acceptance cases, if they lie beside the checkout
  BINARY  a dsm for ARM or for this machine, to save building it
Without a step, it does both.
END
    exit 2
}

declare -A binaries
steps=()
for argument; do
    if [[ $argument == resume || $argument == accept ]]; then
        steps+=("$argument")
    elif [[ -f $argument ]]; then
        architecture=$(architecture_of "$argument")
        binaries[$architecture]=$(realpath "$argument")
    else
        usage
    fi
done
((${#steps[@]})) || steps=(resume accept)
cd "$checkout"

arms=(armv7 aarch64)
work=$(mktemp -d)
running=''
trap '[[ -z $running ]] || kill -KILL "$running" 2>/dev/null; rm -rf "$work"' EXIT

# Makes $work/ARCH.dsm for each ARM: a command that runs its binary under the emulator. Some cases run it as another user.
emulate() {
    local arm
    chmod 755 "$work"
    for arm in "${arms[@]}"; do
        need "${emulator[$arm]}" qemu-user
        [[ -v binaries[$arm] ]] || binaries[$arm]=$(packaging/static.sh "$arm")
        install "${binaries[$arm]}" "$work/$arm.elf"
        printf '#!/usr/bin/env bash\nexec %s %q "$@"\n' "${emulator[$arm]}" "$work/$arm.elf" | install /dev/stdin "$work/$arm.dsm"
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
    cp packaging/check-arm/* "$1"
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
    local native writer reader output
    native=${binaries[$(this_architecture)]:-$(packaging/static.sh)}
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

# Lists the cases of the groups that CI runs, but for those that set dsm's clock: faketime cannot reach into a static binary.
static_cases() {
    local groups group case
    read -ra groups < <(sed -n 's/^groups=(\(.*\))$/\1/p' .ci/run)
    for group in "${groups[@]}"; do
        for case in "$acceptance/cases/$group"/*; do
            grep -rqE 'own_clock|boot\(' "$case" || echo "$group/$(basename "$case" .py)"
        done
    done
}

accept() {
    local acceptance=${DSM_ACCEPTANCE:-../shared/acceptance} arm cases failed=()
    if [[ ! -d $acceptance ]]; then
        echo "there is no $acceptance, so the acceptance cases are skipped"
        return
    fi
    mapfile -t cases < <(static_cases)
    for arm in "${arms[@]}"; do
        echo "acceptance cases on $arm"
        "$acceptance/run" --dsm "$work/$arm.dsm" "${cases[@]}" || failed+=("$arm")
    done
    ((${#failed[@]} == 0)) || fail "acceptance cases failed on ${failed[*]}"
}

emulate
for step in "${steps[@]}"; do
    case $step in
    resume) resume ;;
    accept) accept ;;
    esac
done
