import subprocess
import sys
from pathlib import Path

RACE = Path(__file__).parents[2] / "benchmarks" / "replica_race.py"


def test_racing_replicas_dispatch_no_warrant_twice_even_through_a_kill_and_a_database_crash():
    race = subprocess.run([sys.executable, RACE, "--warrants", "100"], capture_output=True, text=True)
    assert race.returncode == 0, race.stdout + race.stderr
    assert "plain: 100 warrants, 100 dispatches" in race.stdout
    assert "no answer" in race.stdout, "no replica was killed"
    assert "journal_unavailable" in race.stdout, "the database never went down"
