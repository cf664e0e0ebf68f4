# shellcheck shell=bash
# A place is where a suite runs: FABRIC[+CONNECTOR]/BUILD, such as rxe/5 or ib+ibcm/asan.

sim_profiles=(ib ib-no-ip roce iwarp-small mixed)

# parse_place PLACE: sets $fabric, $connector and $variant.
parse_place() {
    local fabrics="host|rxe|siw" profile
    for profile in "${sim_profiles[@]}"; do fabrics+="|$profile"; done
    [[ $1 =~ ^($fabrics)(\+(oob|ibcm|rdmacm))?/(4|5|asan|tsan)$ ]] ||
        die "$1 is not a place; allowed is ($fabrics|bed|sim)[+oob|+ibcm|+rdmacm]/(4|5|asan|tsan)"
    # shellcheck disable=SC2034
    fabric=${BASH_REMATCH[1]} connector=${BASH_REMATCH[3]} variant=${BASH_REMATCH[4]}
    ! on_bed || [[ $variant == [45] ]] || die "$1: the emulated hosts run the builds 4 and 5 only"
}

on_bed() { [[ $fabric == rxe || $fabric == siw ]]; }
on_simulator() { ! on_bed && [ "$fabric" != host ]; }

# Prints the places, with bed/... and sim/... spelt out.
expand_places() {
    local place
    for place; do
        case $place in
            bed/*) printf '%s\n' {rxe,siw}/"${place#*/}" ;;
            sim/*) printf '%s\n' "${sim_profiles[@]/%//${place#*/}}" ;;
            *) echo "$place" ;;
        esac
    done
}

# suite_header SUITE KEY: prints the words of the suite's "# KEY:" lines.
# shellcheck disable=SC2154
suite_header() { sed -n "s/^# $2: //p" "$source_dir/test/suites/$1" | xargs -r -n 1; }

# suite_limit SUITE: prints its time limit in seconds.
suite_limit() {
    local limit
    limit=$(suite_header "$1" limit)
    echo $((${limit:-420} * (${BTL_RDMA_FULL:-0} ? 10 : 1)))
}
