#include "btl_rdma/memory/window_table.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <vector>

#include "test/unit/mapped_buffer.hpp"

namespace btl_rdma {
namespace {

class Windows : public testing::Test {
  protected:
    std::uint64_t at(std::size_t offset) const { return buffer.range().begin + offset; }
    WindowKey open(unsigned served = kRemoteRead | kRemoteWrite) {
        keys = table.open(buffer.range(), nullptr, served);
        return keys->window;
    }

    MappedBuffer buffer{3};
    WindowTable table{nullptr};
    const Keys* keys = nullptr;
    std::array<std::byte, 16> bytes{std::byte{1}, std::byte{2}};
};

TEST_F(Windows, ServeEveryKindOfAccess) {
    const WindowKey key = open();
    ASSERT_EQ(table.write(key, at(8), bytes), Refusal::kNone);
    EXPECT_EQ(table.fetch_add(key, at(8), 1).old_value, 0x0201U);
    EXPECT_EQ(table.compare_swap(key, at(8), 0, 9).old_value, 0x0202U);
    EXPECT_EQ(table.compare_swap(key, at(8), 0x0202, 9).old_value, 0x0202U);
    ASSERT_EQ(table.read(key, at(8), bytes), Refusal::kNone);
    EXPECT_EQ(bytes, (std::array<std::byte, 16>{std::byte{9}}));
}

// Takes all memory for a GPU's, and has an adapter write to the last byte of a word after each copy of it.
class BusyGpu final : public Accelerator {
  public:
    [[nodiscard]] std::string component() const override { return ""; }
    [[nodiscard]] std::optional<GpuPlace> locate(const void* /*address*/) const noexcept override {
        return GpuPlace{};
    }
    [[nodiscard]] std::optional<std::uint64_t> identity_of(int /*gpu*/,
                                                           const void* /*address*/) const noexcept override {
        return 1;
    }
    [[nodiscard]] AddressRange allocation_of(int /*gpu*/, const void* /*address*/) const noexcept override {
        return {};
    }
    [[nodiscard]] std::string pci_address_of(int /*gpu*/) const override { return ""; }
    [[nodiscard]] bool lock_pages(AddressRange /*range*/) const noexcept override { return false; }
    void unlock_pages(AddressRange /*range*/) const noexcept override {}

    mutable std::uint64_t word = 0;

  private:
    [[nodiscard]] bool copy_by_runtime(void* to, const void* from, std::size_t size) const noexcept override {
        std::memcpy(to, from, size);
        if (from == &word) word += std::uint64_t{1} << 56;
        return true;
    }
};

TEST(GpuWindow, AnAtomicLeavesTheOtherBytesOfItsWordAlone) {
    const BusyGpu gpu;
    WindowTable table(&gpu);
    const AddressRange range = AddressRange::of(&gpu.word, sizeof gpu.word);
    const WindowKey key = table.open(range, nullptr, kRemoteRead | kRemoteWrite)->window;
    EXPECT_EQ(table.fetch_add(key, range.begin, 0x010001).old_value, 0U);
    EXPECT_EQ(gpu.word, 0x0100'0000'0001'0001U);
    table.compare_swap(key, range.begin, 5, 6);
    EXPECT_EQ(gpu.word, 0x0200'0000'0001'0001U);
}

TEST_F(Windows, RefuseWhatLiesOutside) {
    WindowKey key = open();
    EXPECT_EQ(table.read(key, at(buffer.size() - 16), bytes), Refusal::kNone);
    EXPECT_EQ(table.read(key, at(buffer.size() - 15), bytes), Refusal::kOutsideWindow);
    EXPECT_EQ(table.write(key, at(0) - 1, bytes), Refusal::kOutsideWindow);
    EXPECT_EQ(table.write(key, UINT64_MAX - 7, bytes), Refusal::kOutsideWindow);
    EXPECT_EQ(table.fetch_add(key, at(4), 1).refusal, Refusal::kMisaligned);
    key.slot = 1;
    EXPECT_EQ(table.read(key, at(0), bytes), Refusal::kOutsideWindow);
    EXPECT_EQ(table.read({}, at(0), bytes), Refusal::kOutsideWindow);
}

TEST_F(Windows, KeyOfAClosedOneOpensNoOther) {
    const WindowKey old_key = open();
    table.close(keys);
    EXPECT_EQ(table.read(old_key, at(0), bytes), Refusal::kOutsideWindow);
    const WindowKey new_key = open();
    EXPECT_EQ(new_key.slot, old_key.slot);
    EXPECT_EQ(table.read(old_key, at(0), bytes), Refusal::kOutsideWindow);
    EXPECT_EQ(table.read(new_key, at(0), bytes), Refusal::kNone);
}

TEST_F(Windows, RefuseToWriteWhatIsReadOnly) {
    const WindowKey key = open(kRemoteWrite);
    ASSERT_EQ(mprotect(buffer.page(1), page_size(), PROT_READ), 0);
    EXPECT_EQ(table.write(key, at(page_size() - 16), bytes), Refusal::kNone);
    EXPECT_EQ(table.write(key, at(page_size() - 15), bytes), Refusal::kReadOnly);
    EXPECT_EQ(table.fetch_add(key, at(page_size()), 1).refusal, Refusal::kReadOnly);
    EXPECT_EQ(table.read(key, at(page_size()), bytes), Refusal::kNone);
}

TEST_F(Windows, ManyStayApart) {
    std::vector<WindowKey> all(1000);
    for (WindowKey& key : all) key = open();
    for (const WindowKey& key : all) ASSERT_EQ(table.fetch_add(key, at(0), 1).old_value, key.slot);
}

}  // namespace
}  // namespace btl_rdma
