"""Prints what SGLang's own parser makes of each list of flags. Its stand-ins need their own process."""

import argparse
import importlib.machinery
import json
import sys
from unittest import mock

# Whether these find the real libraries is settled before there are stand-ins.
import torch._dynamo  # noqa: F401
from transformers import AutoProcessor  # noqa: F401


class StandIns:
    """Imports the GPU libraries that the parser's module names and the parser never calls."""

    def find_spec(self, name, path, target=None):
        is_absent = name.partition(".")[0] in ("triton", "torchvision")
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_absent else None

    def create_module(self, spec):
        return mock.MagicMock(__spec__=spec, __path__=[], __version__="3.6.0")

    def exec_module(self, module):
        pass


sys.meta_path.append(StandIns())
parser = argparse.ArgumentParser(allow_abbrev=False)
importlib.import_module("sglang.srt.server_args").ServerArgs.add_cli_args(parser)
print(json.dumps([vars(parser.parse_args(flags)) for flags in json.loads(sys.argv[1])], default=str))
