# Starts a throwaway PostgreSQL on loopback, and sets POSTGRES and POSTGRES_CONTROL. Source it after common.sh.
# Installs Debian's if there is none.
# shellcheck shell=bash disable=SC2154

find_server() {
    local found
    found=$(command -v pg_ctl || find /usr/lib/postgresql -name pg_ctl 2>/dev/null | sort -V | tail -n 1)
    [[ -n $found ]] && bin=$(dirname "$(realpath "$found")")
}
find_server || { debian postgresql && find_server; }

# The server refuses to run as root.
as_owner=()
mkdir "$scratch/data"
if ((EUID == 0)); then
    as_owner=(runuser -u nobody --)
    chmod 755 "$scratch"
    chown nobody "$scratch/data"
fi
free_port() { python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }
port=$(free_port)
password=$(python3 -c 'import secrets; print(secrets.token_hex())')
echo "$password" >"$scratch/password"
(cd / && "${as_owner[@]}" "$bin/initdb" --pgdata "$scratch/data" --username test --auth scram-sha-256 --pwfile "$scratch/password" --encoding UTF8 --no-sync >/dev/null)

export POSTGRES=postgres://test:$password@127.0.0.1:$port POSTGRES_CONTROL=$scratch/control
cat >"$POSTGRES_CONTROL" <<SCRIPT
#!/bin/sh
cd / && exec ${as_owner[*]} '$bin/pg_ctl' "\$1" --silent --wait --mode immediate --pgdata '$scratch/data' --log '$scratch/data/log' \\
    --options "-c listen_addresses=127.0.0.1 -c port=$port -c unix_socket_directories=''"
SCRIPT
chmod +x "$POSTGRES_CONTROL"
trap '"$POSTGRES_CONTROL" stop || true; finish' EXIT
"$POSTGRES_CONTROL" start
