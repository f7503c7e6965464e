# Shared by the scripts that test the kernels in a special build. Source it from the project's root.

PYTHON=${PYTHON:-python3}

# Installs those of the named Debian packages that are missing. That part needs root.
require_packages() {
    local missing=() package
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update -qq || true # A third party's archive may be down; Debian's is what counts.
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
    fi
}

# unpack_debian ARCHITECTURE FOLDER PACKAGE...
# Unpacks packages and all they depend on into FOLDER, once, and leaves the system as it is.
unpack_debian() {
    local architecture=$1 root=$2 apt=$2.apt archive
    shift 2
    [[ -e $apt/unpacked && $(<"$apt/unpacked") == "$*" ]] && return
    mkdir -p "$root" "$apt"/{lists,archives}/partial
    touch "$apt/status"
    local options=(
        -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
        -o "Dir::State=$apt" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt"
        -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true
    )
    apt-get "${options[@]}" update || true
    apt-get "${options[@]}" install --download-only --no-install-recommends "$@"
    for archive in "$apt"/archives/*.deb; do
        dpkg-deb --extract "$archive" "$root"
    done
    echo "$*" >"$apt/unpacked"
}

# The version of the Python in an unpacked FOLDER, such as 3.11.
python_version_in() {
    readlink "$1/usr/bin/python3" | sed 's/^python//'
}

# install_test_wheels MACHINE FOLDER
# Gives the Python in FOLDER what the kernel tests import.
install_test_wheels() {
    local site=$2/usr/lib/python3/dist-packages
    [[ -d $site/pytest ]] ||
        "$PYTHON" -m pip install -q --target "$site" --only-binary :all: --no-warn-conflicts \
            --python-version "$(python_version_in "$2")" \
            --platform "manylinux_2_28_$1" --platform "manylinux2014_$1" numpy pytest
}

# build_tree FOLDER [SUFFIX [HEADERS]]
# Makes FOLDER/tree a copy of the project with kernels of its own, so that the checkout keeps its
# ordinary ones. SUFFIX and HEADERS are those of another Python that is to load them.
build_tree() {
    local tree=$1/tree
    rm -rf "$tree"
    mkdir -p "$tree"
    tar -c --exclude '*.so' --exclude __pycache__ caffelite cudnn_ctypes tests pyproject.toml |
        tar -x -C "$tree"
    env ${2:+"SETUPTOOLS_EXT_SUFFIX=$2"} "$PYTHON" setup.py -q build_ext \
        --build-temp "$1/objects" --build-lib "$tree" ${3:+--include-dirs "$3"}
}

# unpack_conda_python PLATFORM FOLDER [OPTION...]
# Puts conda-forge's Python 3.11 for another system into FOLDER, once.
unpack_conda_python() {
    [[ -e $2/unpacked ]] && return
    if ! command -v micromamba >/dev/null; then
        echo "The Python for $1 comes from conda-forge. Install micromamba first." >&2
        return 1
    fi
    rm -rf "$2"
    micromamba create -qy -p "$2" --platform "$1" --override-channels -c conda-forge "${@:3}" \
        python=3.11
    touch "$2/unpacked"
}
