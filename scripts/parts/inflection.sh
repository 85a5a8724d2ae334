# A published library with its own tests, as source, for missions to mend.
python3 -m pip download -q --no-deps --no-binary inflection inflection==0.5.1
tar xzf inflection-0.5.1.tar.gz
mv inflection-0.5.1 source
