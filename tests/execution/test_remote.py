"""Remote inputs, read from real servers on the loopback interface."""

import asyncio
import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import fsspec
import h5py
import numpy as np
import pytest
from aiohttp import web
from ntuple_files import apply_weights, make_events, make_jets, write_atlas, write_energyflow, write_pfnano
from run_helpers import (
    FIELD,
    assert_same,
    compute_expected_field,
    list_all_files,
    read_output,
    run_features,
    wait_until,
)

from coffea_jetsym import JetsymError
from coffea_jetsym.ntuples.formats import compute_identity

FAT_JET_PARTICLES = apply_weights(make_events())
TIMEOUT_CONSTANT = "coffea_jetsym.ntuples.formats.streams.TIMEOUT_SECONDS"


@pytest.fixture(autouse=True)
def disable_retry_delays(monkeypatch):
    monkeypatch.setattr("coffea_jetsym.execution.file_access.RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setitem(fsspec.config.conf, "http", {"retries": 0})


@pytest.fixture
def server(tmp_path):
    """Serve a directory. `failing_requests` get HTTP 503, and `stalling_requests` block at `stall_point`."""

    class Server:
        directory, request_count, failing_requests = tmp_path / "served", 0, ()
        stalling_requests, stall_point, delay_seconds = (), "headers", 0

    async def stream_response(request, content, should_stall):
        """Send the requested range in ten blocks, each after `delay_seconds`."""
        if should_stall and Server.stall_point == "headers":
            await asyncio.Event().wait()
        start, stop, _ = request.http_range.indices(len(content))
        headers = {"Content-Length": str(stop - start), "Content-Range": f"bytes {start}-{stop - 1}/{len(content)}"}
        response = web.StreamResponse(status=206 if "Range" in request.headers else 200, headers=headers)
        await response.prepare(request)
        for block in np.array_split(np.frombuffer(content[start:stop], np.uint8), 10):
            if request.method == "GET":
                await response.write(block.tobytes())
                await (asyncio.Event().wait() if should_stall else asyncio.sleep(Server.delay_seconds))
        return response

    async def handle_request(request):
        Server.request_count += 1
        if Server.request_count in Server.failing_requests:
            raise web.HTTPServiceUnavailable
        path = Server.directory / request.match_info["name"]
        if Server.request_count in Server.stalling_requests or Server.delay_seconds:
            return await stream_response(request, path.read_bytes(), Server.request_count in Server.stalling_requests)
        return web.Response(body=path.read_bytes()) if "whole" in request.query else web.FileResponse(path)

    Server.directory.mkdir()
    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_get("/{name}", handle_request)
    runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    Server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield Server
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_run_reads_every_format_over_http(server, tmp_path):
    write_pfnano(server.directory / "a.root")
    write_pfnano(server.directory / "b.parquet", kind="parquet")
    write_atlas(server.directory / "c.h5")
    write_energyflow(server.directory / "d.npz")
    run_features([f"{server.url}/{name}?token=1" for name in list_all_files(server.directory)], tmp_path, chunk_size=70)
    for name in "ab":
        assert_same(
            read_output(tmp_path / f"{name}.features.root", f"FatJet_{FIELD}"),
            compute_expected_field(FAT_JET_PARTICLES, 0.8),
        )
    for name, radius in (("c", 1.0), ("d", 0.4)):
        expected = compute_expected_field(make_jets(radius=radius), radius)
        assert_same(read_output(tmp_path / f"{name}.features.root", f"jet_{FIELD}"), expected, rtol=1e-4)


def test_changed_remote_file_is_recomputed(server, tmp_path):
    url = f"{server.url}/{write_pfnano(server.directory / 'nano.root').name}"
    assert [run_features(url, tmp_path)["files"][0]["status"] for _ in range(2)] == ["written", "kept"]
    write_pfnano(server.directory / "nano.root", seed=1)
    assert run_features(url, tmp_path)["files"][0]["status"] == "written"


def test_run_retries_after_http_503(server, tmp_path):
    url = f"{server.url}/{write_pfnano(server.directory / 'nano.root').name}"
    run_features(url, tmp_path)
    for request_number in range(1, server.request_count + 1, 2):
        server.request_count, server.failing_requests = 0, (request_number,)
        run_features(url, tmp_path / str(request_number))
        assert_same(
            read_output(tmp_path / str(request_number) / "nano.features.root", f"FatJet_{FIELD}"),
            compute_expected_field(FAT_JET_PARTICLES, 0.8),
        )


@pytest.mark.parametrize("stall_point", ["headers", "body"])
def test_stalled_request_is_retried(server, stall_point, tmp_path, monkeypatch):
    monkeypatch.setattr(TIMEOUT_CONSTANT, 0.3)
    url = f"{server.url}/{write_pfnano(server.directory / 'nano.root').name}"
    run_features(url, tmp_path)
    for request_number in range(2, server.request_count + 1, 7):
        server.request_count, server.stalling_requests, server.stall_point = (
            0,
            (request_number, request_number + 1),
            stall_point,
        )
        run_features(url, tmp_path / str(request_number))
        assert_same(
            read_output(tmp_path / str(request_number) / "nano.features.root", f"FatJet_{FIELD}"),
            compute_expected_field(FAT_JET_PARTICLES, 0.8),
        )


@pytest.mark.parametrize("stall_point", ["headers", "body"])
def test_server_that_always_stalls_raises(server, stall_point, tmp_path, monkeypatch):
    monkeypatch.setattr(TIMEOUT_CONSTANT, 0.1)
    server.stalling_requests, server.stall_point = range(1000), stall_point
    with pytest.raises(JetsymError, match=r"nano\.root: The request timed out"):
        run_features(f"{server.url}/{write_pfnano(server.directory / 'nano.root').name}", tmp_path)


def test_slow_transfer_does_not_time_out(server, monkeypatch):
    monkeypatch.setattr(TIMEOUT_CONSTANT, 0.5)
    server.delay_seconds = 0.07
    np.savez(path := server.directory / "small.npz", x=np.arange(100))
    assert compute_identity(f"{server.url}/small.npz") == compute_identity(str(path))


def test_remote_timestamp_change_keeps_the_friend(server, tmp_path):
    path = write_atlas(server.directory / "atlas.h5")
    run_features(f"{server.url}/atlas.h5", tmp_path)
    os.utime(path, (1, 1))
    assert run_features(f"{server.url}/atlas.h5", tmp_path)["files"][0]["status"] == "kept"


def test_remote_hdf5_with_external_links_raises(server, tmp_path):
    with h5py.File(write_atlas(server.directory / "atlas.h5"), "a") as file:
        del file["fjet_clus_pt"]
        file["fjet_clus_pt"] = h5py.ExternalLink("other.h5", "pt")
    with pytest.raises(JetsymError, match=r"fjet_clus_pt is a link to pt in other\.h5.* Download"):
        run_features(f"{server.url}/atlas.h5", tmp_path)


def test_fetch_error_names_its_cause(server, tmp_path):
    with pytest.raises(JetsymError, match=r"missing\.root: It cannot be fetched \(404"):
        run_features(f"{server.url}/missing.root", tmp_path)
    write_pfnano(server.directory / "nano.root", 200)
    with pytest.raises(JetsymError, match="range requests"):
        run_features(f"{server.url}/nano.root?whole", tmp_path)
    with pytest.raises(JetsymError, match="kind of URL"):
        run_features("rooot://127.0.0.1/nano.root", tmp_path)


@pytest.fixture
def xrootd(monkeypatch):
    monkeypatch.setenv("XRD_TIMEOUTRESOLUTION", "1")  # by default, timeouts are checked every 15 s
    pytest.importorskip("fsspec_xrootd")
    if (program := os.environ.get("XROOTD_SERVER") or shutil.which("xrootd")) is None:
        pytest.skip("no xrootd server is installed")
    with tempfile.TemporaryDirectory() as name, socket.socket() as probe_socket:
        directory = Path(name)
        directory.chmod(0o777)
        probe_socket.bind(("127.0.0.1", 0))
        port = probe_socket.getsockname()[1]
        probe_socket.close()
        (directory / "settings").write_text("xrd.allow host localhost\n")
        user_arguments = ["-R", "nobody"] if getpass.getuser() == "root" else []  # xrootd exits if it runs as root
        command = [program, "-c", "settings", "-a", name, "-p", str(port), *user_arguments, name]

        def is_listening():
            assert process.poll() is None, "the server stopped"
            with socket.socket() as client_socket:
                return client_socket.connect_ex(("127.0.0.1", port)) == 0

        with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(is_listening)
                yield directory, f"root://127.0.0.1:{port}/{directory}", process
            finally:
                process.kill()


def test_run_reads_globs_and_resumes_over_xrootd(xrootd, tmp_path):
    directory, url, _ = xrootd
    for name in "ab":
        write_pfnano(directory / f"{name}.root")
    report = run_features([f"{url}/a.root", f"{url}/*.root", f"{url}/missing.root"], tmp_path, skip_bad_files=True)
    assert [file["input"] for file in report["files"]] == [f"{url}/a.root", f"{url}/b.root"]
    assert "no such file" in report["skipped"][0]["reason"].lower()
    assert_same(
        read_output(tmp_path / "b.features.root", f"FatJet_{FIELD}"), compute_expected_field(FAT_JET_PARTICLES, 0.8)
    )
    assert run_features(f"{url}/a.root", tmp_path)["files"][0]["status"] == "kept"


def test_stalled_xrootd_server_raises(xrootd, tmp_path, monkeypatch):
    directory, url, process = xrootd
    monkeypatch.setattr(TIMEOUT_CONSTANT, 1)
    monkeypatch.setattr("coffea_jetsym.execution.file_access.RETRY_DELAYS_SECONDS", ())
    run_features(f"{url}/{write_pfnano(directory / 'a.root').name}", tmp_path)
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(JetsymError, match="timed out"):
        run_features(f"{url}/a.root", tmp_path)
