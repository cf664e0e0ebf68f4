#include "btl_rdma/mca/params/parameter_sources.hpp"

#include <unistd.h>

#include <cstdlib>
#include <sstream>
#include <string_view>

#include "btl_rdma/parameters/unknown_name.hpp"

extern "C" {
#include "opal/mca/base/mca_base_vari.h"
}

namespace btl_rdma {
namespace {

constexpr std::string_view kEnvironmentPrefix = "OMPI_MCA_";

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

// Of mca_base_NAME.
std::string base_setting(const char* name) {
    const mca_base_var_storage_t* storage = nullptr;
    const int index = mca_base_var_find("opal", "mca", "base", name);
    if (index >= 0) mca_base_var_get_value(index, static_cast<const void*>(&storage), nullptr, nullptr);
    return storage == nullptr ? "" : text_or_empty(storage->stringval);
}

// False under Open MPI 5.0's launcher, which reads the files itself and passes on their settings as
// variables.
bool reads_files() { return base_setting("param_files") != "none"; }

std::string override_file() { return reads_files() ? base_setting("override_param_file") : ""; }

std::vector<std::string> all_files() {
    if (!reads_files()) return {};
    std::vector<std::string> files{override_file()};
    std::istringstream list(base_setting("envar_file_prefix") + "," + base_setting("param_files"));
    for (std::string file; std::getline(list, file, ',');) files.push_back(file);
    return files;
}

// Open MPI keeps what it has read to itself, so its parser reads the file again.
std::map<std::string, std::string> read_file(const std::string& path) {
    std::map<std::string, std::string> settings;
    opal_list_t list;
    OBJ_CONSTRUCT(&list, opal_list_t);
    mca_base_parse_paramfile(path.c_str(), &list);
    mca_base_var_file_value_t* setting = nullptr;
    OPAL_LIST_FOREACH(setting, &list, mca_base_var_file_value_t) {
        settings[setting->mbvfv_var] = text_or_empty(setting->mbvfv_value);
    }
    OPAL_LIST_DESTRUCT(&list);
    return settings;
}

}  // namespace

ParameterSources::ParameterSources() : overrides_(read_file(override_file())) {}

std::optional<std::string> ParameterSources::text_of(const mca_base_var_t& variable) const {
    const auto names = {variable.mbv_long_name, variable.mbv_full_name};
    // The variable cannot tell: Open MPI lets other sources win over an override that it cannot parse.
    for (const char* name : names) {
        if (const auto found = overrides_.find(name); found != overrides_.end()) return found->second;
    }
    for (const char* name : names) {
        if (const char* text = std::getenv((std::string(kEnvironmentPrefix) + name).c_str())) return text;
    }
    const auto* line = static_cast<const mca_base_var_file_value_t*>(variable.mbv_file_value);
    if (variable.mbv_source == MCA_BASE_VAR_SOURCE_DEFAULT || line == nullptr) return std::nullopt;
    return text_or_empty(line->mbvfv_value);
}

std::vector<std::string> unknown_name_warnings() {
    std::map<std::string, std::string> places;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        std::string_view name = *entry;
        if (!name.starts_with(kEnvironmentPrefix)) continue;
        name.remove_prefix(kEnvironmentPrefix.size());
        places.emplace(name.substr(0, name.find('=')), "the environment or by the launcher");
    }
    // The ranks of a host see the same files, which may be on a shared file system.
    if (opal_process_info.my_local_rank == 0) {
        for (const std::string& file : all_files()) {
            for (const auto& setting : read_file(file)) places.emplace(setting.first, file);
        }
    }
    std::vector<std::string> warnings;
    for (const auto& [name, place] : places) {
        if (std::optional<std::string> warning = unknown_name_warning(name, place))
            warnings.push_back(std::move(*warning));
    }
    return warnings;
}

}  // namespace btl_rdma
