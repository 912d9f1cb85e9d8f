"""prelingual's commands in one lasting process that takes a stand-in for the Hub.

The clients read their settings when they are imported, and importing for each command would take seconds.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
import traceback
from pathlib import Path


class Client:
    def __init__(self, environment, prelude=""):
        self.process = subprocess.Popen(
            [sys.executable, "-P", __file__, prelude],
            env=os.environ | environment,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __call__(self, *parts, status=0, **environment):
        """Returns all that the command printed. With no status, any that ends in one message will do."""
        from support.commands import words

        print(json.dumps([str(Path.cwd()), words(*parts), environment]), file=self.process.stdin, flush=True)
        ended, said = json.loads(self.process.stdout.readline())
        assert ended in ((0, 1, 2) if status is None else (status,)), said
        return said

    def close(self):
        self.process.communicate()


def _serve():
    from unittest.mock import patch

    import datasets.config

    from prelingual.cli import main

    exec(sys.argv[1])

    datasets.config.USE_PARQUET_EXPORT = False  # or it would ask a second host

    def sleep(seconds, really=time.sleep):
        with Path(os.environ["HF_HOME"], "sleeps").open("a") as file:  # the stand-in's clock
            print(seconds, file=file)
        really(min(seconds, 0.001))

    time.sleep = sleep
    sys.stderr = said = io.StringIO()  # for good, since loggers keep the stream that they first met
    for line in sys.stdin:
        folder, arguments, environment = json.loads(line)
        os.chdir(folder)
        said.truncate(said.seek(0))
        try:
            with contextlib.redirect_stdout(said), patch.dict(os.environ, environment):
                main(arguments)
            status = 0
        except SystemExit as stopped:
            status = stopped.code
        except Exception:
            status = traceback.print_exc(file=said)
        print(json.dumps([status, said.getvalue()]), flush=True)


if __name__ == "__main__":
    _serve()
