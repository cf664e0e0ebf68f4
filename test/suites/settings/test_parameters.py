"""A parameter means what was typed or is refused, from every source. Also the manual's page against the table."""

import re

import pytest

from testbed.marks import needs, on, places, simulated
from testbed.settings import SOURCE

pytestmark = [
    places("host/5", quick="host/4 ib/4", full="host/asan ib/5"),
    needs("plugin test/mpi/control_variables test/unit/parameter_rows"),
]

PROGRAM = "test/mpi/control_variables"
USER_FILE = ".openmpi/mca-params.conf"
OVERRIDE_FILE = "etc/openmpi-mca-params-override.conf"


@pytest.fixture
def user(host, scratch):
    """As `host`, with the parameter files of the user and of the site in the scratch directory."""
    for name in USER_FILE, OVERRIDE_FILE:
        (scratch / name).parent.mkdir()
    return host.with_env(HOME=scratch, OPAL_SYSCONFDIR=scratch / "etc")


def job(user, *arguments, options=(), **settings):
    """The plugin steps aside even if this machine has a device. Its variables go with it, so only --early sees them."""
    return user.mpirun(*options, user.build / PROGRAM, *arguments, btl="self,tcp,rdma", btl_rdma_if_exclude="*",
                       **settings)


def ompi_info(user, **parameters):
    # It can load a sanitized plugin only with the libraries that the test program brings.
    sanitizers = re.findall(r"lib(?:a|ub)san\S* => (\S+)", user.must("ldd", user.build / PROGRAM))
    user = user.with_env(LD_PRELOAD=" ".join(sanitizers), ASAN_OPTIONS="detect_leaks=0",
                         **{f"OMPI_MCA_{name}": value for name, value in parameters.items()})
    info = user.run("ompi_info", "--param", "btl", "rdma", "--level", 9, "--parsable")
    assert info.ok
    return info


def values_in(info):
    return dict(re.findall(r"(?m)^mca:btl:rdma:param:(btl_rdma_[a-z_]+):value:(.*)$", info.output))


def assert_values(result, *expected):
    """MPI_T gave each "NAME TYPE VALUE", and neither the plugin nor Open MPI complained."""
    assert result.ok
    assert set(expected) <= set(result.find("^early btl_rdma_(.*)"))
    assert not result.said("btl_rdma: |btl_rdma_parameter_|invalid value")


@simulated
def test_a_running_plugin_shows_the_values_in_force(user):
    # "default" leaves the eager limit to the plugin, which fits it to the port and to the size of the pieces.
    result = user.mpirun(user.build / PROGRAM, "--early", btl_rdma_required="True", btl_rdma_recovery_timeout="5m",
                         btl_rdma_eager_limit="default", btl_rdma_max_send_size="8 KB")
    assert result.ok
    assert not result.said("btl_rdma: |invalid value")
    expected = {"required bool 1", "recovery_timeout int 300", "eager_limit size 8192"}
    assert expected <= set(result.find("^btl_rdma_(.*)"))


