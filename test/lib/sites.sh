# shellcheck shell=bash
# Other Open MPIs and processors than this machine's, as users' sites have them. Source it after common.sh.
# Each function keeps what it downloads in the cache, and prints its path.
declare cache

# open_mpi_source VERSION: Debian's copy of the release's tarball.
open_mpi_source() (
    local name=openmpi_$1.orig.tar.xz
    declare -A sums=([4.1.4]=ddaee7dbdb01eb4fab1fda5b5e03e8bbff026711806c095c1f39bb410f99f263
        [5.0.7]=97f10c04e9b9a1771db3fd005009e4c07afa3ce739f940e41eb0fc7397cb9473)
    mkdir -p "$cache"
    [ -e "$cache/$name" ] || quietly /usr/lib/apt/apt-helper download-file \
        "$(debian_mirror)pool/main/o/openmpi/$name" "$cache/$name" "SHA256:${sums[$1]}" || exit
    echo "$cache/$name"
)

# conda-forge's Open MPI has no development headers, and brings its own PMIx, hwloc and rdma-core.
conda_open_mpi() (
    command -v micromamba >/dev/null || die "the build \"conda\" needs micromamba; see https://mamba.readthedocs.io"
    [ -x "$cache/conda/bin/mpirun" ] ||
        quietly micromamba create -y -p "$cache/conda" --override-channels -c conda-forge openmpi=5.0.7 rdma-core || exit
    echo "$cache/conda"
)

# foreign_root PROCESSOR DEBIAN-ARCHITECTURE: Debian 12's libraries for that processor. Its directory "emulated" is a
# prefix whose ompi_info and mpicc run here.
foreign_root() (
    local root=$cache/$1 link program
    if [ ! -e "$root/emulated/bin/mpicc" ] || [ ! -e "$root/usr/include/nlohmann" ]; then
        install_packages mmdebstrap qemu-user "g++-${1/ppc/powerpc}-linux-gnu" || exit
        as_root rm -rf --one-file-system "$root"
        quietly mmdebstrap --variant=extract --architectures="$2" --include=openmpi-bin,libopenmpi-dev,libgtest-dev \
            --include=libibverbs-dev,librdmacm-dev,libibumad-dev,libnl-route-3-dev,nlohmann-json3-dev \
            bookworm "$root" "$(debian_mirror)" || exit
        # Absolute links, such as the dynamic loader's, would lead out of the root.
        find "$root"/lib* "$root/usr" -lname '/*' | while read -r link; do
            ln -sfn "$root$(readlink "$link")" "$link"
        done
        mkdir -p "$root/emulated/bin"
        for program in ompi_info:ompi_info mpicc:mpicc.openmpi; do
            printf '#!/bin/sh\nOPAL_DESTDIR=%q exec qemu-%s -L %q %q "$@"\n' "$root" "$1" "$root" \
                "$root/usr/bin/${program#*:}" >"$root/emulated/bin/${program%:*}"
        done
        chmod +x "$root"/emulated/bin/*
    fi
    echo "$root"
)
