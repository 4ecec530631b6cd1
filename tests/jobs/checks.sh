# Lies beside each grader. `check NAME COMMAND...` reports as `pytest -rA` does, and a failure fails the grader.
failed=0
trap 'exit $(($? | failed))' EXIT

check() {
    name=$1
    shift
    if "$@" >&2; then echo "PASSED $name"; else echo "FAILED $name"; failed=1; fi
}

prints() {
    expected=$1
    shift
    found=$("$@")
    [ "$found" = "$expected" ] || { echo "$* printed '$found', not '$expected'"; return 1; }
}

fails() {
    ! "$@"
}
