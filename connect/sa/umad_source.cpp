#include "btl_rdma/base/timer.hpp"
#include "connect/sa/path_source.hpp"
#include "connect/sa/sa_client.hpp"

namespace btl_rdma::sa {
namespace {

class UmadSource final : public PathSource {
  public:
    UmadSource(const Port& port, EventLoop& loop)
        : loop_(loop), client_(open_sa_client(query_source_for(port))), failure_(loop) {}
    ~UmadSource() override { loop_.unwatch(client_->descriptor()); }

    void ask(const Port& /*port*/, const Gid& destination, Handler handler) override {
        try {
            client_->send_query(destination);
        } catch (const Error& error) {
            return failure_.set({}, [handler, fault = std::string(error.what())] {
                handler({0, PathAnswer::Status::kFailed, fault, {}});
            });
        }
        loop_.watch(client_->descriptor(), EventLoop::Readiness::kReadable, [this, handler] {
            const std::optional<PathAnswer> answer = client_->receive({});
            if (!answer) return;
            loop_.unwatch(client_->descriptor());
            handler(*answer);
        });
    }

  private:
    EventLoop& loop_;
    std::unique_ptr<SaClient> client_;
    Timer failure_;
};

}  // namespace

std::unique_ptr<PathSource> make_umad_source(const Port& port, EventLoop& loop) {
    return std::make_unique<UmadSource>(port, loop);
}

}  // namespace btl_rdma::sa
