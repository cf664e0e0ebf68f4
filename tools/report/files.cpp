#include "tools/report/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <future>
#include <mutex>
#include <unordered_map>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/readable.hpp"
#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/report/picture.hpp"
#include "tools/report/record_reader.hpp"

namespace btl_rdma::report {
namespace {

namespace fs = std::filesystem;

// A rank with a million peers writes less than this.
constexpr std::size_t kLargestFile = 64 << 20;
// More threads than processors hide the delays of a network file system.
constexpr std::size_t kThreads = 8;

struct Candidate {
    RankFile file;
    bool is_named = false;  // on the command line, and not found in a directory
    std::string problem{};
};

void list_directory(const fs::path& directory, std::vector<Candidate>& candidates) {
    std::set<std::string, NaturalOrder> paths;
    for (const fs::directory_entry& entry : fs::directory_iterator(directory)) paths.insert(entry.path());
    for (const std::string& path : paths) candidates.emplace_back().file.path = path;
}

std::vector<Candidate> candidates_in(const std::vector<std::string>& paths) {
    std::vector<Candidate> candidates;
    std::set<fs::path> directories;
    for (const std::string& path : paths) {
        struct stat status {};
        const std::string action = "cannot read \"" + readable(path) + "\"";
        check(stat(path.c_str(), &status), action);
        try {
            if (!S_ISDIR(status.st_mode)) {
                candidates.push_back({{path, {}, {}}, true});
            } else if (directories.insert(fs::canonical(path)).second) {
                list_directory(path, candidates);
            }
        } catch (const fs::filesystem_error& error) {
            throw Error(action, error.code().value());
        }
    }
    return candidates;
}

// A pipe is read only if the user has named it, as with <(zcat FILE).
void check_kind(const Candidate& candidate) {
    const fs::path path = candidate.file.path;
    struct stat status {};
    check(stat(path.c_str(), &status), "it cannot be read");
    if (S_ISDIR(status.st_mode)) throw Error("it is a directory; name it to have it read");
    if (!S_ISREG(status.st_mode) && !(candidate.is_named && S_ISFIFO(status.st_mode)))
        throw Error("it is not a regular file");
    if (candidate.is_named || path.extension() == ".json") return;
    const bool is_draft = path.stem().extension() == ".json" &&
                          path.extension().string().find_first_not_of(".0123456789") == std::string::npos;
    throw Error(is_draft ? "it is a draft that a rank did not finish" : "its name does not end in .json");
}

std::string contents_of(const std::string& path) {
    // Opening a pipe that has no writer would wait for ever.
    const UniqueFd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!file) throw Error("it cannot be read", errno);
    check(fcntl(file.get(), F_SETFL, 0), "it cannot be read");
    std::string text;
    std::array<char, 1 << 16> block;
    while (const ssize_t length = read(file.get(), block.data(), block.size())) {
        if (length < 0) throw Error("it cannot be read", errno);
        text.append(block.data(), length);
        if (text.size() > kLargestFile) throw Error("it is too large to be a report");
    }
    return text;
}

class Reader {
  public:
    explicit Reader(std::vector<std::string>& hosts) : hosts_(hosts) {}

    void read(Candidate& candidate) {
        try {
            check_kind(candidate);
            candidate.file.record = parse_record(contents_of(candidate.file.path));
        } catch (const Error& error) {
            candidate.problem = error.what();
            return;
        }
        const std::vector<HostTraffic> peers = std::exchange(candidate.file.record.peers, {});
        candidate.file.exchanges.reserve(peers.size());
        for (const HostTraffic& traffic : peers) {
            Exchange exchange{index_of(traffic.host)};
            for (const std::uint64_t bytes : traffic.bytes_sent) add_to(exchange.bytes_out, bytes);
            for (const std::uint64_t bytes : traffic.bytes_put) add_to(exchange.bytes_out, bytes);
            for (const std::uint64_t bytes : traffic.bytes_got) add_to(exchange.bytes_in, bytes);
            candidate.file.exchanges.push_back(exchange);
        }
    }

  private:
    std::uint32_t index_of(const std::string& host) {
        const std::lock_guard lock(mutex_);
        const auto [entry, is_new] = indices_.try_emplace(host, hosts_.size());
        if (is_new) hosts_.push_back(host);
        return entry->second;
    }

    std::mutex mutex_;
    std::vector<std::string>& hosts_;
    std::unordered_map<std::string, std::uint32_t> indices_;
};

}  // namespace

Files read_files(const std::vector<std::string>& paths) {
    std::vector<Candidate> candidates = candidates_in(paths);
    Files files;
    Reader reader(files.peer_hosts);
    std::atomic<std::size_t> next = 0;
    std::vector<std::future<void>> workers(std::min(kThreads, candidates.size()));
    for (std::future<void>& worker : workers) {
        // Both policies, so that the work is done here if the user may have no more threads.
        worker = std::async(std::launch::async | std::launch::deferred, [&] {
            for (std::size_t i = next++; i < candidates.size(); i = next++) reader.read(candidates[i]);
        });
    }
    for (std::future<void>& worker : workers) worker.get();
    for (Candidate& candidate : candidates) {
        if (candidate.problem.empty()) {
            files.ranks.push_back(std::move(candidate.file));
        } else {
            files.skipped.push_back({candidate.file.path, candidate.problem});
        }
    }
    return files;
}

}  // namespace btl_rdma::report
