"""A nightly run as an Airflow 3 DAG. Copy it to your dags folder, and set HOME, MASTER and HADOOP."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

from airflow.exceptions import AirflowFailException
from airflow.sdk import DAG, task

HOME = "/opt/well-spark"
MASTER = "spark://master:7077"
HADOOP = "3.5.0"  # it must be Spark's own, as in the name of its jars/hadoop-client-api-*.jar
JAVA = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:MetaspaceSize=256m"


@task(retries=2, retry_delay=timedelta(minutes=10))  # a retry goes on from the finished work
def run() -> None:
    # In client mode, since only there does spark-submit end with the job's own status.
    command = ["spark-submit", "--master", MASTER, "--driver-java-options", JAVA, "--py-files", "dist/well_spark.zip"]
    command += ["--packages", f"org.apache.hadoop:hadoop-aws:{HADOOP}", "jobs/run.py", "conf/cluster.yaml"]
    done = subprocess.run(command, cwd=HOME, env=os.environ | {"PATH": f"{HOME}/.venv/bin:{os.environ['PATH']}"})
    if done.returncode == 2:
        raise AirflowFailException("The config or the input is bad, which no retry mends. See summary.json.")
    done.check_returncode()


with DAG("well_spark", schedule="0 2 * * *", start_date=datetime(2026, 1, 1, tzinfo=UTC), max_active_runs=1):
    run()
