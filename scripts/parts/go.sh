# The Go toolchain, for the tests of `go test` evidence. It needs no C compiler.
micromamba create -q -y -p "$PWD/env" -c conda-forge go-nocgo=1.26.3
