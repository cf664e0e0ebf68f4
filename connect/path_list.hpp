// The paths to one peer: which is tried next, how each last failed, and whether more attempts are worth
// making.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "connect/connector.hpp"

namespace btl_rdma::cpc {

class PathList {
  public:
    // `paths` is not empty.
    PathList(const Fabric& fabric, std::shared_ptr<const ModexEntry> modex, const std::vector<Path>& paths);

    [[nodiscard]] const ModexEntry& modex() const { return *modex_; }
    [[nodiscard]] const Path& path() const { return entries_[current_].path; }
    [[nodiscard]] std::string describe_path() const { return describe(path()); }
    // How often the end of the list has been reached.
    [[nodiscard]] unsigned rounds() const { return rounds_; }

    // Records how the current path failed.
    void note(AttemptError cause, const std::string& text);
    // Moves to the next path. Returns whether that began a new round. After a route has failed, its other
    // paths wait for the end of the round.
    bool advance();
    // Moves to a path on which the peer's host answered when last tried, if there is one.
    bool return_to_answering_path();
    // The paths over the current path's route whose connector got no answer.
    [[nodiscard]] std::vector<Path> silent_alternatives() const;
    [[nodiscard]] bool has_failed_route() const;

    // Why more attempts are pointless, or nothing while one might still succeed.
    [[nodiscard]] std::optional<ConnectFailure::Cause> verdict() const;
    // For the user: each path that was tried, with its last error, the likely cause and the remedy.
    [[nodiscard]] std::string details() const;

  private:
    struct Entry {
        Path path;
        AttemptError cause = AttemptError::kNone;
        unsigned repeats = 0;  // how often in a row the path failed with that cause
        std::string text;
    };

    [[nodiscard]] std::string describe(const Path& path) const;

    const Fabric& fabric_;
    std::shared_ptr<const ModexEntry> modex_;
    std::vector<Entry> entries_;
    std::size_t current_ = 0;
    unsigned rounds_ = 0;
    unsigned turns_ = 1;
};

}  // namespace btl_rdma::cpc
