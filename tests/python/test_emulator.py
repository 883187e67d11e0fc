import datetime as dt
import os
import zipfile
from pathlib import Path

import pytest
from databricks.sdk import errors
from databricks.sdk.service import jobs
from servers import eventually
from workspaces import is_running

pytestmark = pytest.mark.slow
SOON = dt.timedelta(seconds=60)


def task(code, kind=jobs.Task, environment=None, **more):
    path = Path(f"task{len(list(Path().glob('task*')))}.py").resolve()
    path.write_text(code)
    cluster = {"spark_version": "17.3.x-scala2.13", "spark_env_vars": environment or {}}
    spec = {
        "task_key": "t",
        "spark_python_task": {"python_file": str(path)},
        "new_cluster": cluster,
    }
    return [kind.from_dict(spec | more)]


def state(client, run_id):
    now = client.jobs.get_run(run_id).state
    return (now.result_state or now.life_cycle_state).value


def test_it_always_needs_its_token(cli, workspace):
    environment = {k: v for k, v in os.environ.items() if k != "TIDEMILL_TOKEN"}
    assert "needs a token" in cli.error("emulator", env=environment)
    server = workspace.server
    assert server.call("/api/2.1/jobs/list")[0] == 401
    assert server.call("/.well-known/databricks-config")[0] == 404
    token = {"Authorization": f"Bearer {os.environ['DATABRICKS_TOKEN']}"}
    assert server.call("/api/2.1/jobs/list", headers=token) == (200, {"has_more": False})
    for body in (
        "[" * 100_000,
        "{",
        '{"tasks": 1}',
        '{"tasks": [{"task_key": "t"}]}',
        '{"name": 1}',
    ):
        status, answer = server.call("/api/2.2/jobs/create", body, token)
        assert (status, sorted(answer)) == (400, ["error_code", "message"])


def test_jobs_are_kept_changed_and_listed_in_pages(workspace):
    api = workspace.jobs
    ids = [api.create(name=f"j{n % 2}", tasks=task("")).job_id for n in range(7)]
    assert [job.job_id for job in api.list(limit=2)] == ids[::-1]
    assert [job.job_id for job in api.list(limit=1, name="J1")] == ids[5::-2]
    api.update(ids[0], new_settings=jobs.JobSettings(timeout_seconds=5), fields_to_remove=["name"])
    settings = api.get(ids[0]).settings
    assert (settings.name, settings.timeout_seconds, len(settings.tasks)) == (None, 5, 1)
    api.reset(ids[0], jobs.JobSettings(tasks=task("")))
    assert api.get(ids[0]).settings.timeout_seconds is None
    api.delete(ids[0])
    for call in (api.get, api.run_now, api.get_run, api.cancel_run):
        with pytest.raises(
            (errors.InvalidParameterValue, errors.ResourceDoesNotExist), match="does not exist"
        ):
            call(ids[0])


def test_a_job_is_retried_and_a_submitted_run_is_not(workspace):
    api = workspace.jobs
    job = api.create(tasks=task("raise ValueError('no')", max_retries=2)).job_id
    waiter = api.run_now(job, idempotency_token="once")
    assert api.run_now(job, idempotency_token="once").run_id == waiter.run_id
    run = waiter.result(SOON)
    assert [each.attempt_number for each in run.tasks] == [0, 1, 2]
    assert (state(workspace, run.run_id), run.status.state.value) == ("FAILED", "TERMINATED")
    assert api.get_run_output(run.tasks[-1].run_id).error == "ValueError: no"
    with pytest.raises(errors.InvalidParameterValue, match="no task's"):
        api.get_run_output(run.run_id)
    submitted = api.submit(tasks=task("exit(3)", jobs.SubmitTask, max_retries=2)).result(SOON)
    assert len(submitted.tasks) == 1
    slow = api.submit(tasks=task("import time; time.sleep(99)", jobs.SubmitTask), timeout_seconds=1)
    assert slow.result(SOON).state.result_state.value == "TIMEDOUT"


def test_runs_queue_and_cancelling_leaves_no_process(workspace):
    api = workspace.jobs
    code = "import subprocess as s; c = s.Popen(['sleep', '99']); print(c.pid); c.wait()"
    job = api.create(tasks=task(code, max_retries=-1)).job_id
    first, second = (api.run_now(job).run_id for _ in range(2))
    skipped = api.run_now(job, queue=jobs.QueueSettings(False)).run_id

    def child_of(run_id):
        tasks = eventually(lambda: api.get_run(run_id).tasks)
        return int(eventually(lambda: api.get_run_output(tasks[0].run_id).logs))

    child = child_of(first)
    states = [state(workspace, each) for each in (first, second, skipped)]
    assert states == ["RUNNING", "QUEUED", "MAXIMUM_CONCURRENT_RUNS_REACHED"]
    assert api.cancel_run(first).result(SOON).state.result_state.value == "CANCELED"
    eventually(lambda: not is_running(child))
    child = child_of(second)
    assert [run.run_id for run in api.list_runs(active_only=True)] == [second]
    assert workspace.server.stop() == 0
    eventually(lambda: not is_running(child))


def test_secrets_reach_only_the_run(workspace):
    secrets, api = workspace.secrets, workspace.jobs
    secrets.create_scope("s")
    secrets.put_secret("s", "k", string_value="hunter2 é")
    with pytest.raises(errors.ResourceAlreadyExists):
        secrets.create_scope("s")
    assert [each.key for each in secrets.list_secrets("s")] == ["k"]
    code = "import os; print(os.environ['A'][::-1], "
    code += "{'TIDEMILL_TOKEN', 'DATABRICKS_TOKEN'} & {*os.environ})"
    tasks = task(code, jobs.SubmitTask, {"A": "{{secrets/s/k}}"})
    run = api.submit(tasks=tasks).result(SOON)
    assert api.get_run_output(run.tasks[0].run_id).logs == "é 2retnuh set()\n"
    assert "hunter2" not in repr(run) + workspace.server.log()
    secrets.delete_secret("s", "k")
    failed = api.submit(tasks=tasks).run_id
    eventually(lambda: "s/k' does not exist" in api.get_run(failed).state.state_message)
    secrets.delete_scope("s")
    assert list(secrets.list_scopes()) == []


def test_a_wheel_is_installed_and_its_entry_point_called(workspace):
    wheel = Path("own-1-py3-none-any.whl").resolve()
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("own.py", "import sys\ndef go(): print(sys.argv[1:])")
        files.writestr("own-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: own\nVersion: 1")
        files.writestr("own-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        files.writestr("own-1.dist-info/entry_points.txt", "[any]\nstart = own:go")
        files.writestr("own-1.dist-info/RECORD", "")
    entry = {"package_name": "own", "entry_point": "start", "parameters": ["a b", "$c"]}
    more = {
        "spark_python_task": None,
        "python_wheel_task": entry,
        "libraries": [{"whl": str(wheel)}],
    }
    run = workspace.jobs.submit(tasks=task("", jobs.SubmitTask, **more)).result(SOON)
    assert workspace.jobs.get_run_output(run.tasks[0].run_id).logs.endswith("['a b', '$c']\n")
