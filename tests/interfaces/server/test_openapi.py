"""schemathesis against the server's own document. PAGEFAULT_FUZZ sets the cases for each route."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

CASES = int(os.environ.get("PAGEFAULT_FUZZ", 3))


def things_of(rt):
    """Ids that exist, so that generated requests get further than a 404."""
    agent = rt.create_agent(f"agent {len(rt.agents())}", model="compatible/m")
    turn, job = agent.send("Hello").turn_id, agent.jobs.add("Hello", cron="0 9 * * 1").id
    return {
        "agent_id": agent.id,
        "block_id": agent.core.get("human").id,
        "label": "human",
        "turn_id": turn,
        "run_id": turn,
        "memory_id": agent.archival.insert("A note").id,
        "job": job,
        "schedule_id": job,
    }


@pytest.mark.slow
def test_no_generated_request_causes_a_server_error(server, rt):
    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    failures, statuses, lasting = {}, set(), things_of(rt)
    for operation in (result.ok() for result in schema.get_all_operations()):
        modes = (GenerationMode.POSITIVE, GenerationMode.NEGATIVE)
        valid, invalid = (operation.as_strategy(generation_mode=mode) for mode in modes)

        @settings(max_examples=CASES, phases=[Phase.generate], suppress_health_check=HealthCheck)
        @given(valid | invalid)
        def attempt(known, case):
            case.path_parameters = {n: known.get(n, v) for n, v in case.path_parameters.items()}
            response = case.call(base_url=server.url, headers=dict(server.http.headers.items()))
            statuses.add(response.status_code)
            if response.status_code >= 500:
                failures[case.operation.label] = case.query, case.body, response.text

        attempt(things_of(rt) if operation.method == "delete" else lasting)
    assert not failures
    assert {200, 404, 422} <= statuses
