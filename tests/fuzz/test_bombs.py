import subprocess
import sys
from pathlib import Path


def test_every_bomb_is_refused_in_words_within_a_cap_on_memory_and_processor_time(tmp_path):
    command = [sys.executable, "-m", "tests.fuzz.bombs", tmp_path]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)
    lines = ended.stdout.splitlines()
    assert [line for line in lines if ": refused" not in line] == [], ended.stderr
    assert (ended.returncode, len(lines)) == (0, 28), ended.stderr
