#include "bench/programs/grid/leader.hpp"

#include <sstream>
#include <utility>

#include "bench/programs/grid/backlog.hpp"
#include "bench/programs/grid/rendezvous.hpp"

namespace btl_rdma::bench {
namespace {

// A real program polls while it waits, and that is when UCX reaps its send completions. With no such polls
// its send queues would fill, and it would be measured on its slow path.
constexpr unsigned kMessagesBetweenPolls = 32;

void check_status(const MPI_Status& status, int source, int size) {
    int count = 0;
    MPI_Get_count(&status, MPI_BYTE, &count);
    require(status.MPI_SOURCE == source && status.MPI_TAG == kTag && count == size, "a status is wrong");
}

}  // namespace

Leader::Leader(std::vector<CueLine> lines, const Device& device, bool is_timed)
    : requests_(2 * lines.size()), device_(device), meter_(is_timed) {
    for (CueLine& line : lines) {
        links_.push_back({{}, {}, std::move(line), static_cast<int>(links_.size()) + 1});
    }
}

std::string Leader::measure(const Cell& cell) {
    if (cell.pattern == Pattern::kRendezvous) return "{" + measure_rendezvous(cell) + "}";
    return "{" + (cell.has_backlog() ? measure_backlog(cell) : measure_grid(cell)) + "}";
}

std::string Leader::measure_grid(const Cell& cell) {
    const bool is_idle = cell.pattern == Pattern::kIdle;
    const std::size_t neighbours = cell.pattern == Pattern::kHalo ? links_.size() : 1;
    const std::span links(links_.data(), is_idle ? 0 : neighbours);
    for (const Link& link : links) link.line.announce(cell);
    return figures(cell, neighbours, [&](int rounds) { run(cell, links, rounds); });
}

std::string Leader::measure_rendezvous(const Cell& cell) {
    const Link& link = links_.front();
    link.line.announce(cell);
    Rendezvous rendezvous(cell, link.line, device_, meter_, link.rank);
    int tests = 0;
    const std::string members = figures(cell, 1, [&](int rounds) { tests = rendezvous.run(rounds); });
    return members + R"(, "tests": )" + std::to_string(static_cast<double>(tests) / cell.rounds);
}

std::string Leader::measure_backlog(const Cell& cell) {
    const Link& link = links_.front();
    link.line.announce(cell);
    BacklogReceiver receiver(cell, link.line, device_, meter_);
    const std::string members = figures(cell, 1, [&](int rounds) { receiver.run(rounds); });
    receiver.drain();
    return members;
}

std::string Leader::figures(const Cell& cell, std::size_t messages, const std::function<void(int)>& run) {
    run(cell.warm_up_rounds());
    const Device::Counts before = device_.bus_counts();
    meter_.zero();
    run(cell.rounds);
    const std::size_t repetitions = cell.rounds * messages;
    Meter::dump((cell.name() + " " + std::to_string(repetitions)).c_str());

    const auto each = [&](auto total) {
        return static_cast<double>(total) / static_cast<double>(repetitions);
    };
    std::ostringstream json;
    json << R"("nanoseconds": )" << each(meter_.nanoseconds());
    for (const auto& [name, count] : device_.bus_counts()) {
        json << R"(, ")" << name << R"(": )" << each(count - before.at(name));
    }
    return json.str();
}

void Leader::run(const Cell& cell, std::span<Link> links, int rounds) {
    if (cell.pattern != Pattern::kIdle) {
        for (int round = 0; round < rounds; ++round) take_round(cell, links);
        return;
    }
    device_.wait_until_sent();
    meter_.measure([progress = progress_, rounds] {
        for (int call = 0; call < rounds; ++call) progress();
    });
}

void Leader::take_round(const Cell& cell, std::span<Link> links) {
    for (Link& link : links) link.outgoing.fill(cell.size, link.rank, Payload::Way::kOut, link.number);
    if (cell.uses_requests()) {
        exchange_by_requests(cell.size, links);
    } else {
        exchange_blocking(cell, links.front());
    }
    for (Link& link : links) link.incoming.check(cell.size, link.rank, Payload::Way::kBack, link.number++);
}

void Leader::exchange_by_requests(int size, std::span<Link> links) {
    MPI_Request* const first = requests_.data();
    meter_.measure([=] {
        MPI_Request* request = first;
        for (Link& link : links) {
            MPI_Irecv(link.incoming.data(), size, MPI_BYTE, link.rank, kTag, MPI_COMM_WORLD, request++);
        }
        for (Link& link : links) {
            MPI_Isend(link.outgoing.data(), size, MPI_BYTE, link.rank, kTag, MPI_COMM_WORLD, request++);
        }
    });
    wait_for_replies(links);
    const int count = 2 * static_cast<int>(links.size());
    meter_.measure([=] { MPI_Waitall(count, first, MPI_STATUSES_IGNORE); });
}

void Leader::exchange_blocking(const Cell& cell, Link& link) {
    const int size = cell.size;
    const int rank = link.rank;
    void* const outgoing = link.outgoing.data();
    void* const incoming = link.incoming.data();
    meter_.measure([=] { MPI_Send(outgoing, size, MPI_BYTE, rank, kTag, MPI_COMM_WORLD); });
    wait_for_replies({&link, 1});

    const auto receive = [=] {
        MPI_Recv(incoming, size, MPI_BYTE, rank, kTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    };
    if (cell.pattern == Pattern::kBlocking) return meter_.measure(receive);
    MPI_Status status{};
    if (cell.pattern == Pattern::kUnexpected) {
        // The probe is what makes the stack take the message in, so it is part of the cost.
        meter_.measure([&] {
            MPI_Probe(rank, kTag, MPI_COMM_WORLD, &status);
            receive();
        });
    } else {
        meter_.measure([&] {
            MPI_Recv(incoming, size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        });
    }
    check_status(status, rank, size);
}

// One neighbour at a time, so that the replies arrive in the same order in every run.
void Leader::wait_for_replies(std::span<Link> links) {
    device_.wait_until_sent();
    if (links.front().number % kMessagesBetweenPolls == 0) {
        for (std::size_t poll = 0; poll < links.size(); ++poll) meter_.measure(progress_);
        device_.wait_until_sent();
    }
    for (const Link& link : links) {
        link.line.give(Cue::kSent);
        // btl/openib can hold a completed send back until its next call.
        while (link.line.take() == Cue::kMissing) {
            device_.wait_until_delivered();
            meter_.measure(progress_);
            device_.wait_until_sent();
            link.line.give(Cue::kSent);
        }
    }
    device_.wait_until_delivered();
}

}  // namespace btl_rdma::bench
