# One registry under one port number, served twice from the same folder: on the host's loopback for Docker, and in
# the control plane's namespace for the command, the nodes and the pods.

# Layers of images that have since changed pile up in the cache. Above this size it starts again.
largest_cache_mib=1024

start_registry() {
    registry_port=$(free_port)
    restore_layers
    serve_registry host 127.0.0.1
    serve_registry control 0.0.0.0
}

free_port() {
    "$venv/bin/python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

serve_registry() {
    local network=$1 address=$2 part="registry-$1"
    cat >"$work/$part.yaml" <<END
version: 0.1
log: {level: warn}
http: {addr: "$address:$registry_port"}
storage:
  filesystem: {rootdirectory: $work/registry}
  delete: {enabled: true}
END
    start_part "$part" "$network" "$tools/libexec/docker-registry" serve "$work/$part.yaml"
    await "$part" "the registry did not start" in_network "$network" curl --fail "http://127.0.0.1:$registry_port/v2/"
}

# Docker then finds most layers in place, and need not compress them again.
restore_layers() {
    mkdir "$work/registry"
    {
        flock 9
        [ ! -d "$cache/registry" ] || cp --archive "$cache/registry/." "$work/registry"
    } 9>"$cache/registry.lock"
}

# Without the tags, so that a cluster has only the images that were pushed to it.
save_layers() {
    local draft="$cache/registry.part" size
    read -r size _ < <(du --summarize --block-size=1M "$work/registry")
    {
        flock 9
        rm -rf "$cache/registry" "$draft"
        ((size <= largest_cache_mib)) || return 0
        cp --archive "$work/registry" "$draft"
        find "$draft" -type d -name _manifests -prune -exec rm -r {} +
        mv "$draft" "$cache/registry"
    } 9>"$cache/registry.lock"
}
