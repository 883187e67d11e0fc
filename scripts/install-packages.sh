#!/usr/bin/env bash
# Installs those Debian packages, listed in the given files, that the machine lacks. Of a line such
# as "a|b" any will do, and the first is installed.
set -euo pipefail

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian or Ubuntu. Assuming that the equivalents are installed of: $(cat "$@" | xargs)"
  exit 0
fi

missing=()
while IFS='|' read -ra choices; do
  states=$(dpkg-query -W -f '${db:Status-Status}\n' "${choices[@]}" 2>/dev/null || true)
  grep -qx installed <<<"$states" || missing+=("${choices[0]}")
done < <(cat "$@")
[ ${#missing[@]} -gt 0 ] || exit 0

echo "Installing with apt-get: ${missing[*]}"
as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
