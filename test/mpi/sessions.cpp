// Starts and ends MPI several times in one process, which sessions allow. Rank 0 prints what they leave.
// With the name of a thread level as its argument, it only starts and ends one session at that level.
#include <dlfcn.h>
#include <execinfo.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <vector>

#include "test/mpi/holdings.hpp"

#if OMPI_MAJOR_VERSION < 5
int main() {
    std::fputs("sessions: they need Open MPI 5.0\n", stderr);
    return 2;
}
#else
namespace btl_rdma::test {
namespace {

constexpr int kRounds = 4;
constexpr unsigned kSecondsToStartAgain = 15;
int rank = 0;

void expect(bool holds, int round, const char* what) {
    if (holds) return;
    std::printf("not ok session %d, rank %d: %s\n", round, rank, what);
    std::exit(1);
}

// Open MPI's waits reach the plugin only through opal_progress.
bool is_starting_plugin() {
    std::array<void*, 64> frames{};
    for (int depth = backtrace(frames.data(), frames.size()); depth-- > 0;) {
        Dl_info frame{};
        if (dladdr(frames[depth], &frame) == 0) continue;
        if (frame.dli_sname != nullptr && frame.dli_sname == std::string_view("opal_progress")) return false;
        if (std::string_view(frame.dli_fname).ends_with("l_rdma.so")) return true;  // mca_btl_ or mca_pml_
    }
    return false;
}

void report_hang(int /*signal*/) {
    const bool is_ours = is_starting_plugin();
    // A rank that only waits for one that is stuck in the plugin lets that one speak first.
    if (!is_ours) sleep(2);
    const std::string_view text = is_ours ? "stuck in the plugin\n" : "stuck in MPI_Session_init\n";
    _exit(write(STDOUT_FILENO, text.data(), text.size()) > 0 ? 1 : 2);
}

// Open MPI 5.0.7 can wait for ever in the fence of a later session, over TCP too. This tells that hang apart.
MPI_Session start_session(unsigned seconds) {
    std::signal(SIGALRM, report_hang);
    is_starting_plugin();  // the first backtrace loads a library, which a signal handler must not
    MPI_Session session = MPI_SESSION_NULL;
    alarm(seconds);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    alarm(0);
    return session;
}

MPI_Comm join(MPI_Session session, const char* process_set) {
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Group_from_session_pset(session, process_set, &group);
    MPI_Comm_create_from_group(group, "btl-rdma-test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

void exchange(MPI_Comm comm, int count, int round) {
    const int partner = rank ^ 1;
    const auto payload = [&](int sender) {
        std::vector<int> values(count);
        std::generate(values.begin(), values.end(),
                      [next = sender + 100 * round]() mutable { return next += 7; });
        return values;
    };
    std::vector<int> received(count);
    MPI_Sendrecv(payload(rank).data(), count, MPI_INT, partner, 0, received.data(), count, MPI_INT, partner,
                 0, comm, MPI_STATUS_IGNORE);
    expect(received == payload(partner), round, "a message is wrong");
}

// ob1 answers the first message on a communicator, and writes past the end of that answer when it arrives.
// Here the answer waits behind a flood, and so arrives packed with the next message.
void pack_first_answer(MPI_Session session, MPI_Comm comm, int round) {
    constexpr int kFlood = 2000, kCount = 500;
    std::vector<int> values(kCount), received(kCount);
    std::iota(values.begin(), values.end(), round);
    const bool floods = rank % 2 == round % 2;
    std::vector<MPI_Request> requests(floods ? kFlood : 0);
    for (MPI_Request& request : requests)
        MPI_Isend(values.data(), kCount, MPI_INT, rank ^ 1, 2, comm, &request);
    MPI_Comm other = join(session, "mpi://WORLD");
    MPI_Barrier(other);
    MPI_Comm_free(&other);
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    for (int i = 0; i < kFlood && !floods; ++i) {
        MPI_Recv(received.data(), kCount, MPI_INT, rank ^ 1, 2, comm, MPI_STATUS_IGNORE);
        expect(received == values, round, "a message of the flood is wrong");
    }
}

// The two ends of a session's communicator know it by different numbers, until its first messages have told
// each the other's. Here those are in flight together, of every protocol, and taken by wildcards.
void begin_with_a_burst(MPI_Comm comm, int round) {
    constexpr std::array kCounts{100'000, 1, 0, 3000, 70'000, 5};
    std::vector<int> values(kCounts[0] + kCounts.size()), received(kCounts[0]);
    std::iota(values.begin(), values.end(), round);
    std::array<MPI_Request, kCounts.size()> requests{};
    for (int tag = 0; tag < std::ssize(kCounts); ++tag) {
        (tag % 2 == round % 2 ? MPI_Issend : MPI_Isend)(&values[tag], kCounts[tag], MPI_INT, rank ^ 1, tag,
                                                        comm, &requests[tag]);
    }
    for (int tag = 0; tag < std::ssize(kCounts); ++tag) {
        MPI_Status status;
        int count = -1;
        MPI_Recv(received.data(), kCounts[0], MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        expect(status.MPI_SOURCE == (rank ^ 1) && status.MPI_TAG == tag && count == kCounts[tag] &&
                   std::equal(received.begin(), received.begin() + count, &values[tag]),
               round, "one of a communicator's first messages is wrong");
    }
    MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
}

// One rank has a communicator more than the other, so that their numbers do differ.
void use_new_communicators(MPI_Session session, int round) {
    MPI_Comm own = MPI_COMM_NULL, copy = MPI_COMM_NULL;
    if (rank % 2 == 0) own = join(session, "mpi://SELF");
    MPI_Comm fresh = join(session, "mpi://WORLD");
    begin_with_a_burst(fresh, round);
    MPI_Comm_dup(fresh, &copy);
    begin_with_a_burst(copy, round + 1);
    for (MPI_Comm* comm : {&copy, &fresh, &own}) {
        if (*comm != MPI_COMM_NULL) MPI_Comm_free(comm);
    }
}

// The sender ends its session at once, with no barrier, so the plugin alone must see its last messages
// through.
void send_last_messages(MPI_Comm comm, int round) {
    for (int number = 0; number < 200; ++number) {
        int value = rank % 2 == round % 2 ? number : -1;
        if (value >= 0) {
            MPI_Send(&value, 1, MPI_INT, rank ^ 1, 1, comm);
        } else {
            MPI_Recv(&value, 1, MPI_INT, rank ^ 1, 1, comm, MPI_STATUS_IGNORE);
        }
        expect(value == number, round, "one of the last messages is wrong");
    }
}

void run_session(int round) {
    MPI_Session session = start_session(round == 0 ? 0 : kSecondsToStartAgain);
    MPI_Comm comm = join(session, "mpi://WORLD");
    MPI_Comm_rank(comm, &rank);
    int size = 0;
    MPI_Comm_size(comm, &size);
    if (size > 1) {
        for (const int count : {1, 3000, 100'000}) exchange(comm, count, round);
        pack_first_answer(session, comm, round);
        use_new_communicators(session, round);
        send_last_messages(comm, round);
    }
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

int run_sessions() {
    run_session(0);
    const long descriptors = count_descriptors(), threads = count_threads();
    for (int round = 1; round < kRounds; ++round) run_session(round);
    if (rank != 0) return 0;
    std::printf("left: %ld descriptors, %ld threads, %ld KiB pinned\n", count_descriptors() - descriptors,
                count_threads() - threads, pinned_kib());
    return 0;
}

int start_one_session(const char* thread_level) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", thread_level);
    MPI_Session session;
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    return MPI_Session_finalize(&session);
}

}  // namespace
}  // namespace btl_rdma::test

int main(int argc, char** argv) {
    return argc > 1 ? btl_rdma::test::start_one_session(argv[1]) : btl_rdma::test::run_sessions();
}
#endif
