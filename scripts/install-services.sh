#!/usr/bin/env bash
# Puts the servers that the tests start into build/services, unless they are on PATH.
set -euo pipefail

if command -v weed >/dev/null || [ -x build/services/bin/weed ]; then
  exit 0
fi
if ! command -v micromamba >/dev/null; then
  echo "The S3 tests need SeaweedFS: put weed or micromamba on PATH."
  exit 0
fi
echo "Installing SeaweedFS from conda-forge into build/services"
micromamba create --quiet --yes --prefix "$PWD/build/services" --channel conda-forge seaweedfs
