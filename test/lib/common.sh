# shellcheck shell=bash
# Paths and helpers shared by the demo and the test scripts. Source it.

source_dir=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck disable=SC2034
{
    builds=$(readlink -m "${BTL_RDMA_BUILDS:-$source_dir/build}")
    cache=${SOFTRDMA_CACHE:-$HOME/.cache/softrdma}
    debian13=$cache/debian13
}
PATH=$PATH:/usr/sbin:/sbin

die() {
    echo "${0##*/}: $*" >&2
    exit 2
}

# Prints the comment at the head of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# missing_packages ROOT PACKAGE...: prints those that are not installed under ROOT.
missing_packages() {
    local root=$1 installed package
    shift
    installed=$(dpkg-query --admindir="$root/var/lib/dpkg" -Wf '${db:Status-Abbrev}${Package}\n')
    for package; do [[ $'\n'$installed$'\n' == *$'\n'"ii $package"$'\n'* ]] || echo "$package"; done
}

apt_install=(env DEBIAN_FRONTEND=noninteractive sh -c
    'apt-get update -qq && apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@"' sh)

install_packages() (
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian; assuming that these are installed: $*" >&2
        return
    fi
    [ -n "$(missing_packages "" "$@")" ] || return 0
    hold_lock "${TMPDIR:-/tmp}/btl-rdma-apt.lock"
    mapfile -t missing < <(missing_packages "" "$@")
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    quietly as_root "${apt_install[@]}" "${missing[@]}"
)

debian_mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | sed -n 1p
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1) || status=$?
    ((status == 0)) || echo "$output" >&2
    return $status
}

# hold_lock FILE [NOTICE]: waits for the lock and keeps it until this shell and its children end.
hold_lock() {
    local descriptor
    [ -e "$1" ] || : >>"$1"
    exec {descriptor}<"$1"
    flock -n "$descriptor" && return
    [ -z "${2-}" ] || echo "$2" >&2
    flock "$descriptor"
}

# shellcheck disable=SC2034
build_packages=(g++ make autoconf automake libtool pkgconf openmpi-bin libopenmpi-dev libibverbs-dev
    ibverbs-providers ibverbs-utils librdmacm-dev libibumad-dev libnl-route-3-dev libhwloc-dev libpmix-dev
    nlohmann-json3-dev iproute2 procps)

# Puts a directory of components on Open MPI's path. Open MPI 5.0 would hand that path on to PMIx, which then
# misses its own.
use_components() {
    export OMPI_MCA_mca_base_component_path=$1:SYS_DEFAULT
    local own
    for own in /usr/lib/*/pmix2/lib/pmix; do [ ! -d "$own" ] || export PMIX_MCA_mca_base_component_path=$own; done
}

# Prints the directories that keep their paths inside the Debian 13 root, parents first.
shared_with_debian13() {
    {
        printf '%s\n' "$source_dir" "$builds"
        [[ $PWD =~ ^/(usr|etc|lib|bin|sbin|dev|proc|sys|run|$)(/|$) ]] || echo "$PWD"
    } | LC_ALL=C sort -u
}
