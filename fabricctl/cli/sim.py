"""`sim`: faults in the fabric that `--simulate` uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Annotated, Any

import typer

from fabricctl.api._connect import load_inventory
from fabricctl.cli.options import Json, with_options
from fabricctl.cli.output import show, show_json, write
from fabricctl.cli.serve import serve
from fabricctl.inventory.loader import MAX_DEVICES
from fabricctl.model.errors import FabricctlError
from fabricctl.model.options import Options, state_directory
from fabricctl.model.rates import parse_rate
from fabricctl.model.words import count
from fabricctl.sim import faults, shapes
from fabricctl.sim.fabric import SimFabric
from fabricctl.sim.fault_kinds import KINDS
from fabricctl.sim.shapes import MOST_PORTS, MOST_RAILS, SHAPES, Size
from fabricctl.sim.store import location, simulation

app = typer.Typer(help="Break and heal the fabric that --simulate uses.", rich_markup_mode=None)

# --simulate is implied, and is taken so that a script can give every command the same options.
on_a_simulation = with_options(
    without=("limit", "scope", "transport", "forks", "timeout", "accept_new_host_keys")
)


@contextmanager
def _fabric(options: Options) -> Iterator[SimFabric]:
    with simulation(load_inventory(options), state_directory(options.state_dir)) as transport:
        yield transport.fabric


def _list(fabric: SimFabric, as_json: bool) -> None:
    listed = faults.injected(fabric)
    if as_json:
        documents = [asdict(fault) for fault in listed]
        show_json({"format": "fabricctl/faults/1", "simulated": True, "faults": documents})
        return
    show(f"The simulated fabric has {count(len(listed), 'fault')}.")
    for fault in listed:
        rate = f"  {fault.rate * 100:g}%" if KINDS[fault.kind].rate else ""
        show(f"  {fault.component}  {fault.kind}{rate}")


@app.command("break")
@on_a_simulation
def break_(
    options: Options,
    component: Annotated[str, typer.Argument(help="A device, a port or one direction of a link.")],
    kind: Annotated[str, typer.Option("--kind", help=f"One of: {', '.join(KINDS)}.")],
    rate: Annotated[
        str | None, typer.Option(help="The share that is lost, or of bandwidth that is left: 1%.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Inject a fault."""
    with _fabric(options) as fabric:
        faults.inject(fabric, component, kind.lower(), None if rate is None else parse_rate(rate))
    _list(fabric, as_json)


@app.command()
@on_a_simulation
def heal(options: Options, as_json: Json = False) -> None:
    """Remove every injected fault."""
    with _fabric(options) as fabric:
        faults.heal(fabric)
    _list(fabric, as_json)


@app.command()
@on_a_simulation
def status(options: Options, as_json: Json = False) -> None:
    """List the injected faults."""
    with _fabric(options) as fabric:
        _list(fabric, as_json)


@app.command()
@on_a_simulation
def reset(options: Options) -> None:
    """Return every simulated device to its factory defaults."""
    path = location(load_inventory(options), state_directory(options.state_dir))
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise FabricctlError(f"{path} cannot be removed: {error.strerror}") from None
    show("The simulated fabric is at its factory defaults.")


def _number(most: int, meaning: str) -> Any:
    return typer.Option(min=1, max=most, metavar="N", help=meaning)


@app.command()
def generate(
    shape: Annotated[str, typer.Argument(metavar="SHAPE", help=f"One of: {', '.join(SHAPES)}.")],
    host_count: Annotated[int | None, _number(MAX_DEVICES, "Hosts in all.")] = None,
    rails: Annotated[int | None, _number(MOST_RAILS, "NICs of each host.")] = None,
    per_switch: Annotated[int | None, _number(MOST_PORTS, "NICs on each switch.")] = None,
    uplinks: Annotated[int | None, _number(MOST_PORTS, "Cables up from each leaf.")] = None,
    parallel: Annotated[int | None, _number(MOST_RAILS, "Cables between two neighbours.")] = None,
    grid: Annotated[
        str | None, typer.Option(help="A torus's sides, or a dragonfly's GROUPSxSWITCHES: 4x4.")
    ] = None,
    os: Annotated[str | None, typer.Option(help="The switches' OS, or unmanaged.")] = None,
) -> None:
    """Print the inventory of a topology, to simulate or to compare with `topology`."""
    numbers = (host_count or 0, rails or 0, per_switch or 0, uplinks or 0, parallel or 0)
    write(shapes.generate(shape, Size(*numbers, grid or "", os or "")))


app.command()(serve)
