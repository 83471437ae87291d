"""Small source folders, and the command line in this process."""

import json

from click.testing import CliRunner

from kgxai.cli import main
from kgxai.data.build import BuildSettings, build_dataset
from kgxai.data.plain import read_plain

# Cells are written with spaces between them; "_" inside a cell stays, and "~" is a space.
INTERACTIONS = """
user item rating split
ann  007  5      train
ann  7    4.5    train
ann  lens 3      valid
ann  bag  4      test
NA   007  2      train
NA   lens 5      train
NA   bag  1      train
NA   7    3      test
"""
ASPECTS = """
user item aspect sentiment opinion
ann  007  zoom   +1        sharp
ann  007  zoom   +1        sharp
ann  lens price  -1        high
ann  bag  strap  +1        soft
NA   lens zoom   -1        slow
"""
TRIPLES = """
head_type head relation tail_type tail
item      007  made_by  brand     Acme
item      lens made_by  brand     Acme
item      bag  made_by  brand     7
"""
NAMES = """
type id   name
item 007  Spy~Camera
item lens 50"~Lens
"""
TINY = {"interactions": INTERACTIONS, "aspects": ASPECTS, "triples": TRIPLES, "names": NAMES}
# Settings under which every model trains in a moment.
BRIEF = {
    "epochs": 1,
    "transe.epochs": 2,
    "transe.dim": 8,
    "pgpr.epochs": 1,
    "pgpr.episodes": 256,
    "pgpr.hidden": "16,16",
}


def cells(table):
    return [[c.replace("~", " ") for c in line.split()] for line in table.strip().splitlines()]


def tsv(table):
    return "".join("\t".join(row) + "\n" for row in cells(table))


def write(folder, **tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        (folder / f"{name}.tsv").write_text(tsv(table), encoding="utf-8")
    return folder


def build(folder, seed=0, **settings):
    return build_dataset(read_plain(folder), BuildSettings.parse(settings, "test"), seed)


def pairs(table):
    return set(zip(table.user, table.item, strict=True))


def dropped(summary):
    return {f"{d.table} {d.reason}": d.rows for d in summary.dropped}


def run(*arguments):
    """An exception that the command line does not turn into a message fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_json(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(result.stdout, parse_constant=refuse)


def aspect_graph(folder, mentions, ratings=None):
    """Build a graph from (user, item, aspect, sentiment) mentions, all of them in training."""
    rated = ratings or dict.fromkeys(((user, item) for user, item, *_ in mentions), 5)
    interactions = [f"{user} {item} {rating} train" for (user, item), rating in rated.items()]
    tables = {
        "interactions": ["user item rating split", *interactions],
        "aspects": ["user item aspect sentiment", *(" ".join(map(str, m)) for m in mentions)],
    }
    write(folder, **{name: "\n".join(lines) for name, lines in tables.items()})
    return build(folder, valid=0)[0].graph


class Scores:
    """A teacher that is nothing but a table."""

    def __init__(self, table):
        self.score = lambda users: table[users]
