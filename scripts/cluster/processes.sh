# Starts, awaits and ends the cluster's parts. Each part has a cgroup, which finds all its processes, and a log.

controllers=(blkio cpu cpuacct cpuset devices freezer memory pids systemd)
memory_limit=10G
without_proxies=(--unset={http,https,all}_proxy --unset={HTTP,HTTPS,ALL}_PROXY)

# make_cgroup [PART]: without a part, the one that holds all others.
make_cgroup() {
    local path="$cluster_name${1:+/$1}" controller setting
    for controller in "${controllers[@]}"; do mkdir -p "/sys/fs/cgroup/$controller/$path"; done
    # A new cpuset is empty, and takes no process.
    for setting in cpuset.cpus cpuset.mems; do
        cat "/sys/fs/cgroup/cpuset/$setting" >"/sys/fs/cgroup/cpuset/$path/$setting"
    done
    echo "$memory_limit" >"/sys/fs/cgroup/memory/$path/memory.limit_in_bytes"
}

# Moves the calling shell, which is therefore a subshell.
enter_cgroup() {
    local controller
    for controller in "${controllers[@]}"; do
        echo "$BASHPID" >"/sys/fs/cgroup/$controller/$cluster_name/$1/cgroup.procs"
    done
}

# part_processes [PART]
part_processes() {
    find "/sys/fs/cgroup/pids/$cluster_name/${1:-}" -name cgroup.procs -exec cat {} + 2>/dev/null || true
}

# start_part PART NETWORK COMMAND...
# In a session of its own, so that Ctrl-C leaves the cluster to the command for its cleaning up.
start_part() {
    local part=$1 network=$2
    shift 2
    make_cgroup "$part"
    (
        enter_cgroup "$part"
        exec env "${without_proxies[@]}" setsid --fork nsenter --net="$(network_file "$network")" -- "$@"
    ) </dev/null >>"$logs/$part.log" 2>&1
}

# kill_all LISTER...: until that command lists no more process ids.
kill_all() {
    local found give_up=$((SECONDS + 60))
    while found=$("$@") && [ -n "$found" ]; do
        ((SECONDS < give_up)) || return 1
        xargs kill -KILL <<<"$found" 2>/dev/null || true
        sleep 0.05
    done
}

# fail_with_log LOG PROBLEM
fail_with_log() {
    fail "$2. The log of $1 ends: $(tail -n 8 "$logs/$1.log" 2>&1)"
}

# await LOG PROBLEM CHECK...
await() {
    local log=$1 problem=$2 give_up=$((SECONDS + 180))
    shift 2
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < give_up)) || fail_with_log "$log" "$problem"
        sleep 0.25
    done
}
