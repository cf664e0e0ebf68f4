"""A connection request from outside the job is refused, and the job goes on."""

from testbed.marks import either_pml, needs, places
from testbed.scripted_job import ScriptedJob

pytestmark = [places("bed/4", full="bed/5"), needs(packages="rdmacm-utils"), either_pml]


def test_a_request_without_the_jobs_token(host, tally):
    job = ScriptedJob(host, "script/held")
    with tally.case("it is rejected"):
        listeners = host.run("rdma", "resource", "show", "cm_id")
        ports = listeners.find(r"state LISTEN (?=.*comm cases).*src-addr [^ ]*:(\d+)")
        assert ports
        client = host.run("remote", "n2", f"timeout 60 rping -c -C 1 -a 10.77.1.1 -p {ports[0]}")
        assert not client.ok
        assert client.said("RDMA_CM_EVENT_REJECTED")
    with tally.case("the job goes on"):
        assert job.finish().passed
