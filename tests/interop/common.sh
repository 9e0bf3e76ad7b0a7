# What the scripts in this folder share. They source it.
# shellcheck shell=bash disable=SC2034

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
cache=$target/interop
scratch=$(mktemp -d)
pids=()
export NO_PROXY=127.0.0.1,localhost no_proxy=127.0.0.1,localhost PYTHONDONTWRITEBYTECODE=1 XDG_STATE_HOME=$scratch/state

finish() {
    local status=$?
    ((${#pids[@]} == 0)) || kill "${pids[@]}" 2>/dev/null || true
    wait
    ((status == 0)) || tail -n 20 "$scratch"/*.log >&2 || true
    rm -rf "$scratch"
}
trap finish EXIT

step() { printf '\n== %s\n' "$*"; }

# start NAME COMMAND...: runs a server, and sets the variable NAME to the URL that it prints.
start() {
    local name=$1 log=$scratch/$1.log url
    shift
    : >"$log"
    "$@" >"$log" 2>&1 &
    pids+=($!)
    for _ in $(seq 600); do
        url=$(sed -n 's/^listening on //p' "$log")
        [[ -z $url ]] || { export "$name=$url"; return; }
        sleep 0.1
    done
    echo "$name did not start" >&2
    return 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# debian PACKAGE: installs one of Debian's packages.
debian() {
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1" >/dev/null
}

node_packages() {
    mkdir -p "$cache/node"
    cp "$here/package.json" "$cache/node/"
    npm install --prefix "$cache/node" --ignore-scripts --no-audit --no-fund --loglevel error
    packages=$cache/node/node_modules/@modelcontextprotocol
}

# unpack PACKAGE FILE [FOLDER]: unpacks a file of an npm package, or the folder that holds it, and sets the variable
# `unpacked` to the file's path. Nothing in the package is run.
unpack() {
    local folder=$cache/documents/${1//\//+} archive
    if [[ ! -f $folder/$2 ]]; then
        archive=$(npm pack --silent --pack-destination "$scratch" "$1")
        mkdir -p "$scratch/unpacked" "$cache/documents"
        tar -xzf "$scratch/$archive" -C "$scratch/unpacked" --strip-components 1 "package/${3:-$2}"
        rm -rf "$folder"
        mv "$scratch/unpacked" "$folder"
    fi
    unpacked=$folder/$2
}

# surface DEPENDENCY: builds surface.rs outside the checkout, with that one dependency and no lock file.
surface() {
    local folder
    folder=$(mktemp -d -p "$scratch")
    mkdir "$folder/src"
    cp "$here/surface.rs" "$folder/src/main.rs"
    printf '[package]\nname = "surface"\nedition = "2024"\n[profile.dev]\ndebug = false\n[dependencies]\n%s\n' "$1" >"$folder/Cargo.toml"
    cargo build --quiet --manifest-path "$folder/Cargo.toml" --target-dir "$cache/surface"
}

# ignored FILTER...: runs the end-to-end tests that need what the script has set up.
ignored() {
    (cd "$root" && cargo test --quiet --locked --workspace --all-features --test it -- --ignored "$@")
}
