# A container image with Python and git, named localhost/engine-tests, in a Podman store of its own.
# It needs root. The packages are only unpacked, which takes a third of the time of installing them.
debootstrap --download-only --variant=minbase --include=python3,git \
    --exclude=apt,e2fsprogs,perl,perl-modules-5.36,libperl5.36,git-man bookworm root >debootstrap.log
mkdir files
find root -name '*.deb' -print0 | xargs -0 -P 2 -I PACKAGE dpkg-deb -x PACKAGE files
cp files/usr/share/base-passwd/passwd.master files/etc/passwd
cp files/usr/share/base-passwd/group.master files/etc/group
ln -s mawk files/usr/bin/awk
chroot files /usr/bin/python3 -m compileall -q /usr/lib/python3.11
tar -C files --owner=0 --group=0 --exclude=./usr/share/doc --exclude=./usr/share/locale \
    --exclude=./usr/share/man --exclude='*/gconv' -cf image.tar .
rm -rf root files
state=$(mktemp -d)
podman --root "$PWD/store" --runroot "$state/run" --tmpdir "$state/tmp" --storage-driver overlay \
    --storage-opt overlay.skip_mount_home=true --cgroup-manager cgroupfs --events-backend none \
    import --quiet --change 'ENV PATH=/opt/bin:/usr/local/bin:/usr/bin:/bin' \
    --change 'ENV MADE_BY=image' --change 'ENTRYPOINT ["false"]' image.tar localhost/engine-tests
rm -rf "$state"
