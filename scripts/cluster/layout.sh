# Where the cluster in CLUSTER_FOLDER keeps its files, and which addresses it uses.

parts=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
venv=$(realpath "$parts/../..")/.venv
cache="${XDG_CACHE_HOME:-$HOME/.cache}/stockade/cluster"

work=$CLUSTER_FOLDER
logs="$work/logs"
keys="$work/keys"
home="$work/home"
# A link into the cache, so that a command with another HOME still finds the programs.
tools="$work/tools"
# Of the cgroup, and the start of each network namespace's.
cluster_name="stockade-$(basename "$work")"

# Every cluster has the same addresses, because no route leads into or out of its namespaces.
nodes=(n1 n2)
api_address=10.77.0.1
api_port=6443
origin_address=10.77.0.100
declare -A node_address=([n1]=10.77.0.11 [n2]=10.77.0.12)
declare -A node_pods=([n1]=10.78.1.0/24 [n2]=10.78.2.0/24)
pod_range=10.78.0.0/16
service_range=10.79.0.0/24
api_service=10.79.0.1

pause_image=stockade.test/pause:1
