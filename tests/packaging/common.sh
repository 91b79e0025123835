# shellcheck shell=bash
# Shared by the packaging tests: a scratch directory, and a server on loopback that ends with them.

work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill -KILL "$server"; wait; rm -rf "$work"' EXIT

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# expect OUTPUT COMMAND...
expect() {
    local wanted=$1 output
    shift
    output=$("$@") || fail "$* exited with $?"
    [ "$output" = "$wanted" ] || fail "$* gave \"$output\", not \"$wanted\""
}

# quietly COMMAND...: shows the output only after a failure.
quietly() {
    "$@" >"$work/output" 2>&1 || fail "$*"$'\n'"$(tail -30 "$work/output")"
}

# Sets `port` to one that nothing uses, below those that the kernel hands out.
choose_port() {
    port=$((20000 + RANDOM % 10000))
    if grep -qs "$(printf ':%04X ' "$port")" /proc/net/tcp /proc/net/tcp6; then choose_port; fi
}

# await LOG: waits for the server that writes this log.
await() {
    for _ in $(seq 600); do
        if grep -qs ' ready$' "$1"; then return; fi
        sleep 0.1
    done
    fail "the server did not get ready: $(cat "$1")"
}

ask() {
    redis-cli -h 127.0.0.1 -p "$port" "$@"
}

first_example() {
    expect 1 ask BF.ADD seen pear
    expect "$(printf '1\n0')" ask BF.MEXISTS seen pear plum
    expect 1 ask CF.ADD sessions s:42
    expect 1 ask CF.DEL sessions s:42
    expect 3 ask XF.LOAD users ITEMS ada grace linus
}
