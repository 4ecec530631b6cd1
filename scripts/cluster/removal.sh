# Removes all of a cluster, however far its start got.

remove_cluster() {
    local network controller
    kill_all control_processes
    kill_all part_processes || echo "with-cluster: processes in the cgroup $cluster_name do not end." >&2
    for network in "${networks[@]}"; do ip netns delete "$cluster_name-$network" 2>/dev/null; done
    for controller in "${controllers[@]}" unified; do remove_cgroups "/sys/fs/cgroup/$controller/$cluster_name"; done
    if [ -s "$home/id" ]; then rm -rf "/dev/shm/stockade-$(<"$home/id")"; fi
    rm -rf --one-file-system "$work"
}

# A cgroup stays busy for a moment after its last process has left the list.
remove_cgroups() {
    local give_up=$((SECONDS + 10))
    while [ -d "$1" ] && ((SECONDS < give_up)); do
        find "$1" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.1
    done
}
