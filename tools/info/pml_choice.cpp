#include "tools/info/pml_choice.hpp"

#include <algorithm>

#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/parameters/unexpected_limit.hpp"

namespace btl_rdma::tools {
namespace {

constexpr const char* kWhenToChooseOb1 =
    "  Choose ob1 (--mca pml ob1), which also runs over the plugin:\n"
    "    - for hosts of different byte order or word size\n"
    "    - for tools that need it: PERUSE, debuggers' message queues, its MPI_T variables and pml_ob1_*\n"
    "    - for copies between the GPUs of one host by smcuda's IPC\n"
    "    - to stripe large messages over several modules of another RDMA BTL\n"
    "    - to tell whether a fault lies in the PML\n";

}  // namespace

PmlChoice::PmlChoice(const Site& site)
    : file(site.find_component("mca_pml_rdma.so")),
      is_loadable(site.parameters.contains(kUnexpectedLimitName)) {
    const std::string list = site.parameter("pml");
    const std::vector<std::string> names = split_names(list.starts_with('^') ? "" : list);
    is_named = std::ranges::count(names, "rdma") != 0;
    is_chosen = is_named && names.front() == "rdma";
}

std::string as_text(const PmlChoice& choice) {
    if (!choice.is_loadable && choice.file) {
        return "PML: this Open MPI cannot load " + *choice.file +
               ".\n  Build the plugin again with this Open MPI on PATH, and install it.\n";
    }
    if (!choice.is_loadable) {
        return "PML: mca_pml_rdma.so is not installed.\n"
               "  It is recommended, since it is faster than ob1. The package and \"make install\" put it "
               "beside the BTL.\n";
    }
    if (choice.is_chosen)
        return std::string("PML: mca_pml_rdma.so is installed, loads and is chosen.\n") + kWhenToChooseOb1;
    return std::string(
               "PML: mca_pml_rdma.so is installed and loads, but is not chosen.\n"
               "  It is recommended, since it is faster than ob1: pass --mca pml rdma, or put \"pml = rdma\" "
               "in\n"
               "  openmpi-mca-params.conf.\n") +
           kWhenToChooseOb1;
}

}  // namespace btl_rdma::tools
