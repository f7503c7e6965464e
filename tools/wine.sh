# A Windows Python under Wine, in build/windows. Source this from the project's root.
source tools/kernel-test-helpers.sh

windows=$PWD/build/windows
export WINEPREFIX=$windows/prefix WINEDEBUG=-all LC_ALL=C.UTF-8
windows_python=$WINEPREFIX/drive_c/python

# No offer to install .NET or a browser, no crash dialog, and Microsoft's C library before Wine's.
export WINEDLLOVERRIDES='mscoree,mshtml=;winedbg.exe=d;ucrtbase=n,b'
export WINEPATH='C:\python;C:\python\Scripts;C:\python\Library\bin'

# on_windows PROGRAM ARGUMENT...
# Python cannot start under Wine if a standard stream is a file, so each is a pipe.
on_windows() {
    : | env -u PYTHONPATH -u PYTHONDONTWRITEBYTECODE wine "$@" 2>&1 | cat
}

# The Python is 3.11, because later ones need calls that Wine 8 lacks.
set_up_wine() {
    require_packages wine wine64
    mkdir -p "$windows"
    wine winecfg -v win10
    unpack_conda_python win-64 "$windows_python"
    rm -rf "${windows_python:?}/lib" # It is laid out for Linux, and would hide Lib.
    # A frozen app counts on the system's C library, and Wine's lacks functions that numpy calls.
    cp "$windows_python/ucrtbase.dll" "$WINEPREFIX/drive_c/windows/system32/"
    [[ -d $windows_python/Lib/site-packages/pip ]] || on_windows python -m ensurepip
    # Unlike pip, uv reads a requirement's marker as another system would.
    "$PYTHON" -m uv pip install -q --python-platform windows --python-version 3.11 \
        --only-binary :all: --target "$windows_python/Lib/site-packages" \
        -r pyproject.toml --extra test pyinstaller
}

# Leaves it in $windows/wheel. The compiler is the one that pip fetches on Windows. It runs on
# Linux here, since its own Windows build locks files in a way that Wine 8 lacks.
build_windows_wheel() {
    rm -rf "$windows"/{wheel,lib}
    local -x SETUPTOOLS_EXT_SUFFIX=.cp311-win_amd64.pyd CAFFELITE_BUILD_TARGET=x86_64-windows-gnu
    # bdist_wheel forgets the options of other commands, unless they are in a file.
    local -x DIST_EXTRA_CONFIG=$windows/setup.cfg CAFFELITE_BUILD_WERROR=1
    printf '%s\n' '[build]' "build_lib = $windows/lib" 'build_temp = build/werror' \
        '[build_ext]' "include_dirs = $windows_python/include" \
        "library_dirs = $windows_python/libs" 'libraries = python311' >"$DIST_EXTRA_CONFIG"
    "$PYTHON" setup.py -q bdist_wheel --plat-name win_amd64 --dist-dir "$windows/wheel"
    "$PYTHON" -m wheel tags --remove --python-tag cp311 --abi-tag cp311 "$windows"/wheel/*.whl
}