@on("host", "rxe", "siw")
class TestWithNoPort:
    def test_units_names_and_any_letter_case_with_the_types_of_mpi_t(self, user):
        result = job(user, "--early", btl_rdma_ack_timeout="default", btl_rdma_traffic_class="CS3",
                     btl_rdma_recovery_timeout="1h", btl_rdma_loopback="OFF", btl_rdma_eager_limit="8 KiB",
                     btl_rdma_max_send_size="64KB", btl_rdma_bandwidth="25Gbps", btl_rdma_latency="default",
                     btl_rdma_flags="Send, put", btl_rdma_userfaultfd="True")
        assert_values(result, "ack_timeout int 18", "traffic_class int 96", "recovery_timeout int 3600",
                      "loopback bool 0", "eager_limit size 8192", "min_rdma_pipeline_size size 8192",
                      "max_send_size size 65536", "bandwidth unsigned 25000", "latency unsigned 2",
                      "flags unsigned 3", "userfaultfd bool 1")

    def test_what_open_mpi_reads_correctly_keeps_its_meaning(self, user):
        result = job(user, "--early", btl_rdma_retry_count="0x3", btl_rdma_service_level="010",
                     btl_rdma_max_connections="1k", btl_rdma_gid_index=-1, btl_rdma_put_limit=-1,
                     btl_rdma_rdma_pipeline_frag_size="1m", btl_rdma_loopback="no", btl_rdma_flags=7,
                     btl_rdma_port_range="20000-20255")
        assert_values(result, "retry_count int 3", "service_level int 8", "max_connections int 1024",
                      "gid_index int -1", "put_limit size 18446744073709551615",
                      "rdma_pipeline_frag_size size 1048576", "loopback bool 0", "flags unsigned 7",
                      "port_range text 20000-20255", "atomics text auto", "required bool 0")

    def test_a_file_with_quotes_comments_and_crlf_below_the_environment(self, user, scratch):
        (scratch / USER_FILE).write_bytes(
            b'btl_rdma_retry_count = "5"\r\n'
            b"btl_rdma_userfaultfd = Off\r\n"
            b"btl_rdma_recovery_timeout = 5m # a comment\r\n"
            b"btl_rdma_eager_limit = 32 KB\r\n"
            b"btl_rdma_flags = send,get\r\n"
            b'btl_rdma_port_range = "20000-20255"\r\n'
            b"btl_rdma_ack_timeout = seven\r\n")
        result = job(user.with_env(OMPI_MCA_btl_rdma_ack_timeout="'20'"), "--early")
        assert_values(result, "retry_count int 5", "userfaultfd bool 0", "recovery_timeout int 300",
                      "eager_limit size 32768", "flags unsigned 5", "port_range text 20000-20255",
                      "ack_timeout int 20")

    def test_the_override_file_wins_in_any_spelling(self, user, scratch):
        (scratch / OVERRIDE_FILE).write_text("btl_rdma_loopback = Off\n")
        assert values_in(ompi_info(user, btl_rdma_loopback=1))["btl_rdma_loopback"] == "false"

    def test_a_quoted_directory_may_begin_with_a_tilde(self, user, scratch):
        assert values_in(ompi_info(user, btl_rdma_report_dir='"~/a b"'))["btl_rdma_report_dir"] == f"{scratch}/a b"

    @pytest.mark.parametrize("name, value, allowed", [
        ("btl_rdma_retry_count", "seven", "0 to 7"),
        ("btl_rdma_eager_limit", "1,024", "no separator"),
        ("btl_rdma_flags", "send,puts", "send, put, get"),
    ])
    def test_refused(self, user, name, value, allowed):
        info = ompi_info(user, **{name: value})
        assert not info.said("invalid value")
        assert info.said(f':btl_rdma_parameter_error:value:"{name} is "{value}"; allowed: .*{allowed}')

    def test_a_refusal_comes_once(self, user):
        result = job(user, "--early", ranks=4, btl_rdma_max_connections="1,024")
        assert result.ok
        assert result.said_once("btl_rdma: ")
        assert result.said('btl_rdma: btl_rdma_max_connections is "1,024"; allowed: .* not used')
        assert result.said("^early btl_rdma_max_connections int 0$")

    @pytest.mark.parametrize("parameters, reason", [
        ({"btl_rdma_required": "True"}, "no usable port"),
        ({"btl_rdma_required": "ON", "btl_rdma_retry_count": "seven"}, '"seven"'),
        ({"btl_rdma_required": "maybe"}, 'btl_rdma_required is "maybe"'),
    ], ids=["with no port", "beside a bad value", "when it is unreadable"])
    def test_btl_rdma_required_ends_the_job(self, user, parameters, reason):
        result = job(user, **parameters)
        assert not result.ok
        assert result.said(f"btl_rdma_required is set and .*{reason}")
        assert not result.said("^ok")

    def test_each_unknown_name_gets_one_warning(self, user, scratch):
        (scratch / USER_FILE).write_text("btl_rdma_retry_cuont = 3\n# btl_rdma_pky = 1\n")
        result = job(user, ranks=4, btl_rdma_requierd=1, btl_rdma_cuda_eager_limit=0, btl_rdma_flags="send",
                     btl_rdma_get_limit="1g")
        assert result.ok
        assert result.said_once("btl_rdma: .* btl_rdma_requierd, .* is btl_rdma_required$")
        assert result.said_once("btl_rdma: .* btl_rdma_retry_cuont, .* is btl_rdma_retry_count$")
        assert not result.said("btl_rdma: .*(_limit|pky)")

    def test_an_unknown_name_in_a_tuning_file_gets_a_warning(self, user, scratch):
        (scratch / "tuning").write_text("--mca btl_rdma_reprot 1\n--mca btl_rdma_recovery_timeout 2m\n")
        result = job(user, "--early", options=["--tune", scratch / "tuning"])
        assert result.ok
        assert result.said_once("btl_rdma: .* btl_rdma_reprot, .* is btl_rdma_report$")
        assert result.said("^early btl_rdma_recovery_timeout int 120$")

    def test_every_name_and_value_that_ompi_info_shows_is_accepted(self, user):
        shown = values_in(ompi_info(user))
        settings = {name: value for name, value in shown.items() if "atomic_flags" not in name}
        assert len(settings) > 30
        assert values_in(ompi_info(user, **settings)) == shown

    def test_the_manual_has_the_tables_names_defaults_and_ranges(self, user):
        manual = (SOURCE / "docs/parameters.md").read_text()
        rows = {match[1]: match[0] for match in re.finditer(r"(?m)^\| `(\w+)` \|.*", manual)}
        table = [line.split("|", 3) for line in user.must(user.build / "test/unit/parameter_rows").splitlines()]
        shown = values_in(ompi_info(user))
        for name, owner, default, allowed in table:
            if owner == "standard" and name not in rows:
                assert f"`{name}`" in manual
                continue
            # The module holds the defaults of the standard parameters, so those come from ompi_info.
            if owner == "standard" and not rows[name].startswith(f"| `{name}` | |"):
                default = shown.get(name, "")
            beginning = f"| `{name}` | " + (f"`{default}` | " if default else "| ") + (allowed and f"{allowed} |")
            assert rows[name].startswith(beginning)
        assert set(re.findall("`(btl_rdma_(?!parameter_)[a-z_]+)", manual)) <= {row[0] for row in table}
