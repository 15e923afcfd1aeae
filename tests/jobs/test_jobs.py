import errno
import os
import time
from contextlib import closing
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sceneforge.errors import SceneforgeError
from sceneforge.jobs import Compute, file_job, folder_job, journal, ordered, ordered_map


def squares(chunk):
    return [str(i * i).encode() for i in chunk]


def failing_at(stop, error):
    def work(chunk):
        if stop in chunk:
            raise error
        return squares(chunk)

    return work


@given(st.integers(0, 300), st.integers(1, 5), st.none() | st.integers(1, 9))
def test_results_come_in_order_and_batches_keep_their_edges(n, workers, batch):
    chunks = [chunk for _, chunk in ordered_map(list, range(n), Compute(workers), batch=batch)]
    assert [i for chunk in chunks for i in chunk] == list(range(n))
    assert not batch or [chunk[0] for chunk in chunks] == list(range(0, n, batch))


def test_work_never_runs_far_ahead_of_its_reader():
    seen = []
    with closing(ordered_map(seen.append, range(10**9), Compute(2), batch=1)) as results:
        list(islice(results, 5))
        time.sleep(0.05)
    assert 5 <= len(seen) <= 11


def test_work_that_holds_the_gil_moves_to_processes_and_a_dead_one_is_reported(monkeypatch):
    monkeypatch.setattr(ordered, "_WATCH_S", 0.02)
    monkeypatch.setattr(ordered, "_PROCESSES_PAY_AFTER_S", 0.0)
    parent = os.getpid()

    def work(chunk):
        sum(range(200_000))
        if chunk[0] == 150 and os.getpid() != parent:
            os._exit(1)
        return chunk[0], os.getpid()

    results = []
    with pytest.raises(SceneforgeError, match="worker process died"):
        results.extend(result for _, result in ordered_map(work, range(200), Compute(2), batch=1))
    assert [i for i, _ in results] == list(range(len(results)))
    assert results[0][1] == parent != results[-1][1]


@given(st.lists(st.binary(max_size=20), max_size=6), st.integers(0, 200), st.sampled_from([b"", bytes(9), b"\xff" * 9]))
def test_a_torn_journal_keeps_a_prefix(tmp_path_factory, records, cut, rubbish):
    path = tmp_path_factory.mktemp("journal") / "j"
    path.write_bytes(journal.frames(records)[:cut] + rubbish)
    count = journal.repair(path)
    assert list(journal.records(path)) == records[:count]
    assert count >= sum(len(journal.frames(records[: i + 1])) <= cut for i in range(len(records)))
    assert path.read_bytes() == journal.frames(records[:count])


@pytest.mark.parametrize(
    ("error", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "Full"), SceneforgeError)]
)
def test_a_file_job_resumes_with_its_seed_and_leaves_no_state(tmp_path, error, raised):
    output, seen = tmp_path / "out.txt", []
    with pytest.raises(raised), file_job(output, {"a": (1, 2)}, drawn={"seed": 5}) as job:
        job.run(failing_at(7, error), range(10), batch=2)
    with pytest.raises(SceneforgeError, match=r"a was \[1, 2\], is now 3"), file_job(output, {"a": 3}):
        pass
    with file_job(output, {"a": (1, 2)}, drawn={"seed": 6}) as job:
        job.run(lambda chunk: seen.extend(chunk) or squares(chunk), range(10), batch=2)
        output.write_bytes(b",".join(job.records()))
    assert job.settings["seed"] == 5 and sorted(seen) == [6, 7, 8, 9]
    assert output.read_bytes() == b",".join(squares(range(10))) and list(tmp_path.iterdir()) == [output]
    with pytest.raises(SceneforgeError, match="already exists"), file_job(output, {}):
        pass


def test_two_runs_at_once_are_refused_and_the_first_goes_on(tmp_path):
    with file_job(tmp_path / "out", {}) as job:
        with pytest.raises(SceneforgeError, match="another run"), file_job(tmp_path / "out", {}, overwrite=True):
            pass
        job.run(squares, range(3))
        assert list(job.records()) == [b"0", b"1", b"4"]


def test_a_run_that_did_nothing_blocks_no_other(tmp_path):
    with pytest.raises(SceneforgeError, match="bad"), folder_job(tmp_path, {"a": 1}) as job:
        job.run(failing_at(0, SceneforgeError("bad")), range(3))
    with folder_job(tmp_path, {"a": 2}) as job:
        assert job.settings["a"] == 2


def test_a_newer_state_is_refused(tmp_path):
    (tmp_path / ".sceneforge").mkdir()
    (tmp_path / ".sceneforge/job.json").write_text('{"version": 2}')
    with pytest.raises(SceneforgeError, match="newer sceneforge"), folder_job(tmp_path, {}):
        pass
