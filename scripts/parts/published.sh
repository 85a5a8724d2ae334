# Three published projects, as they were released, whose fixes the gate is to judge.
python3 -m pip download -q --no-deps --no-binary humanize humanize==4.12.3
tar xzf humanize-4.12.3.tar.gz && mv humanize-4.12.3 humanize
python3 -m pip download -q -d wheels hatchling==1.27.0 hatch-vcs==0.5.0 editables==0.5 \
    pytest==8.4.1 freezegun==1.5.2

npm pack --silent minimist@1.2.8 >/dev/null
tar xzf minimist-1.2.8.tgz && mv package minimist
npm install --prefix "$PWD/tape" --no-audit --no-fund --loglevel=error tape@5.9.0

# Debian ships crates as source.
crate=librust-strsim-dev=0.10.0-1
apt-get download -qq $crate || { apt-get update -qq && apt-get download -qq $crate; }
dpkg-deb -x librust-strsim-dev_*.deb debian && mv debian/usr/share/cargo/registry/strsim-* strsim
