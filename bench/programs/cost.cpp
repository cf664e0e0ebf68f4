// cost ADDRESS single|funneled|multiple [timed] [quiet-host]
// What messages cost rank 0, with no waiting counted. See "Method" in docs/performance.md.
// Rank 0 reads cells from its standard input, one "PATTERN SIZE ROUNDS" on each line, and answers each with
// a line of JSON. Under callgrind it also makes a dump, named "PATTERN-SIZE REPETITIONS".
//   ADDRESS      an IPv4 address of rank 0's host, at which the other ranks take their cues
//   timed        reads the processor time around the MPI calls
//   quiet-host   the device is a driver in the kernel, and nothing else runs on the hosts
#include <mpi.h>

#include <iostream>
#include <map>
#include <set>
#include <string>

#include "bench/programs/grid/cell.hpp"
#include "bench/programs/grid/device.hpp"
#include "bench/programs/grid/greeting.hpp"
#include "bench/programs/grid/leader.hpp"
#include "bench/programs/grid/neighbour.hpp"
#include "bench/programs/grid/open_mpi.hpp"

int main(int argc, char** argv) {
    using namespace btl_rdma::bench;
    const std::map<std::string, int> levels{
        {"single", MPI_THREAD_SINGLE}, {"funneled", MPI_THREAD_FUNNELED}, {"multiple", MPI_THREAD_MULTIPLE}};
    if (argc < 3 || !levels.contains(argv[2])) {
        std::cerr << "usage: cost ADDRESS single|funneled|multiple [timed] [quiet-host]\n";
        return 2;
    }
    const std::string address = argv[1];
    const int level = levels.at(argv[2]);
    const std::set<std::string> flags(argv + 3, argv + argc);

    int provided = 0;
    int rank = 0;
    int ranks = 0;
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(provided == level, "this stack lacks that thread level");
    require(ranks > 1, "rank 0 needs a neighbour");

    const Device device(flags.contains("quiet-host"));
    if (rank == 0) {
        Leader leader(greet_neighbours(address, ranks), device, flags.contains("timed"));
        for (std::string line; std::getline(std::cin, line);) {
            std::cout << leader.measure(parse_cell(line)) << '\n' << std::flush;
        }
    } else {
        follow_leader(greet_leader(address, ranks), device, rank);
    }
    MPI_Finalize();
}
