"""Write a trained run as ONNX graphs, for use without this package."""

import json
from argparse import Namespace
from importlib.util import find_spec

from swm_ray.cli.arguments import Answer, Parser, refuse_empty_folders
from swm_ray.errors import InputError


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add("words", nargs="*", metavar="key=value", help="planner.* or eval.* settings")
    add("--out", metavar="DIR", required=True, help="a new folder, or an earlier export")
    add("--config", metavar="FILE", help="a YAML file of those settings")
    parser.set_defaults(seed=None)
    parser.add_trust()
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    from swm_ray.cli.revising import given_settings
    from swm_ray.config.methods import find_method
    from swm_ray.config.resolve import revise
    from swm_ray.config.trust import require_trust
    from swm_ray.engine.checks import check_components
    from swm_ray.engine.inputs import warn_of_edits
    from swm_ray.engine.resume import trained_config
    from swm_ray.storage.files import obstacle, write_bytes, writing
    from swm_ray.storage.leftovers import scratch_folder
    from swm_ray.storage.locations import anchor, find_run
    from swm_ray.storage.node_cache import own_scratch
    from swm_ray.storage.run_folder import RunFolder
    from swm_ray.version import __version__

    refuse_empty_folders(arguments, "out")
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError("export needs ONNX's packages: pip install 'swm_ray[export]'")
    folder, out = RunFolder.open(find_run(arguments.run)), anchor(arguments.out)
    config = revise(trained_config(folder), *given_settings(arguments))
    check_components(config := require_trust(config, folder.config_path))
    warn_of_edits(folder, config)
    if blocked := obstacle(out):
        raise InputError(f"--out: {blocked} is not a folder that can be written to")
    from swm_ray.export.graphs import DESCRIPTION, check_replaceable, write_export

    check_replaceable(out)
    export = find_method(config.method).export(folder, config)
    facts = {"swm_ray": __version__, "method": config.method, "env": config.env.name}
    with writing(out), scratch_folder(own_scratch() / "export") as scratch:
        description = write_export(export, scratch, facts)
        # Until the graphs are whole, the description names none and only claims the folder.
        write_bytes(out / DESCRIPTION, json.dumps(facts).encode())
        for file in sorted(scratch.glob("[!.]*"), key=lambda file: file.name == DESCRIPTION):
            write_bytes(out / file.name, file.read_bytes())
    if arguments.json:
        return Answer.of_json({"out": str(out), **description})
    rows = [
        (name.title(), f"{out / graph['file']}, {1000 * graph['seconds']:.1f} ms on one thread")
        for name, graph in description["graphs"].items()
    ]
    return Answer.of_rows([*rows, ("Facts", str(out / DESCRIPTION))])
