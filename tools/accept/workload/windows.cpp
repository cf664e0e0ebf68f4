// Puts, gets and atomics, under fences and under locks.
#include <array>
#include <numeric>
#include <vector>

#include "tools/accept/workload/job.hpp"
#include "tools/accept/workload/pattern.hpp"

namespace btl_rdma::workload {
namespace {

constexpr int kDistances = 4;
// The window begins with a counter, and the pieces follow it. All of it fits a locked-memory limit of 8 MiB.
constexpr std::array<std::size_t, 7> kPieces{1, 8, 100, 900, 7000, 70'001, 200'000};
constexpr std::size_t kBytes = std::accumulate(kPieces.begin(), kPieces.end(), kWord);
constexpr int kAdditions = 8;

class WindowTest {
  public:
    explicit WindowTest(Job& job) : job_(job) {
        MPI_Win_create(exposed_.data(), kBytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window_);
    }
    ~WindowTest() { MPI_Win_free(&window_); }
    WindowTest(const WindowTest&) = delete;
    WindowTest& operator=(const WindowTest&) = delete;

    void put_under_fences(const Round& round) {
        fill_pieces(local_, 2 * round.number);
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window_);
        for_each_piece([&](std::size_t /*item*/, MPI_Aint offset, int size) {
            MPI_Put(&local_[offset], size, MPI_BYTE, round.ahead, offset, size, MPI_BYTE, window_);
        });
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window_);
        verify_pieces(exposed_, 2 * round.number, round.behind, "a put");
    }

    void get_under_a_lock(const Round& round) {
        fill_pieces(exposed_, 2 * round.number + 1);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, round.ahead, 0, window_);
        for_each_piece([&](std::size_t /*item*/, MPI_Aint offset, int size) {
            MPI_Get(&local_[offset], size, MPI_BYTE, round.ahead, offset, size, MPI_BYTE, window_);
        });
        MPI_Win_unlock(round.ahead, window_);
        verify_pieces(local_, 2 * round.number + 1, round.ahead, "a get");
    }

    // In each round every counter has one origin, so the value that it should hold is known.
    void count_by_atomics(const Round& round) {
        constexpr std::uint64_t kOne = 1;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, round.ahead, 0, window_);
        for (int addition = 0; addition < kAdditions; ++addition, ++count_) {
            const std::uint64_t next = count_ + 1;
            std::uint64_t found = 0;
            addition % 2 == 0
                ? MPI_Fetch_and_op(&kOne, &found, MPI_UINT64_T, round.ahead, 0, MPI_SUM, window_)
                : MPI_Compare_and_swap(&next, &count_, &found, MPI_UINT64_T, round.ahead, 0, window_);
            MPI_Win_flush(round.ahead, window_);
            if (found == count_) continue;
            job_.fail("wrong atomic",
                      Json::object().set("source", round.ahead).set("expected", count_).set("found", found));
        }
        MPI_Win_unlock(round.ahead, window_);
    }

  private:
    static void for_each_piece(const std::function<void(std::size_t, MPI_Aint, int)>& work) {
        for (std::size_t item = 0, offset = kWord; item < kPieces.size(); offset += kPieces[item++])
            work(item, static_cast<MPI_Aint>(offset), static_cast<int>(kPieces[item]));
    }

    void fill_pieces(std::span<std::byte> memory, std::uint64_t turn) const {
        for_each_piece([&](std::size_t item, MPI_Aint offset, int size) {
            fill(memory.subspan(offset, size), job_.seed(job_.rank(), turn, item));
        });
    }

    void verify_pieces(std::span<const std::byte> memory, std::uint64_t turn, int source, const char* kind) {
        for_each_piece([&](std::size_t item, MPI_Aint offset, int size) {
            job_.verify(memory.subspan(offset, size), job_.seed(source, turn, item), source, kind);
        });
    }

    Job& job_;
    std::vector<std::byte> exposed_ = std::vector<std::byte>(kBytes);
    std::vector<std::byte> local_ = exposed_;
    MPI_Win window_ = MPI_WIN_NULL;
    std::uint64_t count_ = 0;
};

}  // namespace

void test_windows(Job& job, double seconds) {
    WindowTest test(job);
    std::uint64_t number = 0;
    job.repeat(seconds, [&] {
        const Round round = job.round(number++, kDistances);
        test.put_under_fences(round);
        test.get_under_a_lock(round);
        test.count_by_atomics(round);
    });
}

}  // namespace btl_rdma::workload
