"""The `owtjax animate` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from owtjax.cli.options import CaseName, SettingsOption, load_case_argument


def animate(
    case: CaseName,
    *,
    output: Annotated[Path, Parameter(alias="-o", help="The directory to write.")],
    duration: Annotated[float, Parameter(help="Seconds of ice to show, from when it arrives.")] = 10.0,
    frames: Annotated[int, Parameter(help="The maximum number of images and particle files.")] = 100,
    settings: SettingsOption = None,
) -> None:
    """Animate the ice sheet breaking against the turbine, and write its spheres for ParaView."""
    from tqdm.auto import tqdm

    from owtjax.io.formats.vtk import write_particles, write_series_index
    from owtjax.io.store.output import check_output, write_directory_atomically
    from owtjax.report.animation import write_animation
    from owtjax.workflows.animate import simulate_ice_frames
    from owtjax.workflows.load import list_case_files

    loaded_case = load_case_argument(case, settings)
    input_paths = [case, *list_case_files(loaded_case)]
    check_output(output, input_paths, kind="animation")
    snapshots = list(
        tqdm(simulate_ice_frames(loaded_case, duration, frames), desc="simulating", total=frames, unit="frame")
    )
    particle_paths = {snapshot.time: f"particles/{index:04}.vtp" for index, snapshot in enumerate(snapshots)}
    with write_directory_atomically(output, "animation", input_paths) as directory:
        (directory / "particles").mkdir()
        for snapshot in snapshots:
            write_particles(snapshot.sheet, directory / particle_paths[snapshot.time])
        write_series_index(particle_paths, directory / "particles.pvd")
        write_animation(snapshots, directory / "ice.gif")
    print(f"Wrote {output / 'ice.gif'}, and {output / 'particles.pvd'} for ParaView: {len(snapshots)} frames.")
