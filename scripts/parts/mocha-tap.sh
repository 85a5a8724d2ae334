# Mocha, the runners that speak TAP, and the programs that projects put around them.
install() {
    folder=$1
    shift
    npm install --prefix "$PWD/$folder" --no-audit --no-fund --loglevel=error "$@"
}
install new mocha@12.0.3 tape@5.11.0 ava@6.4.1 bats@1.13.0 c8@12.0.0 nyc@18.0.0 tap-spec@5.0.0
install old mocha@5.2.0 tape@4.17.0
