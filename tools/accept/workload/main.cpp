// The MPI program of btl-rdma-accept. Each rank prints its records, one JSON object on each line.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>

#include "tools/accept/workload/job.hpp"

int main(int argc, char** argv) {
    using namespace btl_rdma::workload;
    const std::map<std::string_view, void (*)(Job&, double)> tests{{"messages", test_messages},
                                                                   {"windows", test_windows},
                                                                   {"recovery", test_recovery},
                                                                   {"speed", measure_speed}};
    if (argc != 3 || !tests.contains(argv[1])) {
        std::fputs(
            "usage: btl-rdma-workload messages|windows|recovery|speed SECONDS\n"
            "btl-rdma-accept starts this program, with one rank on each of two or more hosts.\n",
            stderr);
        return 2;
    }
    MPI_Init(nullptr, nullptr);
    int status = 2;
    if (Job job; job.size() < 2) {
        std::fputs("btl-rdma-workload needs two or more ranks\n", stderr);
    } else {
        tests.at(argv[1])(job, std::strtod(argv[2], nullptr));
        job.finish();
        status = job.has_failed() ? 1 : 0;
    }
    MPI_Finalize();
    return status;
}
