"""Check devices, renderer, weights, ROMs and cluster."""

from argparse import Namespace

from swm_ray.cli.arguments import Answer, Parser


def declare(parser: Parser) -> None:
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    from swm_ray.cli.diagnosis import diagnose

    findings = diagnose()
    status = int(not all(finding.ok for finding in findings.values()))
    if arguments.json:
        checks = {name: finding._asdict() for name, finding in findings.items()}
        return Answer.of_json({"checks": checks}, status)
    rows = [(name, f"{'ok  ' if ok else 'FAIL'}  {text}") for name, (ok, text) in findings.items()]
    return Answer.of_rows(rows, status)
