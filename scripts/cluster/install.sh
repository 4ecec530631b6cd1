# Downloads the cluster's programs into the cache. Packages are only unpacked, so no service starts on the host.

kubernetes_version=1.34
debian_packages=(catatonit containernetworking-plugins docker-registry etcd-server)

install_tools() {
    local folder="$cache/tools-$kubernetes_version"
    mkdir -p "$cache"
    {
        flock 9
        [ -d "$folder" ] || build_tools "$folder"
    } 9>"$cache/tools.lock"
    ln -s "$folder" "$tools"
}

# The folder appears only when it is whole.
build_tools() {
    local folder=$1 draft="$1.part"
    echo "with-cluster: downloading Kubernetes $kubernetes_version into $folder. This happens once." >&2
    rm -rf --one-file-system "$draft"
    mkdir -p "$draft"/{bin,libexec,downloads}
    fetch_kubernetes "$draft"
    fetch_debian_packages "$draft"
    build_pause_image "$draft"
    rm -rf --one-file-system "$draft/downloads"
    mv "$draft" "$folder"
}

fetch_kubernetes() {
    local draft=$1 prefix="$1/downloads/conda"
    command -v micromamba >/dev/null || fail "micromamba is missing. Install it: Kubernetes comes from conda-forge."
    MAMBA_ROOT_PREFIX="$draft/downloads/mamba" micromamba create --yes --prefix "$prefix" \
        --override-channels --channel conda-forge kubernetes-{server,client}="$kubernetes_version" \
        </dev/null >"$logs/conda.log" 2>&1 || fail_with_log conda "Kubernetes could not be downloaded"
    mv "$prefix/bin/kubectl" "$draft/bin"
    mv "$prefix"/bin/{kubelet,kube-{apiserver,controller-manager,scheduler,proxy}} "$draft/libexec"
}

fetch_debian_packages() {
    local draft=$1 root="$1/downloads/debian" package
    local download=(env --chdir="$draft/downloads" apt-get download "${debian_packages[@]}")
    # A new machine may have no package lists yet.
    { "${download[@]}" || { apt-get update || true; "${download[@]}"; }; } </dev/null >"$logs/apt.log" 2>&1 ||
        fail_with_log apt "Debian's packages could not be downloaded"
    for package in "$draft"/downloads/*.deb; do dpkg --extract "$package" "$root"; done
    mv "$root"/usr/bin/{catatonit,docker-registry,etcd} "$draft/libexec"
    mv "$root/usr/lib/cni" "$draft/cni"
}

# The process that holds a pod's namespaces, in the format of `docker save`.
build_pause_image() {
    local draft=$1 image="$1/downloads/pause" digest
    mkdir "$image"
    tar --create --file "$image/layer.tar" --directory "$draft/libexec" catatonit
    read -r digest _ < <(sha256sum "$image/layer.tar")
    cat >"$image/config.json" <<END
{
  "os": "linux",
  "architecture": "$(dpkg --print-architecture)",
  "config": {"User": "65535:65535", "Entrypoint": ["/catatonit", "-P"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}
}
END
    cat >"$image/manifest.json" <<END
[{"RepoTags": ["$pause_image"], "Config": "config.json", "Layers": ["layer.tar"]}]
END
    tar --create --file "$draft/pause.tar" --directory "$image" manifest.json config.json layer.tar
}
