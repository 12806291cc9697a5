"""Writes 0.1.0.zip, the runs that test_migration.py reads. Run it with release 0.1.0 on the path.

`stored/` has each run as that release left it. `continued/` has what that release made of it on a resume.
"""

import contextlib
import shutil
import tempfile
import zipfile
from pathlib import Path

from dopatorch.cli.main import main

SMALL = "seeds=2 episodes=4 threads=1"
MAZE = "experiment=maze max_steps=25 engine=eager"
WIDE = ",".join(["S.G" + "." * 9] + ["." * 12] * 5)
RUNS = {
    "rat": "experiment=rat features.cells=24 features.sigma=25 env.start=[75,110] agent.decay=0.9995 "
    "agent.path_limit=200",
    "traces": f"{MAZE} agent=sarsa env.text=[{WIDE}] agent.visit_power=0.5 +grid.agent.lam=[0.4,0.95]",
    "adam": f"{MAZE} agent=sarsa env.text=[S.,.G] agent.alpha=0.01 agent.value._target_=dopatorch.nn.MLP "
    "+agent.value.hidden=[4] +agent.value.optimiser=adam",
    "nac_td": f"{MAZE} env.text=[S.,.G] agent=nac_td agent.lam=0.5 agent.discount_updates=true",
    "nac_lstd": f"{MAZE} env.text=[S.,.G] agent=nac_lstd",
    "conditioning": "experiment=schultz agent.lam=0.5 engine=eager",
    "multirun": "-m experiment=cliff max_steps=25 engine=eager agent=sarsa,actor_critic agent.lam=0.5",
}
LEFT_OUT = ("report.html", "figures", "tensorboard", ".hydra", "*.log")


def store() -> None:
    for name, command in RUNS.items():
        place = "hydra.sweep.dir" if name == "multirun" else "hydra.run.dir"
        assert not main([*command.split(), *SMALL.split(), f"{place}=stored/{name}"])
    shutil.copytree("stored", "resumed")
    for config in sorted(Path("resumed").rglob("summary.json")):
        assert not main([f"resume={config.parent}", "episodes=8"])


archive = Path(__file__).with_name("0.1.0.zip").absolute()
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    store()
    shutil.copytree("stored", "kept/stored", ignore=shutil.ignore_patterns(*LEFT_OUT))
    shutil.copytree(
        "stored/adam/tensorboard", "kept/stored/adam/tensorboard"
    )  # one will do, as they are large
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_LZMA) as kept:
        for path in sorted(Path("kept").rglob("*.*")):
            kept.write(path, path.relative_to("kept"))
        for path in sorted([*Path("resumed").rglob("episodes.parquet"), *Path("resumed").rglob("last.pt")]):
            kept.write(path, "continued" / path.relative_to("resumed"))
