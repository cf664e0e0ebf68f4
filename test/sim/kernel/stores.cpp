#include "test/sim/kernel/stores.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <cstring>

#include "test/sim/core/rules.hpp"

namespace btl_rdma::sim {

#ifdef __x86_64__

namespace {

struct Instruction {
    uint8_t prefix = 0;    // 0x66, 0xf2 or 0xf3
    bool escaped = false;  // the opcode follows 0x0f
    bool wide = false;     // REX.W
    uint32_t vector_bytes = 16;
    uint8_t opcode = 0;
    uint32_t source = 0;
    const uint8_t* end = nullptr;
};

const uint8_t* after_operand(const uint8_t* next) {
    const uint8_t mode = *next >> 6;
    uint8_t base = *next++ & 7;
    if (base == 4) base = *next++ & 7;  // it has an index byte
    return next + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

Instruction decode(const uint8_t* next) {
    constexpr std::array<uint8_t, 4> kVexPrefixes = {0, 0x66, 0xf3, 0xf2};
    Instruction result;
    // The assembler pads with segment prefixes, which mean nothing.
    for (; *next == 0x66 || *next == 0xf2 || *next == 0xf3 || *next == 0x2e || *next == 0x3e; ++next) {
        if (*next >= 0x66) result.prefix = *next;
    }
    if (*next == 0x62) {  // EVEX, which the C library's memcpy may use
        if ((next[1] & 7) != 1 || (next[3] & 7) != 0) return result;  // another table of opcodes, or a mask
        result.escaped = true;
        result.source = (next[1] & 0x80 ? 0 : 8) | (next[1] & 0x10 ? 0 : 16);
        result.prefix = kVexPrefixes[next[2] & 3];
        result.vector_bytes = 16 << (next[3] >> 5 & 3);
        next += 4;
    } else if (*next == 0xc4 || *next == 0xc5) {
        const bool is_long = *next++ == 0xc4;
        result.source = *next & 0x80 ? 0 : 8;
        if (is_long && (*next++ & 0x1f) != 1) return result;
        result.escaped = true;
        result.wide = is_long && (*next & 0x80);
        result.vector_bytes = *next & 4 ? 32 : 16;
        result.prefix = kVexPrefixes[*next++ & 3];
    } else {
        if ((*next & 0xf0) == 0x40) {
            result.wide = *next & 8;
            result.source = *next++ & 4 ? 8 : 0;
        }
        result.escaped = *next == 0x0f;
        if (result.escaped) ++next;
    }
    result.opcode = *next++;
    result.source |= *next >> 3 & 7;
    result.end = after_operand(next);
    return result;
}

Store from_general_register(const mcontext_t& state, uint32_t number) {
    constexpr std::array<int, 16> kPlaces = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                             REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                             REG_R12, REG_R13, REG_R14, REG_R15};
    Store store{{}, 8};
    memcpy(store.data.data(), &state.gregs[kPlaces[number]], store.size);
    return store;
}

// The parts of the XSAVE area that hold what SSE's registers lack.
enum Component : uint8_t { kBytes16To31 = 2, kBytes32To63 = 6, kRegisters16To31 = 7 };

// The area's header says which parts are not all zero.
void copy_saved(const mcontext_t& state, Component component, size_t number, size_t size, char* out) {
    constexpr size_t kHeader = 512;
    static thread_local std::array<uint32_t, 8> offsets;  // asking the processor is slow in a virtual machine
    const auto* area = reinterpret_cast<const char*>(state.fpregs);
    if (!(area[kHeader] >> component & 1)) return;
    uint32_t unused = 0;
    if (!offsets[component]) __cpuid_count(0xd, component, unused, offsets[component], unused, unused);
    memcpy(out, area + offsets[component] + number * size, size);
}

Store from_vector_register(const mcontext_t& state, uint32_t number, uint32_t size) {
    Store store{{}, size};
    if (number >= 16) {
        copy_saved(state, kRegisters16To31, number - 16, 64, store.data.data());
        return store;
    }
    memcpy(store.data.data(), &state.fpregs->_xmm[number], 16);
    if (size > 16) copy_saved(state, kBytes16To31, number, 16, &store.data[16]);
    if (size > 32) copy_saved(state, kBytes32To63, number, 32, &store.data[32]);
    return store;
}

// How many bytes it takes from a vector register, or 0 if it is no such move.
uint32_t vector_bytes(const Instruction& instruction) {
    const uint32_t whole = instruction.vector_bytes;
    const uint8_t prefix = instruction.prefix;
    switch (instruction.escaped ? instruction.opcode : 0) {
        case 0x11:  // movups, movupd, movsd
            return prefix == 0xf2 ? 8 : prefix == 0xf3 ? 0 : whole;
        case 0x29:  // movaps, movapd
        case 0x2b:  // movntps, movntpd
            return whole;
        case 0x7f:  // movdqa, movdqu
        case 0xe7:  // movntdq
            return prefix ? whole : 0;
        case 0x13:  // movlps, movlpd
        case 0xd6:  // movq
            return 8;
        default:
            return 0;
    }
}

}  // namespace

Store skip_store(ucontext_t& context) {
    mcontext_t& state = context.uc_mcontext;
    const auto* start = reinterpret_cast<const uint8_t*>(state.gregs[REG_RIP]);
    const Instruction instruction = decode(start);
    state.gregs[REG_RIP] = reinterpret_cast<greg_t>(instruction.end);
    // mov and movnti
    if (instruction.wide && instruction.opcode == (instruction.escaped ? 0xc3 : 0x89))
        return from_general_register(state, instruction.source);
    if (const uint32_t size = vector_bytes(instruction))
        return from_vector_register(state, instruction.source, size);
    die("the instruction %02x %02x %02x %02x at %p is no store that a UAR takes", start[0], start[1],
        start[2], start[3], static_cast<const void*>(start));
}

#else

Store skip_store(ucontext_t&) { die("--exact-bus works only on x86-64"); }

#endif

}  // namespace btl_rdma::sim
