#include "btl_rdma/mca/params/parameters.hpp"

#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <utility>

#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/mca/params/parameter_sources.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/runtime.hpp"

extern "C" {
#include "opal/util/opal_environ.h"
#include "opal/util/show_help.h"
}

// The variables have their real types, which MPI_T shows, so Open MPI parses each value first and in its own
// way. The plugin then reads the same text, and overwrites the result.

namespace btl_rdma {
namespace {

struct Registry {
    ParameterValues values;
    std::vector<std::string> warnings;
    std::deque<mca_base_var_storage_t> storage;  // Open MPI keeps pointers into it
};

// Never destroyed, since a program may end MPI from an exit handler.
Registry& registry() {
    static auto* const instance = new Registry;
    return *instance;
}

#if BTL_RDMA_OMPI_SERIES >= 6
// opal_show_help is a plain function there, and cannot be replaced.
struct ComplaintFilter {};
#else
// While it lasts, Open MPI does not say that it ignores a value, such as "True", which the plugin goes on to
// read.
class ComplaintFilter {
  public:
    ComplaintFilter() { show_help_ = std::exchange(opal_show_help, filter); }
    ComplaintFilter(const ComplaintFilter&) = delete;
    ComplaintFilter& operator=(const ComplaintFilter&) = delete;
    ~ComplaintFilter() { opal_show_help = show_help_; }

  private:
    static int filter(const char* file, const char* topic_name, int wants_header, ...) {
        const std::string_view topic = topic_name;
        if (topic == "invalid-value" || topic == "invalid-value-enum") return OPAL_SUCCESS;
        va_list arguments;
        va_start(arguments, wants_header);
        // These two take a name alone. By the usual way, the launcher prints them once for all ranks.
        const int status = topic == "overridden-param-set" || topic == "default-only-param-set"
                               ? show_help_(file, topic_name, wants_header, va_arg(arguments, const char*))
                               : opal_show_vhelp(file, topic_name, wants_header, arguments);
        va_end(arguments);
        return status;
    }

