# shellcheck shell=bash
# What krew/package and krew/manifest share.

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
