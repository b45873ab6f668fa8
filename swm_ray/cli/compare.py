"""Rank runs, sweeps and tables of scores, with intervals over their seeds."""

from argparse import Namespace

from swm_ray.cli.arguments import Answer, Parser
from swm_ray.errors import InputError
from swm_ray.log import notice


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="RUN_OR_SWEEP_OR_TABLE",
        help="a run, a sweep, a folder of them, or a table of scores as CSV or xlsx",
    )
    add("--out", metavar="DIR", help="write a page, tables and figures there")
    add(
        "--metric",
        metavar="NAME",
        help="a run's metric or a table's column (default: the sweep's, or the method's)",
    )
    add(
        "--mode",
        type=str.lower,
        choices=("max", "min"),
        help="whether higher (max) or lower (min) is better",
    )
    add(
        "--rank-by",
        type=str.lower,
        choices=("mean", "median", "iqm", "optimality_gap"),
        default="mean",
        help="the aggregate that ranks (default: mean)",
    )
    add(
        "--column",
        action="append",
        metavar="ROLE=HEADING",
        help="say which column of a table holds what, as in score=Return. ROLE is method, task, "
        "seed, score, status or step. May be repeated",
    )
    add(
        "--headings",
        type=str.lower,
        choices=("methods", "tasks"),
        help="what the columns of a wide table are",
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook that has several")
    add("--all-tasks", action="store_true", help="keep tasks that some methods lack")
    add("--raw", action="store_true", help="do not human-normalise Atari scores")
    add("--published", action="store_true", help="add the published Atari100k rows")
    add("--curves", action="append", metavar="TABLE", help="learning curves to draw beside ours")
    add("--seed", type=int, default=0, help="seeds the bootstrap (default: 0)")
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    from swm_ray.compare.output import write_comparison
    from swm_ray.compare.ranking import CompareOptions
    from swm_ray.storage.locations import anchor, find_run

    if arguments.seed < 0:
        raise InputError(f"--seed: {arguments.seed} is negative. Give 0 or more")
    if "" in (*arguments.sources, arguments.out, *(arguments.curves or ())):
        raise InputError("a path is empty, as from an unset variable. Write . for this folder")
    if arguments.curves and not arguments.out:
        raise InputError("--curves are drawn in a figure, so they need --out")
    options = CompareOptions(*(getattr(arguments, name) for name in CompareOptions._fields))
    out = anchor(arguments.out) if arguments.out else None
    written = write_comparison([find_run(path) for path in arguments.sources], out, options)
    if written.files:
        notice(f"Page: {written.files[0]}")
    status = 0 if written.record["methods"] else 1
    return (
        Answer.of_json(written.record, status) if arguments.json else Answer(written.text, status)
    )
