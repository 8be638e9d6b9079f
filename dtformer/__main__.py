"""For `torchrun -m dtformer`."""

from dtformer.cli import main

main(prog_name="dtformer")
