// supervise FOLDER [OPTION...] PROFILE COMMAND...    is a run, with the libraries in FOLDER; see
// test/sim/run. supervise --command NAME ARGUMENT...               acts on the run that it is part of.
#include <cstdlib>
#include <filesystem>

#include "test/sim/supervisor/supervisor.hpp"

namespace btl_rdma::sim {
namespace {

namespace fs = std::filesystem;

std::string make_directory() {
    std::string directory = fs::temp_directory_path() / "sim.XXXXXX";
    if (directory.size() >= sizeof Fabric::directory) die("%s: the path is too long", directory.c_str());
    if (!mkdtemp(directory.data())) die("%s: %m", directory.c_str());
    return directory;
}

bool set_up(const std::string& directory, const CommandLine& line) {
    create_fabric(directory.c_str(), line.options);
    if (!adjust_hosts(line.adjustments)) return false;
    for (const Port& port : all_ports()) write_sysfs(port);
    fs::create_directory(directory + "/tmp");
    setenv("TMPDIR", (directory + "/tmp").c_str(), 1);
    setenv(kDirectoryVariable, directory.c_str(), 1);
    setenv(kHostVariable, "n1", 1);
    setenv("BTL_RDMA_SIM_HOSTS", std::to_string(options().hosts).c_str(), 1);
    if (options().two_sockets) setenv("HWLOC_SYNTHETIC", "pack:2 [numa] core:1 pu:1", 1);
    return true;
}

}  // namespace
}  // namespace btl_rdma::sim

int main(int count, char** words) {
    using namespace btl_rdma::sim;
    if (count < 2) die("start this with test/sim/run");
    std::span<char*> arguments(words + 2, words + count);
    if (words[1] == std::string_view("--command") && !arguments.empty()) {
        run_command(arguments[0], arguments.subspan(1));
        return 0;
    }
    const CommandLine line = parse_command_line(arguments);
    const std::string directory = make_directory();
    const fs::path library =
        fs::path(words[1]) / (line.options.connectx ? "libsim_connectx.so" : "libsim.so");
    const int status = set_up(directory, line) ? supervise(arguments.data(), library.c_str()) : 2;
    std::error_code ignored;
    std::filesystem::remove_all(directory, ignored);
    return status;
}
