#!/usr/bin/env bash
# Runs the AVX-512 kernel tests on a CPU without AVX-512: Bochs emulates a Skylake-X and boots
# Debian's kernel and Python from memory. Arguments replace the path tests/kernels.
# It needs Debian on x86-64, and takes about ten minutes of one core.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/kernel-test-helpers.sh

folder=$PWD/build/avx512
root=$folder/root
require_packages bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso cpio
unpack_debian amd64 "$folder/linux" linux-image-cloud-amd64
unpack_debian amd64 "$root" python3 libpython3-dev libstdc++6 busybox-static
install_test_wheels x86_64 "$root"

version=$(python_version_in "$root")
CAFFELITE_BUILD_ISAS=baseline,avx512 build_tree "$folder" \
    ".cpython-${version/./}-x86_64-linux-gnu.so" "$root/usr/include/python$version:$root/usr/include"
rm -rf "$root/tree"
mv "$folder/tree" "$root/tree"
# Compiling Python sources takes a hundred times as long inside the emulator.
PYTHONHOME=$root/usr "$root/usr/bin/python3" -m compileall -qq "$root/usr/lib" "$root/tree" || true

cat >"$root/init" <<INIT
#!/bin/busybox sh
cd /tree
export OPENBLAS_NUM_THREADS=1 OPENBLAS_CORETYPE=Haswell
/usr/bin/python3 -m pytest -q -p no:cacheprovider --assert=plain --capture=sys --color=no \
    -k avx512 ${*:-tests/kernels} | /bin/busybox cat
/bin/busybox sleep 1
/bin/busybox poweroff -f
INIT
chmod +x "$root/init"

disc=$folder/disc
mkdir -p "$disc"
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$disc"
cp "$folder"/linux/boot/vmlinuz-* "$disc/linux"
(cd "$root" && find . -path ./usr/share -prune -o -path ./usr/include -prune -o -name '*.a' -o -print |
    cpio --quiet -o -H newc) >"$disc/initrd"
# Bochs reports a wrong size for the compacted register state, upon which Linux turns AVX off.
echo "default linux initrd=initrd console=ttyS0 quiet panic=-1 mitigations=off" \
    "clearcpuid=xsaves,xsavec" >"$disc/isolinux.cfg"
xorriso -report_about SORRY -as mkisofs -o "$folder/disc.iso" -b isolinux.bin -c boot.cat \
    -no-emul-boot -boot-load-size 4 -boot-info-table "$disc"

cd "$folder"
cat >bochsrc <<CONFIG
cpu: model=corei7_skylake_x, ips=200000000, reset_on_triple_fault=0
megs: 1500
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.log
display_library: term
sound: driver=dummy
log: bochs.log
panic: action=fatal
CONFIG
rm -f console.log
echo continue >debugger.rc # Debian's Bochs starts in its debugger.
TERM=dumb bochs -q -f bochsrc -rc debugger.rc </dev/null >bochs.out 2>&1 || true
cat console.log
grep -Eq '^[0-9]+ passed(, [0-9]+ (deselected|warnings?))* in ' console.log
