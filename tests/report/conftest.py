import pytest

import kgxai
from tests.helpers import write

SCRIPT = "<script>document.title='run'</script>"
IMAGE = '"><img/src=x/onerror=alert(1)>'
TEMPLATE = "{{7*7}}"
LONG = "W" * 400 + "\u202egnp.exe"


@pytest.fixture(scope="session")
def report(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("report") / "shop.html"
    return kgxai.write_report(out, users=32, examples="u007", workspace=trained, device="cpu")


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """A workspace with EFM, in which every name and review tries to be markup.

    Only the training reviews say "harmless", and only the held-out ones "withheld".
    """
    folder = tmp_path_factory.mktemp("secret-project")
    aspects, rows, said = [SCRIPT, TEMPLATE, IMAGE], [], []
    for user in range(8):
        for step, part in enumerate(["train"] * 4 + ["test"]):
            pair, aspect = f"<u{user}> i{(user + 2 * step) % 9}", aspects[(user + step) % 3]
            text = f"{'harmless' if part == 'train' else 'withheld'}~{TEMPLATE}~{SCRIPT}~sturdy"
            rows.append(f"{pair} {1 + (user + step) % 5} {part}")
            said.append(f"{pair} {aspect} +1 {text}")
    names = [f"item i{n} {[SCRIPT, TEMPLATE, IMAGE][n % 3]}{LONG}" for n in range(9)]
    triples = [f"item i{n} {TEMPLATE} {IMAGE} {SCRIPT}{n % 2}" for n in range(9)]
    tables = {
        "interactions": ["user item rating split", *rows],
        "aspects": ["user item aspect sentiment sentence", *said],
        "names": ["type id name", *names],
        "triples": ["head_type head relation tail_type tail", *triples],
    }
    source = write(folder / "<b>data", **{name: "\n".join(t) for name, t in tables.items()})
    (table := folder / "concepts.csv").write_text(
        f"concept,word,level\n{TEMPLATE}<b>,sturdy,0.8\nfiller,harmless,0.2\n"
    )
    workspace = folder / "workspace"
    kgxai.build_graph(source, workspace=workspace, settings={"valid": 0})
    kgxai.concepts(source=table, workspace=workspace)
    kgxai.distill("efm", workspace=workspace, settings={"epochs": 1, "efm.epochs": 2})
    return workspace
