# shellcheck shell=bash
# Sourced by the other scripts. Installs, on Debian or Ubuntu, whatever is missing to build skiff and run its nodes.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
PATH=$PWD/target/tools/bin:$HOME/.cargo/bin:$PATH:/usr/sbin:/sbin

as_root() {
  local kept=SKIFF_HOME,KUBECONFIG,HTTPS_PROXY,https_proxy,HTTP_PROXY,http_proxy,NO_PROXY,no_proxy,SSL_CERT_FILE
  if ((EUID == 0)); then "$@"; else sudo --preserve-env="$kept" "$@"; fi
}

has() { command -v "$1" >/dev/null; }

refresh_packages() {
  [[ -n ${refreshed:-} ]] || as_root apt-get update -qq
  refreshed=1
}

# need THING:PACKAGE...: installs each package whose program or file is not there. Asking for the thing and not the
# package leaves alone a containerd that came with Docker, which Debian's would replace.
need() {
  local pair missing=()
  for pair; do
    has "${pair%:*}" || [[ ${pair%:*} == /* && -e ${pair%:*} ]] || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  has apt-get || { echo "error: install these first, under your system's names: ${missing[*]}" >&2; exit 1; }
  echo "Installing ${missing[*]}" >&2
  refresh_packages
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust() {
  local wanted found
  wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  found=$(rustc --version 2>/dev/null | cut -d ' ' -f 2) || true
  if printf '%s\n' "$wanted" "$found" | sort --version-sort --check=quiet; then return; fi
  echo "Installing Rust $wanted with rustup" >&2
  has rustup || curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --default-toolchain none
  rustup toolchain install "$wanted" --profile minimal --component clippy,rustfmt
  export RUSTUP_TOOLCHAIN=$wanted
}

need cc:build-essential make:build-essential protoc:protobuf-compiler curl:curl /etc/ssl/certs/ca-certificates.crt:ca-certificates \
  containerd:containerd runc:runc /usr/lib/cni/bridge:containernetworking-plugins pasta:passt nft:nftables conntrack:conntrack \
  /usr/share/doc/busybox-static:busybox-static
need_rust
