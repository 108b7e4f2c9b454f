# shellcheck shell=bash
# What the scripts in this folder share.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
version=v$(sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml")

fail() {
  echo "error: $*" >&2
  exit 2
}

# The file name of the archive for a platform such as linux-amd64.
archive_name() {
  echo "kubectl-safeops-$version-$1.tar.gz"
}

# This machine's platform, such as linux-amd64.
this_platform() {
  local os arch
  case $(uname -s) in
    Linux) os=linux ;;
    Darwin) os=darwin ;;
    MINGW* | MSYS*) os=windows ;;
    *) fail "krew/safeops.yaml has no platform for $(uname -s)" ;;
  esac
  case $(uname -m) in
    x86_64) arch=amd64 ;;
    aarch64 | arm64) arch=arm64 ;;
    *) fail "krew/safeops.yaml has no platform for $(uname -m)" ;;
  esac
  echo "$os-$arch"
}

# The SHA-256 of a file. macOS has only shasum; Git for Windows has only sha256sum on its PATH.
checksum() {
  local line
  line=$(if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1")
  echo "${line%% *}"
}
