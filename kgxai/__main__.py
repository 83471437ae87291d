"""`python -m kgxai`, which is also what torchrun starts once for each rank."""

import os
import sys

from kgxai.cli import main


def run() -> None:
    arguments = sys.argv[1:]
    # Cluster schedulers set RANK and WORLD_SIZE too, for processes that have nothing to share.
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        main(prog_name="kgxai")
    elif arguments[:1] == ["distill"] and not {"-h", "--help"} & set(arguments):
        main(prog_name="kgxai", obj={"distributed": True})
    elif os.environ.get("RANK") == "0":
        print("Rank 0 runs this alone: torchrun shares only training by distill.", file=sys.stderr)
        main(prog_name="kgxai")


if __name__ == "__main__":
    run()
