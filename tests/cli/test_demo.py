import os
import subprocess
import sys

from tests.support.brokers import require_java


def demo(folder, **variables):
    environment = os.environ | {"TMPDIR": str(folder)} | variables
    command = [sys.executable, "-m", "sealstream", "demo"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


def test_the_demo_seals_the_sample_on_kafka_proves_the_replay_and_leaves_nothing(tmp_path_factory):
    require_java()
    folder = tmp_path_factory.mktemp("d")
    result = demo(folder)
    assert result.returncode == 0, result.stderr
    assert "byte for byte" in result.stderr
    assert "sealstream ui" in result.stderr
    assert result.stdout.split()[:2] == ["ID", "GOAL"]
    assert not list(folder.iterdir())


def test_with_no_way_to_start_kafka_it_folds_in_process_and_says_so(tmp_path):
    result = demo(tmp_path, PATH=str(tmp_path), JAVA_HOME="")
    assert result.returncode == 0, result.stderr
    assert "install Java" in result.stderr
    assert "same fold in this process" in result.stderr
    assert "from 20 edits in 1 run" in result.stderr
