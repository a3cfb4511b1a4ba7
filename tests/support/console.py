"""A running console, for a browser or a plain HTTP client."""

import re
import subprocess
from contextlib import contextmanager

import httpx2
from support.raw_client import PATIENCE


@contextmanager
def running_console(project):
    """Yields the launch link."""
    with subprocess.Popen(project.argv("console"), stdout=subprocess.PIPE, text=True, env=project.env) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
            assert process.wait(PATIENCE) == 0


class Visitor(httpx2.Client):
    """Has opened the launch link."""

    def __init__(self, link):
        self.origin = link.partition("/?")[0]
        super().__init__(base_url=self.origin, follow_redirects=True, trust_env=False, timeout=PATIENCE)
        self.token = re.search(r'name="token" value="([^"]+)"', self.get(link).text)[1]

    def submit(self, path, **fields):
        return self.post(path, data={"token": self.token, **fields}, headers={"Origin": self.origin})