    static inline opal_show_help_fn_t show_help_ = nullptr;
};
#endif

void declare(const char* name, const std::string& help, mca_base_var_type_t type, int level,
             mca_base_var_flag_t flags = {}) {
    mca_base_component_var_register(&mca_btl_rdma_component.btl_version, name, help.c_str(), type, nullptr, 0,
                                    flags, static_cast<mca_base_var_info_lvl_t>(OPAL_INFO_LVL_1 + level - 1),
                                    MCA_BASE_VAR_SCOPE_READONLY, &registry().storage.emplace_back());
}

void declare(const Parameter& parameter) {
    if (parameter.type == ParameterType::kNumber) {
        declare(parameter.name, std::string(parameter.help) + ". Allowed: " + parameter.allowed(),
                MCA_BASE_VAR_TYPE_INT, parameter.level);
    } else {
        const bool is_truth = parameter.type == ParameterType::kTruth;
        declare(parameter.name, parameter.help, is_truth ? MCA_BASE_VAR_TYPE_BOOL : MCA_BASE_VAR_TYPE_STRING,
                parameter.level);
    }
}

// Null for a standard parameter that this Open MPI does not give the module.
const mca_base_var_t* find_variable(const char* name) {
    const mca_base_var_t* variable = nullptr;
    const int index = mca_base_var_find("opal", "btl", "rdma", name);
    return index >= 0 && mca_base_var_get(index, &variable) == OPAL_SUCCESS ? variable : nullptr;
}

// Open MPI also sets flags of its own that lie outside the enumeration, so C++ may not read it as one.
bool is_default_only(const mca_base_var_t& variable) {
    std::underlying_type_t<mca_base_var_flag_t> flags = 0;
    std::memcpy(&flags, &variable.mbv_flags, sizeof flags);
    return (flags & MCA_BASE_VAR_FLAG_DEFAULT_ONLY) != 0;
}

void store(const mca_base_var_t& variable, const ParameterValue& value) {
    // A standard parameter's storage is a member of the module, which is not as wide or as aligned as the
    // union.
    void* storage = variable.mbv_storage;
    if (const bool* truth = std::get_if<bool>(&value)) {
        *static_cast<bool*>(storage) = *truth;
    } else if (const std::string* text = std::get_if<std::string>(&value)) {
        std::free(std::exchange(*static_cast<char**>(storage), strdup(text->c_str())));
    } else if (const std::int64_t number = std::get<std::int64_t>(value);
               variable.mbv_type == MCA_BASE_VAR_TYPE_SIZE_T) {
        *static_cast<std::size_t*>(storage) =
            number == kNoLimit ? SIZE_MAX : static_cast<std::size_t>(number);
    } else {
        *static_cast<unsigned*>(storage) = static_cast<unsigned>(number);
    }
}

// Open MPI does this for each text, but not inside quotes.
std::string with_home_directory(const std::string& path) {
    const char* home = opal_home_directory();
    return path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
}

// Open MPI knows the names of the flags, which differ between its series.
void read_flags(const mca_base_var_t& variable, const std::string& text) {
    std::string list = join_names(split_names(text));
    std::erase(list, ' ');
    mca_base_var_enum_t* names = variable.mbv_enumerator;
    int flags = 0;
    if (names->value_from_string(names, list.c_str(), &flags) == OPAL_SUCCESS)
        return store(variable, std::int64_t{flags});
    std::vector<std::string> known;
    known.reserve(names->enum_value_count);
    for (int i = 0; i < names->enum_value_count; ++i)
        known.emplace_back(mca_btl_base_flag_enum->enum_flags[i].string);
    registry().values.refuse(
        ParameterError(variable.mbv_variable_name, text, "a comma-separated list of " + join_names(known))
            .what());
}

void restore_default(const mca_base_var_t& variable, const mca_btl_base_module_t& defaults) {
    const std::ptrdiff_t offset = reinterpret_cast<const std::byte*>(variable.mbv_storage) -
                                  reinterpret_cast<const std::byte*>(&module);
    std::memcpy(variable.mbv_storage, reinterpret_cast<const std::byte*>(&defaults) + offset,
                variable.mbv_type == MCA_BASE_VAR_TYPE_SIZE_T ? sizeof(std::size_t) : sizeof(unsigned));
}

void read_standard(const Parameter& parameter, const mca_base_var_t& variable, const std::string& text,
                   const mca_btl_base_module_t& defaults) {
    ParameterValues& values = registry().values;
    values.set(parameter, text);
    restore_default(variable, defaults);
    if (!values.is_set(parameter.name)) return;
    if (parameter.type == ParameterType::kWords) return read_flags(variable, values.text(parameter.name));
    store(variable, values.get(parameter.name));
}

void read_own(const Parameter& parameter, const mca_base_var_t& variable,
              const std::optional<std::string>& text) {
    ParameterValues& values = registry().values;
    if (text) values.set(parameter, *text);
    if (parameter.type == ParameterType::kPath)
        values.set(parameter, with_home_directory(values.text(parameter.name)));
    store(variable, values.get(parameter.name));
}

void show_problem(const char* name, const char* help, const std::string& text) {
    if (text.empty()) return;
    declare(name, help, MCA_BASE_VAR_TYPE_STRING, 1, MCA_BASE_VAR_FLAG_DEFAULT_ONLY);
    if (const mca_base_var_t* variable = find_variable(name)) store(*variable, text);
}

void show_problems() {
    std::string warnings;
    for (const std::string& warning : registry().warnings)
        warnings += (warnings.empty() ? "" : "; ") + warning;
    show_problem(kErrorVariable,
                 "A value that the plugin refuses. Until it is corrected, the plugin is not used",
                 registry().values.error());
    show_problem(kWarningVariable, "Names that are set, and that the plugin does not know", warnings);
}

}  // namespace

void register_parameters() {
    registry() = {.values = {}, .warnings = unknown_name_warnings(), .storage = {}};
    const mca_btl_base_module_t defaults = module;
    {
        [[maybe_unused]] const ComplaintFilter filter;
        for (const Parameter& parameter : parameter_table()) {
            if (!parameter.is_standard()) declare(parameter);
        }
        mca_btl_base_param_register(&mca_btl_rdma_component.btl_version, &module);
    }
    // Open MPI has raised this to fit its own reading of the eager limit.
    module.btl_min_rdma_pipeline_size = defaults.btl_min_rdma_pipeline_size;

    const ParameterSources sources;
    for (const Parameter& parameter : parameter_table()) {
        const mca_base_var_t* variable = find_variable(parameter.name);
        if (variable == nullptr || is_default_only(*variable)) continue;
        const std::optional<std::string> text = sources.text_of(*variable);
        if (!parameter.is_standard()) {
            read_own(parameter, *variable, text);
        } else if (text) {
            read_standard(parameter, *variable, *text, defaults);
        }
    }
    mca_btl_base_param_verify(&module);
    show_problems();
}

const ParameterValues& parameter_values() { return registry().values; }

Settings read_parameters() {
    for (const std::string& warning : registry().warnings) OpenMpiRuntime::warn_once_per_host(warning);
    return make_settings(registry().values);
}

bool has_default_value(const char* name) { return !registry().values.is_set(name); }

}  // namespace btl_rdma
