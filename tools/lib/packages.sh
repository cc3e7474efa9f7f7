# shellcheck shell=bash
# Installing what the scripts need. They source this file from the top of the checkout.

build_packages=(gcc libc6-dev meson ninja-build pkg-config libjansson-dev libxxhash-dev
    libcurl4-openssl-dev libssl-dev libcsv-dev)
# shellcheck disable=SC2034
test_packages=(check g++ locales openssl python3-dev python3-numpy python3-pytest)

say() {
    printf 'mesh: %s\n' "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) && return
    printf '%s\n' "$output" >&2
    return 1
}

have() {
    command -v "$1" >/dev/null
}

# Prints the Python that can run the tests.
test_python() {
    local python
    for python in python3 /usr/bin/python3; do
        if $python -c 'import numpy, pytest' 2>/dev/null; then echo $python && return; fi
    done
    say 'no Python has both NumPy and pytest'
    return 1
}

# Looks for what a Debian package would provide, so that a copy from any other source counts too.
provided() {
    local compiler=${CC:-cc}
    case $1 in
    gcc) have "${compiler%% *}" ;;
    g++) have c++ ;;
    libc6-dev) $compiler -E -include stdio.h -x c /dev/null ;;
    ninja-build) have ninja ;;
    ca-certificates) ! have apt-get || [ -s /etc/ssl/certs/ca-certificates.crt ] ;;
    check) pkg-config --exists check ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libxxhash-dev) pkg-config --exists libxxhash ;;
    libcurl4-openssl-dev) pkg-config --exists libcurl ;;
    libssl-dev) pkg-config --exists libcrypto ;;
    libcsv-dev) $compiler -E -include csv.h -x c /dev/null ;;
    libmicrohttpd-dev) pkg-config --exists libmicrohttpd ;;
    libopenblas-dev) pkg-config --exists openblas ;;
    libpcre2-dev) pkg-config --exists libpcre2-8 ;;
    libutf8proc-dev) pkg-config --exists libutf8proc ;;
    libsentencepiece-dev) pkg-config --exists sentencepiece ;;
    locales) [ -f /usr/share/i18n/locales/de_DE ] ;;
    python3-numpy | python3-pytest) test_python ;;
    python3-selenium) "$(test_python)" -c 'import selenium' ;;
    chromium-driver) have chromedriver ;;
    python3-dev) pkg-config --exists python3 ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    gcc-aarch64-linux-gnu) have aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) [ -f /usr/aarch64-linux-gnu/include/stdio.h ] ;;
    qemu-user) have qemu-aarch64 ;;
    *) have "$1" ;;
    esac >/dev/null 2>&1
}

can_install() {
    have apt-get && { [ "$EUID" = 0 ] || have sudo; }
}

need_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
    for package; do
        provided "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    have apt-get || die "install these (the names are Debian's), then try again: ${missing[*]}"
    local advice="run this as root, then try again: apt-get install ${missing[*]}"
    can_install || die "packages are missing and there is no sudo; $advice"

    say "installing ${missing[*]}"
    if [ "$EUID" != 0 ]; then
        sudo true || die "sudo failed; $advice"
        apt=(sudo "${apt[@]}")
    fi
    # One broken source fails the update, while the others may have all that is needed.
    quietly "${apt[@]}" update || true
    quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" || die "apt-get failed; $advice"
}

# need_venv FOLDER REQUIREMENT...
need_venv() {
    local folder=$1
    shift
    [ "$(cat "$folder/requirements" 2>/dev/null)" != "$PWD $*" ] || return 0
    need_packages python3 python3-venv ca-certificates
    say "installing $* into $folder/"
    quietly python3 -m venv "$folder" || die "cannot make $folder/"
    quietly "$folder/bin/python" -m pip install "$@" || die "pip could not install $*"
    echo "$PWD $*" >"$folder/requirements"
}

# What every build needs, and the packages named.
need_build_tools() {
    local optional=()
    if can_install; then
        optional=(ca-certificates libmicrohttpd-dev libopenblas-dev libpcre2-dev libutf8proc-dev
            libsentencepiece-dev g++)
    fi
    need_packages "${build_packages[@]}" "${optional[@]}" "$@"
    if [[ $(meson --version) == 0.* ]]; then
        need_venv .venv-meson meson==1.0.1
        # shellcheck disable=SC2317
        meson() {
            .venv-meson/bin/meson "$@"
        }
    fi
}
