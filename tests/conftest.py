import gc
import os
from pathlib import Path

import hypothesis
import jax
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("seeded")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")  # a quarter less compilation, as fast a run
gc.set_threshold(50_000)  # as on the command line: tracing makes millions of lasting objects


@pytest.fixture(scope="session", autouse=True)
def shared_compilation_cache(tmp_path_factory):
    """Let all workers of this test run share compiled programs, and also tests that trace the same one again."""
    directory = tmp_path_factory.getbasetemp()
    run_directory = directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory
    jax.config.update("jax_compilation_cache_dir", str(run_directory / "compilation_cache"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture(scope="module", autouse=True)
def optimization_level(request):
    """Skip LLVM's optimisation in a module marked `compile_bound`. That halves compilation, and runs are 5x slower."""
    jax.config.update("jax_disable_most_optimizations", request.node.get_closest_marker("compile_bound") is not None)


@pytest.fixture(scope="session")
def shared():
    """The directory of measured records and other tools' results, which is not part of the project."""
    directory = Path(__file__).parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("the reference data directory ../shared is absent")
    return directory


@pytest.fixture
def command(capsys, monkeypatch):
    """Run the command line in this process, and return its exit status, standard output and standard error.

    JAX has already started here, so the process set-up is skipped. tests/cli/test_subprocess.py covers it.
    """
    from owtjax.cli import main

    monkeypatch.setattr(main, "_configure_process", lambda: None)

    def run_command(*arguments):
        status = main.main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run_command
