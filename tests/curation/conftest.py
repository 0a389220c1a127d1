import re
import subprocess
import sys

import pytest


@pytest.fixture
def start(tmp_path):
    """Starts one of our servers on a free port of loopback. Gives its process and its address."""
    started = []

    def run(*arguments, port=0):
        command = [sys.executable, "-m", "widerperson", *map(str, arguments), "--port", str(port)]
        started.append(
            server := subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
        )
        said = ""
        for line in server.stderr:
            if found := re.search(r"http://127\.0\.0\.1:\d+/", said := said + line):
                return server, found[0]
        pytest.fail(said)

    yield run
    for server in started:
        server.kill()
        server.communicate()
