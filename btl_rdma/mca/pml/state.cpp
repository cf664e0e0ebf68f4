#include "btl_rdma/mca/pml/state.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <string_view>

#include "btl_rdma/base/error_line.hpp"
#include "btl_rdma/mca/accelerator.hpp"

namespace btl_rdma::pml {

constinit StateStorage state_storage;
constinit bool is_started = false;

namespace {

bool has_state = false;

template <class Suits>
mca_btl_base_module_t* find_btl(const Suits& suits) {
    mca_btl_base_selected_module_t* each = nullptr;
    OPAL_LIST_FOREACH(each, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t) {
        if (suits(*each->btl_module)) return each->btl_module;
    }
    return nullptr;
}

SharedTransport* find_transport() {
    // Open MPI loads its components into the global scope.
    const auto share = reinterpret_cast<decltype(&mca_btl_rdma_shared_transport)>(
        dlsym(RTLD_DEFAULT, "mca_btl_rdma_shared_transport"));
    SharedTransport* const transport = share != nullptr ? share(build_stamp().c_str()) : nullptr;
    if (transport == nullptr && opal_process_info.my_local_rank == 0) {
        say("mca_btl_rdma.so is from another build than mca_pml_rdma.so, so it is used like any other BTL, "
            "which is slower. Install both from one build");
    }
    return transport;
}

// Completes what the service thread has finished, and tries again what a BTL had no room for.
[[gnu::noinline]] int catch_up() {
    if (!is_running()) return 0;
    const int events = engine().needs_flush() ? 1 : 0;
    const EngineCall call;
    if (state().btls.has_put_off()) state().btls.retry();
    return events;
}

}  // namespace

State::State(SharedTransport* shared, mca_btl_base_module_t* module, bool has_threads,
             std::size_t unexpected_limit)
    : transport(shared),
      own_btl(module),
      own_name(packed(OPAL_PROC_MY_NAME)),
      lock(shared != nullptr ? shared->lock() : lock_without_transport),
      threading(has_threads ? Threading::kMultiple : lock.threading()),
      plain_flag(kOnlyConvertorKnowsGpu || has_accelerator() ? 0 : OPAL_DATATYPE_FLAG_NO_GAPS),
      engine(host, {threading, own_name, unexpected_limit}) {}

bool has_btl_with(std::uint32_t flag) {
    return find_btl([flag](const mca_btl_base_module_t& btl) { return (btl.btl_flags & flag) != 0; }) !=
           nullptr;
}

void start(bool has_threads, std::size_t unexpected_limit) {
    has_threads =
        has_threads || has_session_with_threads() || has_btl_with(MCA_BTL_FLAGS_BTL_PROGRESS_THREAD_ENABLED);
    mca_btl_base_module_t* const own = find_btl([](const mca_btl_base_module_t& btl) {
        return std::string_view(btl.btl_component->btl_version.mca_component_name) == "rdma";
    });
    SharedTransport* const transport = own != nullptr ? find_transport() : nullptr;
    // Open MPI 4.1 has started the BTL for several threads at any level above MPI_THREAD_SINGLE.
    if (transport != nullptr && !has_threads) transport->set_assistant(nullptr, true);
    State& made = *new (&state_storage.state)
                      State(transport, transport != nullptr ? own : nullptr, has_threads, unexpected_limit);
    has_state = is_started = true;
    if (opal_btl_base_framework.framework_verbose >= kExplainLevel) {
        const bool locks =
            made.threading == Threading::kMultiple || made.lock.threading() == Threading::kMultiple;
        say(std::string(transport != nullptr ? "on the rdma transport" : "without the rdma transport") +
            (locks ? ", with locks for several threads" : ", with no locks"));
    }
    if (transport == nullptr) return;
    transport->attach(upcalls_for(made.threading));
    made.poll = transport->progress();
    if (!kOnlyConvertorKnowsGpu) transport->set_assistant(&made.assistant, false);
}

void stop_traffic() {
    if (std::exchange(is_started, false) && state().transport != nullptr) state().transport->detach();
}

void destroy_state() {
    stop_traffic();
    if (std::exchange(has_state, false)) state().~State();
}

int progress() noexcept {
    State& own = state();
    own.polls.store(own.polls.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    return own.engine.needs_flush() || own.btls.has_put_off() ? catch_up() : 0;
}

void say(const std::string& line) {
    const std::string host = opal_process_info.nodename != nullptr ? opal_process_info.nodename : "";
    write_error_line("[" + host + ":" + std::to_string(getpid()) + "] pml_rdma: " + line);
}

void end_job(const std::string& reason) {
    say(reason);
    ompi_rte_abort(EXIT_FAILURE, nullptr);
    _exit(EXIT_FAILURE);
}

}  // namespace btl_rdma::pml
