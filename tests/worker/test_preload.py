import subprocess
import sys


def test_the_preload_imports_the_worker_and_leaves_the_collector_on():
    """The fork server hides an ImportError, so a wrong name there would show only as a slow start."""
    report = "print(gc.isenabled(), 'sealstream.worker.supervisor.process' in sys.modules)"
    program = f"import gc, sys, sealstream.worker.supervisor.preload; {report}"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True True\n"


def test_the_supervisor_leaves_the_import_of_faust_to_the_fork_server():
    code = "import sys, sealstream.cli.worker; print(*{'faust', 'aiokafka'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_a_process_needs_only_one_kafka_library():
    modules = "sealstream.worker.supervisor.process, sealstream.worker.stages.labeller"
    code = f"import sys, {modules}; print(*{{'kafka', 'aiokafka'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "aiokafka\n"
